"""The report of a run with one selection for each group."""

from collections import Counter
from collections.abc import Iterator

from prefect_kscout.validity.output.formatting import counted, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.content import Group, GroupedAnswer
from prefect_kscout.validity.output.report.context import alerts, subtitle
from prefect_kscout.validity.output.report.profiles import details, overview
from prefect_kscout.validity.output.report.wording import algorithm_title, cluster_cell, code_title
from prefect_kscout.validity.output.runs.groups import GroupedRun

_MOST_GROUPS, _MOST_PROFILED, _MOST_NAMES = 1_000, 12, 20


def headline(answer: GroupedAnswer) -> str:
    return f"{counted(len(answer.groups), 'group')} by {answer.by}"


def outline(answer: GroupedAnswer, public: bool) -> Iterator[doc.Block]:
    """In a `public` report, groups go by their place in result.json: a name is a cell value."""
    groups = list(answer.groups.items())
    yield doc.Title(headline(answer), subtitle(answer))
    yield doc.Paragraph(answer.explanation)
    yield from alerts(answer)
    if answer.changes:
        yield doc.Facts({f"{x.capitalize()} groups": f"{n:,}" for x, n in answer.changes.items()})
    counts = Counter(each.n_clusters for _, each in groups if each.n_clusters)
    yield doc.Table(
        ["Clusters", "Groups"], [[str(c), f"{counts[c]:,}"] for c in sorted(counts)], "rr"
    )
    rows: list[doc.Row] = [
        [
            doc.Cell(str(place) if public else name, strong=True),
            f"{each.n_rows:,}",
            *_answer(each),
            doc.Cell("", lines=[] if public else _names(each)),
        ]
        for place, (name, each) in enumerate(groups[:_MOST_GROUPS], 1)
    ]
    header = ["Group", "Rows", "Clusters", "Clarity", "Algorithm", "Agreement", "Notes", "Names"]
    yield doc.Table(header, rows, "lrrllrll").without_empty_columns()
    if public:
        yield doc.Paragraph("Groups are numbered as result.json orders them.", minor=True)
    if len(groups) > _MOST_GROUPS:
        yield doc.Paragraph(
            f"These are the first {_MOST_GROUPS:,}; result.json has all.", minor=True
        )


def profiles(run: GroupedRun) -> Iterator[doc.Block]:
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


def _names(group: Group) -> list[doc.Cell]:
    named = zip(group.cluster_ids, group.names, strict=False)
    cells = [cluster_cell(cluster, name, strong=False) for cluster, name in named]
    more = len(cells) - _MOST_NAMES
    return cells if more <= 0 else [*cells[:_MOST_NAMES], doc.Cell(f"and {more} more")]


def _answer(group: Group) -> list[str]:
    if group.error:
        return ["", "", "", "", group.error]
    return [
        str(group.n_clusters),
        group.clarity,
        algorithm_title(group.algorithm),
        "" if group.agreement is None else share(group.agreement),
        ", ".join(code_title(each.code).lower() for each in group.warnings),
    ]
