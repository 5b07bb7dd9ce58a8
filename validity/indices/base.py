"""What an index is: a plan of passes over labelled data that ends in a score per candidate."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings

T = TypeVar("T")
Status = Literal["exact", "estimate", "lower_bound", "upper_bound", "undefined"]


@dataclass(frozen=True)
class Score:
    """One index's value for one candidate, and how far to trust it."""

    value: float
    status: Status = "exact"
    error: float | None = None  # the standard error of an estimate
    reason: str = ""  # why it is undefined, or only a bound
    log: float | None = None  # for a value that may overflow

    @classmethod
    def undefined(cls, reason: str) -> "Score":
        return cls(np.nan, "undefined", reason=reason)


# Yields a Pass or a tuple of them, is sent the total or totals, and returns a T.
Passes = Generator[Pass | tuple[Pass, ...], Any, T]
Plan = Passes[list[Score]]


@dataclass(frozen=True)
class Index:
    """A validity index.

    `plan(scoring)` yields a Pass, or a tuple of them, is sent the total or totals, and returns a
    Score per candidate. The passes that all indices yield at one step share one read of the data.
    `pick(counts, scores)` returns the best candidate's position, or None; by default it goes by
    `higher_is_better`. `check(n_rows, n_columns, settings)` refuses what would cost too much.
    `first_pass(scoring)` may return a Pass that shares the read which finds the centroids. It sees
    only the sample's estimates of sizes, masses and centroids. If it was run, the plan finds it
    and its total in `scoring.first_passes[name]`.
    """

    name: str
    higher_is_better: bool
    plan: Callable[[Scoring], Plan]
    pick: Callable[[Sequence[int], Sequence[Score]], int | None] | None = None
    check: Callable[[int, int, Settings], None] | None = None
    first_pass: Callable[[Scoring], Pass | None] | None = None

    @classmethod
    def reduction(
        cls,
        name: str,
        *,
        higher_is_better: bool,
        partial: Callable[[Block, Array, Floats], T],
        merge: Callable[[T, T], T],
        finalize: Callable[[T], float | Score],
    ) -> "Index":
        """Declare a one-pass index by what it does for a single candidate.

        `partial(block, labels, centroids)` sees one block, `merge` is associative, and
        `finalize` turns the total into the score.
        """

        def partials(block: Block, centroids: list[Floats]) -> list[T]:
            assert block.labels is not None
            return [partial(block, *each) for each in zip(block.labels, centroids, strict=True)]

        def merges(a: list[T], b: list[T]) -> list[T]:
            return [merge(*pair) for pair in zip(a, b, strict=True)]

        def plan(scoring: Scoring) -> Plan:
            totals = yield Pass(partials, merges, (scoring.centroids,))
            return [_as_score(finalize(total)) for total in totals]

        return cls(name, higher_is_better, plan)

    def best(self, counts: Sequence[int], scores: Sequence[Score]) -> int | None:
        """The position of this index's own choice; among equals, the first."""
        if self.pick:
            return self.pick(counts, scores)
        defined = [i for i, score in enumerate(scores) if score.status != "undefined"]
        sign = 1 if self.higher_is_better else -1
        # The same clusters in another order give sums that differ in their last digits.
        return max(defined, key=lambda i: sign * float(f"{scores[i].value:.11e}"), default=None)


def _as_score(value: float | Score) -> Score:
    if isinstance(value, Score):
        return value
    return Score.undefined("not a number") if np.isnan(value) else Score(float(value))
