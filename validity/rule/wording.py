"""The rule's verdict in sentences."""

from collections.abc import Collection, Iterator

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.choosing import Ranking
from prefect_kscout.validity.rule.evidence import evidence, has_valleys
from prefect_kscout.validity.rule.table import MeasureTable

ONE_ROW = "All rows are equal, so they are one cluster."
ONE_LEFT = "No other count that was asked for can be fitted, so the answer is one cluster."
NO_SHARE = "No two clusters could each be given the least share, so the answer is one cluster."
NO_STRUCTURE = Notice(
    "no_structure",
    "the data is a single blob, so the clusters are cuts through it and not natural groups.",
)
BOUNDARIES_MOVED = Notice(
    "boundaries_moved",
    "boundaries were moved to give every cluster the least share, so some are cuts through "
    "natural groups.",
)


def explain(table: MeasureTable, ranking: Ranking, n_far: int) -> str:
    """Why the winner won, and what else came close. Counts include the `n_far` far groups."""
    own = table.counts[ranking.winner]
    c, sentences = own + n_far, _of_far_groups(n_far)
    if table.is_kmeans[ranking.winner] and has_valleys(table, own):
        sentences.append(f"The density dips between all neighbouring clusters at {c}.")
    else:
        inside = int(100 * (1 - table.measures[ranking.winner].cut))
        sentences.append(
            f"With {c} clusters, {inside}% of the links between neighbouring rows stay inside one."
        )
    if ranking.margin < 0:
        sentences.append(
            f"They continue the previous run's: {ranking.runner_up} clusters have more evidence, "
            "but no more than sampling noise gives."
        )
    elif ranking.runner_up:
        gap = {"clear": "far behind", "moderate": "behind", "weak": "close behind"}[ranking.clarity]
        if ranking._replace(support=1.0).clarity == ranking.clarity:
            sentences.append(f"The runner-up, {ranking.runner_up}, is {gap}.")
        else:
            sentences.append(
                f"The runner-up is {ranking.runner_up}, and other clusterings fit well too."
            )
    if others := [str(level) for level in ranking.levels if level != c]:
        listed = " or ".join(filter(None, [", ".join(others[:-1]), others[-1]]))
        sentences.append(f"The data also supports {listed} clusters.")
    return " ".join(sentences)


def explain_blob(runner_up: int, clarity: str, n_far: int) -> str:
    """Why the rows outside `n_far` far groups are one cluster, and any close runner-up."""
    sentences = [
        *_of_far_groups(n_far),
        f"The {'rest' if n_far else 'data'} splits no more cleanly than a single blob of the same "
        "shape would, so it is one cluster.",
    ]
    if clarity == "weak":
        sentences.append(f"It is a close call; the best split is into {runner_up}.")
    return " ".join(sentences)


def _of_far_groups(n_far: int) -> list[str]:
    if n_far > 1:
        return [f"{n_far} clusters are small groups that lie far from all other rows."]
    return ["One cluster is a small group that lies far from all other rows."] * n_far


def range_notes(best: int, asked: Collection[int], is_ruled_out: bool) -> Iterator[Notice]:
    """A warning if the `best` of all counts lies at the search's end, or outside those `asked`."""
    if not asked and best > constants.REACHES[-1] / constants.STEP:
        yield Notice(
            "range_too_small",
            f"the search ended at {constants.REACHES[-1]} clusters, not far past the answer. "
            "Search higher counts, in steps, if there may be more.",
        )
    if is_ruled_out:
        where = "above" if best > max(asked) else "below" if best < min(asked) else "between"
        yield Notice(
            "range_too_small",
            f"the evidence points to {best} clusters, {where} the counts asked for. "
            "The answer is the best among those.",
        )


def boundary_notes(table: MeasureTable, ranking: Ranking) -> Iterator[Notice]:
    """A warning if a spectral labelling is far better than K-means' choice, and unlike it."""
    values = evidence(table)
    best, chosen = int(values.argmax()), ranking.winner
    lead = values[best] - values[chosen]
    unlike = table.agreement[best, chosen] < constants.SIMILAR
    if table.algorithms[best] == "spectral" and unlike and lead > constants.CLOSE:
        yield Notice(
            "dense_boundaries",
            "K-means' straight boundaries cut through dense data, so its labels may not follow "
            'the clusters. Try algorithm="auto", which finds any shape.',
        )


def left_out_notes(n_outliers: int, small_share: float) -> Iterator[Notice]:
    """A warning for each kind of row that had no say in the count."""
    if n_outliers:
        yield Notice(
            "outliers",
            f"{n_outliers:,} isolated or background rows in the sample had no say in the count. "
            "Each is labelled with its nearest cluster.",
        )
    if small_share:
        yield Notice(
            "small_groups",
            f"about {100 * small_share:.2g}% of the rows form groups under the least share. They "
            "had no say in the count, and each is labelled with its nearest cluster.",
        )
