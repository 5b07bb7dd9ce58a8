"""The report of a run with one selection for each group."""

from collections import Counter
from collections.abc import Iterator

from prefect_kscout.validity.output.formatting import counted, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.context import alerts, subtitle
from prefect_kscout.validity.output.report.profiles import details, overview
from prefect_kscout.validity.output.report.wording import algorithm_title, cluster_cell, code_title
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.record import GroupedRecord, RunRecord, SkippedRecord

_MOST_GROUPS, _MOST_PROFILED, _MOST_NAMES = 1_000, 12, 20


def headline(answer: GroupedRecord) -> str:
    return f"{counted(len(answer['groups']), 'group')} by {answer['by']}"


def outline(answer: GroupedRecord, public: bool) -> Iterator[doc.Element]:
    """In a `public` report, groups go by their place in result.json: a name is a cell value."""
    groups = list(answer["groups"].items())
    yield doc.Title(headline(answer), subtitle(answer))
    yield doc.Paragraph(answer["explanation"])
    yield from alerts(answer)
    if change := answer["comparison"]:
        numbers = {
            "Changed groups": change["n_changed_groups"],
            "New groups": change["n_new_groups"],
            "Gone groups": change["n_gone_groups"],
        }
        yield doc.Facts({title: f"{n:,}" for title, n in numbers.items()})
    counts = Counter(each["n_clusters"] for _, each in groups if "error" not in each)
    yield doc.TextTable(
        ["Clusters", "Groups"], [[str(c), f"{counts[c]:,}"] for c in sorted(counts)], "rr"
    )
    rows: list[doc.Row] = [
        [
            doc.Cell(str(place) if public else name, strong=True),
            f"{each['n_rows']:,}",
            *_answer(each),
            doc.Cell("", lines=[] if public or "error" in each else _names(each)),
        ]
        for place, (name, each) in enumerate(groups[:_MOST_GROUPS], 1)
    ]
    header = ["Group", "Rows", "Clusters", "Clarity", "Algorithm", "Agreement", "Notes", "Names"]
    yield doc.TextTable(header, rows, "lrrllrll").without_empty_columns()
    if public:
        yield doc.Paragraph("Groups are numbered as result.json orders them.", minor=True)
    if len(groups) > _MOST_GROUPS:
        yield doc.Paragraph(
            f"These are the first {_MOST_GROUPS:,}; result.json has all.", minor=True
        )


def profiles(run: GroupedRun) -> Iterator[doc.Element]:
    """The clusters of the largest groups, as in the report of a run with no groups."""
    largest = sorted(run.groups, key=lambda name: -run.groups[name].n_rows)[:_MOST_PROFILED]
    for name, group in run.groups.items():
        if name in largest:
            count = counted(group.n_clusters, "cluster")
            yield doc.Title(f"{run.by}: {name}", count)
            yield from overview(group, public=False)
            yield from details(group, public=False)
    if len(largest) < len(run.groups):
        yield doc.Paragraph(
            f"These are the {len(largest)} largest groups; result.json has all.", minor=True
        )


def _names(group: RunRecord) -> list[doc.Cell]:
    named = zip(group["cluster_ids"], group.get("names", ()), strict=False)
    cells = [cluster_cell(cluster, name, strong=False) for cluster, name in named]
    more = len(cells) - _MOST_NAMES
    return cells if more <= 0 else [*cells[:_MOST_NAMES], doc.Cell(f"and {more} more")]


def _answer(group: RunRecord | SkippedRecord) -> list[str]:
    if "error" in group:
        return ["", "", "", "", group["error"]]
    agreement = group["comparison"]["agreement"] if group["comparison"] else None
    return [
        str(group["n_clusters"]),
        group["clarity"],
        algorithm_title(group["algorithm"]),
        "" if agreement is None else share(agreement),
        ", ".join(code_title(each.code).lower() for each in group["warnings"]),
    ]
