"""The report of a run with one selection for each group."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prefect_kscout.validity.output.formatting import counted, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report import scores
from prefect_kscout.validity.output.report.wording import algorithm_title

_MOST_GROUPS = 1_000

Result = Mapping[str, Any]


def headline(result: Result) -> str:
    return f"{counted(result['n_groups'], 'group')} by {result['by']}"


def outline(result: Result, subtitle: str, named: bool) -> Iterator[doc.Block]:
    """Unless groups are `named`, they go by their place in result.json: a name is a cell value."""
    groups = list(result["groups"].items())
    yield doc.Title(headline(result), subtitle)
    yield doc.Paragraph(result["explanation"])
    yield from scores.alerts(result)
    if change := result["comparison"]:
        facts = {kind: change[f"n_{kind}_groups"] for kind in ("changed", "new", "gone")}
        yield doc.Facts({f"{kind.capitalize()} groups": f"{n:,}" for kind, n in facts.items()})
    counts = Counter(each["n_clusters"] for _, each in groups if each["n_clusters"])
    yield doc.Table(
        ["Clusters", "Groups"], [[str(c), f"{counts[c]:,}"] for c in sorted(counts)], "rr"
    )
    rows = [
        [name if named else str(place), f"{each['n_rows']:,}", *_answer(each)]
        for place, (name, each) in enumerate(groups[:_MOST_GROUPS], 1)
    ]
    header = ["Group", "Rows", "Clusters", "Clarity", "Algorithm", "Agreement", "Notes"]
    yield doc.Table(header, rows, "lrrllrl")
    if not named:
        yield doc.Paragraph("Groups are numbered as result.json orders them.", minor=True)
    if len(groups) > _MOST_GROUPS:
        yield doc.Paragraph(
            f"These are the first {_MOST_GROUPS:,}; result.json has all.", minor=True
        )


def _answer(group: Result) -> list[str]:
    if "error" in group:
        return ["", "", "", "", group["error"]]
    agreement = (group["comparison"] or {}).get("agreement")
    return [
        str(group["n_clusters"]),
        group["clarity"],
        algorithm_title(group["algorithm"]),
        "" if agreement is None else share(agreement),
        ", ".join(each.partition(":")[0].replace("_", " ") for each in group["warnings"]),
    ]
