"""What sets a cluster apart from the rest of the rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from prefect_kscout.validity.output.formatting import number, shortened
from prefect_kscout.validity.output.runs.summaries import Means, Shares, Summary

NOTABLE = 0.3  # the least strength that is worth a mention
# A rise in a share moves the mean rank by half as much, and ranks have a deviation of 1 / sqrt(12).
_PER_SHARE = math.sqrt(12) / 2
_NAMED_WORDS = 3
_LONGEST_COLUMN, _LONGEST_VALUE = 32, 24  # characters


class Trait(NamedTuple):
    column: str
    kind: Literal["high", "low", "category", "words"]
    strength: float  # in standard deviations
    mean: float = 0.0  # of a number
    unit: float = 1.0  # a difference in that mean that matters
    values: Sequence[str] = ()  # the category, or the words: cell values

    def resembles(self, other: "Trait") -> bool:
        """Whether both say the same, apart from the mean and from up to half of the words."""
        if (self.column, self.kind) != (other.column, other.kind):
            return False
        named = {*self.values[:_NAMED_WORDS]}
        return 2 * len(named & {*other.values}) >= len(named)

    def phrase(self) -> str:
        """Such as "high income (81,000)", "region: north" or "flight/seat/delay"."""
        column = shortened(self.column, _LONGEST_COLUMN)
        values = [shortened(each, _LONGEST_VALUE) for each in self.values[:_NAMED_WORDS]]
        if self.kind == "words":
            return "/".join(values)
        if self.kind == "category":
            return f"{column}: {values[0]}"
        return f"{self.kind} {column} ({number(self.mean, 2, 5 * self.unit)})"

    def public_phrase(self) -> str:
        """The phrase from the column's name alone, for the Prefect server."""
        adjective = self.kind if self.kind in ("high", "low") else "distinctive"
        return f"{adjective} {shortened(self.column, _LONGEST_COLUMN)}"


def traits_of(summaries: Sequence[Summary], cluster: int, least: float = NOTABLE) -> list[Trait]:
    """Return the traits of the cluster at this position, strongest first."""
    found = (each for summary in summaries for each in _traits(summary, cluster))
    return sorted((each for each in found if each.strength >= least), key=lambda t: -t.strength)


def _traits(summary: Summary, i: int) -> Iterator[Trait]:
    if isinstance(summary, Means):
        gap, mean = float(summary.gaps[i]), float(summary.means[i])
        offset = mean - summary.overall
        if gap * offset > 0:  # a few far rows can put the mean on the other side from most rows
            # In a skewed column, the deviation dwarfs the means of the low clusters.
            unit = min(abs(offset), summary.spread) if summary.spread > 0 else abs(offset)
            yield Trait(summary.column, "high" if gap > 0 else "low", abs(gap), mean, unit)
    elif isinstance(summary, Shares):
        for value, rise in zip(summary.values, summary.shares[i] - summary.overall, strict=True):
            yield Trait(summary.column, "category", _PER_SHARE * float(rise), values=[value])
    elif words := summary.words[i]:
        # The share of rows that hold any of the words, if they occur independently.
        held = 1 - math.prod(1 - own + other for _, own, other in words)
        yield Trait(summary.column, "words", _PER_SHARE * held, values=[each[0] for each in words])
