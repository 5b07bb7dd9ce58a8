"""A reduction that takes each chunk where it was read, yet does not depend on the chunks.

Rows are summarised in stretches of one length, and the summaries merge along a fixed binary tree.
So only a stretch that two chunks share ever travels, where cutting blocks would move far more.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Generic, TypeVar

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block, join
from prefect_kscout.validity.core.execution import run_tasks

T = TypeVar("T")


@dataclass(frozen=True)
class Subtree(Generic[T]):
    """The summary of `size` stretches, a power of two, from the one numbered `first` on."""

    first: int
    size: int
    summary: T


@dataclass(frozen=True)
class PiecewiseReduction(Generic[T]):
    """A partial result lists, in row order, Subtrees and the rows of unfinished stretches."""

    summarise: Callable[[Block], T]
    merge: Callable[[T, T], T]
    stretch_rows: int
    n_rows: int

    def of_chunk(
        self, X: Array, weights: Floats | None, start: int, parallel: bool = False
    ) -> list[Subtree[T] | Block]:
        """Return the partial result of the rows X, of which the first has the number `start`."""

        def item(a: int, b: int) -> Subtree[T] | Block:
            masses = None if weights is None else ready(weights[a:b])
            found = self._summarised(Block(ready(X[a:b]), masses, start + a, None))
            # A view would keep the whole chunk in memory.
            return found._replace(X=found.X.copy()) if isinstance(found, Block) else found

        cuts = sorted({0, *range(-start % self.stretch_rows, len(X), self.stretch_rows), len(X)})
        spans = (partial(item, a, b) for a, b in pairwise(cuts))
        return self.joined([], run_tasks(list(spans), True) if parallel else (x() for x in spans))

    def joined(
        self, left: list[Subtree[T] | Block], right: Iterable[Subtree[T] | Block]
    ) -> list[Subtree[T] | Block]:
        """Return the partial result of two neighbouring ranges of rows."""
        stack = list(left)
        for item in right:
            while stack and (both := self._combined(stack[-1], item)):
                item = both
                stack.pop()
            stack.append(item)
        return stack

    def total(self, everything: list[Subtree[T] | Block]) -> T:
        """Return the summary of all the rows, from their partial result."""
        return reduce(self.merge, (x.summary for x in everything if isinstance(x, Subtree)))

    def _combined(self, a: Subtree[T] | Block, b: Subtree[T] | Block) -> Subtree[T] | Block | None:
        if isinstance(a, Block) and isinstance(b, Block) and b.start % self.stretch_rows:
            return self._summarised(join(a, b))
        if isinstance(a, Subtree) and isinstance(b, Subtree):
            are_siblings = a.size == b.size and a.first % (2 * a.size) == 0
            if are_siblings:
                return Subtree(a.first, 2 * a.size, self.merge(a.summary, b.summary))
        return None

    def _summarised(self, rows: Block) -> Subtree[T] | Block:
        """Return the Subtree of a whole stretch, and any other rows as they are."""
        number, offset = divmod(rows.start, self.stretch_rows)
        if offset or len(rows.X) < min(self.stretch_rows, self.n_rows - rows.start):
            return rows
        return Subtree(number, 1, self.summarise(rows))
