"""What sets a cluster apart from the rest of the rows."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

from prefect_kscout.validity.output.describing.summaries import Means, Shares, Summary
from prefect_kscout.validity.output.formatting import number, shortened
from prefect_kscout.validity.record import TraitKind, TraitRecord

NOTABLE = 0.3  # the least strength that is worth a mention
# A rise in a share moves the mean rank by half as much, and ranks have a deviation of 1 / sqrt(12).
_PER_SHARE = math.sqrt(12) / 2
_NAMED_WORDS = 3
_LONGEST_COLUMN, _LONGEST_VALUE = 32, 30  # characters
_CLEAR_MAJORITY = 2 / 3  # a category that fewer of a cluster's rows hold is named with its share
_WORD = re.compile(r"[^\s_]+")


class Trait(NamedTuple):
    column: str
    kind: TraitKind
    strength: float  # in standard deviations
    mean: float = 0.0  # of a number, or a category's share
    unit: float = 1.0  # a difference in that mean that matters
    values: Sequence[str] = ()  # the category, or the words: cell values
    label: str = ""  # the column as a name shows it

    def to_dict(self) -> TraitRecord:
        return cast(TraitRecord, self._replace(values=list(self.values))._asdict())

    @classmethod
    def from_dict(cls, saved: TraitRecord) -> "Trait":
        return cls(**saved)._replace(label=saved.get("label", saved["column"]))

    def resembles(self, other: "Trait") -> bool:
        """Whether both say the same, apart from the mean and from up to half of the words."""
        if self.column != other.column or self.kind != other.kind:
            return False
        named = {*self.values[:_NAMED_WORDS]}
        return 2 * len(named & {*other.values}) >= len(named)

    def has_figure_of(self, new: "Trait") -> bool:
        """Whether the mean or share that this trait states is still about right for `new`."""
        change = abs(new.mean - self.mean)
        if self.kind == "category":
            return change <= 0.05 or min(self.mean, new.mean + 0.05) >= _CLEAR_MAJORITY
        # The mean of a far cluster is the less certain, and one near zero has no relative error.
        relative = max(abs(self.mean), new.unit / 10)
        return change <= min(new.unit * max(1.0, new.strength), relative) / 5

    def phrase(self) -> str:
        """Such as "high income (81,000)", "region: north" or "flight/seat/delay"."""
        values = [shortened(each, _LONGEST_VALUE) for each in self.values[:_NAMED_WORDS]]
        if self.kind == "words":
            return "/".join(values)
        if self.kind == "category":
            share = f" ({self.mean:.0%})" if self.mean < _CLEAR_MAJORITY else ""
            return f"{self.label}: {values[0]}{share}"
        return f"{self.kind} {self.label} ({number(self.mean, 2, 5 * self.unit)})"

    def public_phrase(self) -> str:
        """The phrase from the column's name alone, for the Prefect server."""
        adjective = self.kind if self.kind in ("high", "low") else "distinctive"
        return f"{adjective} {self.label}"


def traits_of(summaries: Sequence[Summary], cluster: int, least: float = NOTABLE) -> list[Trait]:
    """Return the traits of the cluster at this position, strongest first."""
    labels = _labels(tuple(each.column for each in summaries))
    found = (x for each in summaries for x in _traits(each, cluster, labels[each.column], least))
    return sorted(found, key=lambda trait: -trait.strength)


@lru_cache(maxsize=1)  # every cluster asks
def _labels(columns: tuple[str, ...]) -> dict[str, str]:
    """Return a short form of each column's name.

    Long names first lose the words that most of them share, as a survey's questions do.
    """
    long = [name for name in columns if len(name) > _LONGEST_COLUMN]
    counts = Counter(word for name in long for word in {*_WORD.findall(name)})
    shared = {word for word, count in counts.items() if count > max(1, len(long) / 2)}
    labels = {name: name for name in columns}
    for name in long:
        if not shared.issuperset(_WORD.findall(name)):
            labels[name] = " ".join(word for word in _WORD.findall(name) if word not in shared)
    return {name: shortened(label, _LONGEST_COLUMN) for name, label in labels.items()}


def _traits(summary: Summary, i: int, label: str, least: float) -> Iterator[Trait]:
    """Yield what the column says of cluster i with at least this strength."""
    column = summary.column
    if isinstance(summary, Means):
        gap, mean = float(summary.gaps[i]), float(summary.means[i])
        offset = mean - summary.level
        # A few far rows can put the mean on the other side from most rows.
        if abs(gap) >= least and gap * offset > 0:
            # In a skewed column, the deviation dwarfs the means of the low clusters.
            unit = min(abs(offset), summary.spread) if summary.spread > 0 else abs(offset)
            yield Trait(column, "high" if gap > 0 else "low", abs(gap), mean, unit, (), label)
    elif isinstance(summary, Shares):
        shares = summary.shares[i].tolist(), summary.overall.tolist()
        for value, own, usual in zip(summary.values, *shares, strict=True):
            if (strength := _PER_SHARE * (own - usual)) >= least:
                yield Trait(column, "category", strength, own, values=[value], label=label)
    elif words := summary.words[i]:
        # The share of rows that hold any of the words, if they occur independently.
        held = 1 - math.prod(1 - own + other for _, own, other in words)
        if (strength := _PER_SHARE * held) >= least:
            listed = _variants_last([each[0] for each in words])
            yield Trait(column, "words", strength, values=listed, label=label)


def _variants_last(words: Sequence[str]) -> list[str]:
    """Move to the end each word that differs from an earlier one by a short ending: tick, ticks."""

    def is_variant(word: str) -> bool:
        pairs = (sorted((word, each), key=len) for each in words[: words.index(word)])
        return any(b.startswith(a) and len(b) - len(a) <= min(2, len(a) - 2) for a, b in pairs)

    return sorted(words, key=is_variant)
