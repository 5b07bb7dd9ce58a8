"""The rule's verdict in sentences."""

from collections.abc import Iterator, Sequence

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.rule.judging import ALIKE, REAL_VALLEY, STRONG, best, is_solid
from prefect_kscout.validity.rule.scouting import REACHES, Scouted
from prefect_kscout.validity.rule.survey import Survey

ONE_ROW = "All rows are equal, so they are one cluster."
ONE_BLOB = (
    "No split of the data runs through a dip in density deeper than chance makes, "
    "so it is one cluster."
)


def grade(margin: float) -> str:
    return "clear" if margin >= 2 else "moderate" if margin >= 0.75 else "weak"


def explain(survey: Survey, chosen: Candidate, runner_up: int | None, margin: float) -> str:
    c = chosen.c
    if chosen.has_centers and c in survey.cells and is_solid(survey, c):
        why = f"The density dips between all neighbouring clusters at {c}"
    elif c in survey.shapes and survey.shapes[c].graph >= STRONG:
        why = f"The neighbour graph parts into {c} groups far more cleanly than into more"
    else:
        why = f"The data has some structure, and {c} clusters fit it best of the counts tried"
    if runner_up is None:
        return f"{why}."
    gap = {"clear": "far behind", "moderate": "behind", "weak": "close behind"}[grade(margin)]
    return f"{why}. The runner-up, {runner_up}, is {gap}."


def range_notes(scouted: Scouted, counts: Sequence[int], found: int) -> Iterator[str]:
    """`found` is the best count of all that were surveyed."""
    if scouted.exhausted and max(counts) <= scouted.survey.finest:
        yield (
            f"range_too_small: the data seems to have more than {max(REACHES[-1], *counts)} "
            "clusters. Search higher counts, in steps."
        )
    elif found not in counts:
        where = "above" if found > max(counts) else "below" if found < min(counts) else "between"
        yield (
            f"range_too_small: the evidence points to {found} clusters, {where} the counts "
            "searched. Widen the range, or leave it out."
        )


def boundary_notes(survey: Survey, c: int) -> Iterator[str]:
    """For K-means at c: whether it cuts through what the graph holds together."""
    if not survey.shapes or c not in survey.cells:
        return
    shaped = best(survey.shapes)
    groups = survey.shapes[shaped]
    cleaner = survey.graph.cut(survey.groups[shaped]).total
    severed = survey.graph.cut(survey.labels[c]).total
    missed = groups.graph >= STRONG and groups.agreement < ALIKE and severed > 2 * cleaner
    if c in survey.kmeans and is_solid(survey, c):
        missed = missed and groups.total > survey.kmeans[c].total
    if missed or survey.cells[c].depths.min() < REAL_VALLEY / 2:
        yield (
            "dense_boundaries: K-means' straight boundaries cut through dense data, so its labels "
            'may not follow the clusters. Try algorithm="auto", which finds any shape.'
        )


def outlier_notes(scouted: Scouted) -> Iterator[str]:
    if scouted.outliers:
        yield (
            f"outliers: {scouted.outliers:,} isolated or background rows in the sample had no "
            "say in the count. Each is labelled with its nearest cluster."
        )
