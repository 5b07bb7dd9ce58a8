"""A short, distinct name for each cluster, which it keeps for as long as the name is true."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.output.describing.summaries import Means, Summary, Words
from prefect_kscout.validity.output.describing.traits import NOTABLE, Trait, traits_of

_USUAL_LENGTH, _MOST_LENGTH = 52, 72  # characters; the latter if that tells two clusters apart
_USUAL_TRAITS, _MOST_TRAITS = 2, 3
_CONSIDERED = 12  # of a cluster's strongest traits
_AVERAGE = "near the average"


class Name(NamedTuple):
    text: str
    traits: Sequence[Trait]  # those that the text states


def name_clusters(
    summaries: Sequence[Summary], ids: Sequence[int], previous: Mapping[int, Name], complete: bool
) -> list[Name]:
    """Return a name for each of `ids`: its `previous` one, if the traits in that still hold.

    If the summaries are `complete`, covering every feature, a cluster with no trait is average.
    """
    if len(ids) == 1:
        return [Name("all rows", ())]
    # Weaker traits keep a name than earn one, or names would flicker from run to run.
    weak = [traits_of(summaries, i, NOTABLE / 2) for i in range(len(ids))]
    names: dict[int, Name] = {}
    taken: set[str] = set()
    for cluster, traits in zip(ids, weak, strict=True):
        name = _carried_over(previous[cluster], traits) if cluster in previous else None
        if name and name.text not in taken:
            names[cluster] = name
            taken.add(name.text)
    strong = [[t for t in traits[:_CONSIDERED] if t.strength >= NOTABLE] for traits in weak]
    has_average = complete and not all(isinstance(each, Words) for each in summaries)
    gaps = {each.column: each.gaps for each in summaries if isinstance(each, Means)}
    for i, cluster in enumerate(ids):
        if cluster not in names:
            traits = _choose(strong[i], strong[:i] + strong[i + 1 :], gaps)
            text = _text(traits) or (_AVERAGE if has_average else f"cluster {cluster}")
            while text in taken:
                text += f" #{cluster}"
            names[cluster] = Name(text, traits)
            taken.add(text)
    return [names[cluster] for cluster in ids]


def public_names(names: Sequence[Name], ids: Sequence[int], hidden: Sequence[bool]) -> list[str]:
    """Return distinct names with column names and no cell value; `hidden` ones have neither."""
    texts = [
        f"cluster {cluster}"
        if hide
        else ", ".join(each.public_phrase() for each in name.traits) or name.text
        for name, cluster, hide in zip(names, ids, hidden, strict=True)
    ]
    counts = Counter(texts)
    return [t if counts[t] == 1 else f"{t} #{i}" for t, i in zip(texts, ids, strict=True)]


def _text(traits: Sequence[Trait]) -> str:
    return ", ".join(each.phrase() for each in traits)


def _choose(
    traits: Sequence[Trait], others: Sequence[Sequence[Trait]], gaps: Mapping[str, Floats]
) -> list[Trait]:
    """Pick strong traits one by one, favouring those that rule out the clusters that still fit."""
    chosen: list[Trait] = []
    while len(chosen) < (_MOST_TRAITS if others else _USUAL_TRAITS):
        if not others and chosen and chosen[-1].kind == "words":
            break
        options = []
        for trait in traits:
            fitting = [other for other in others if _fits(trait, other)]
            ruled_out = 1 - len(fitting) / len(others) if others else 0.0
            is_needed = len(fitting) < len(others) and not fitting
            is_new = all(trait.column != each.column for each in chosen)
            room = _MOST_LENGTH if is_needed or not chosen else _USUAL_LENGTH
            fits = not chosen or len(_text([*chosen, trait])) <= room
            if is_new and fits and (is_needed or len(chosen) < _USUAL_TRAITS):
                repeated = max((_redundancy(trait, each, gaps) for each in chosen), default=0.0)
                merit = trait.strength * (1 + ruled_out) * (1 - repeated / 2)
                options.append((merit, trait, fitting))
        if not options:
            break
        _, trait, others = max(options, key=lambda option: option[0])
        chosen.append(trait)
    return chosen


def _redundancy(a: Trait, b: Trait, gaps: Mapping[str, Floats]) -> float:
    """From 0 to 1: the squared cosine between two columns' gaps over the clusters."""
    if a.column not in gaps or b.column not in gaps:
        return 0.0
    x, y = gaps[a.column], gaps[b.column]
    return float((x @ y / (np.linalg.norm(x) * np.linalg.norm(y))) ** 2)


def _fits(trait: Trait, others: Sequence[Trait]) -> bool:
    """Whether a cluster with the `others` traits could be taken for the one with `trait`."""
    return any(trait.resembles(each) and each.strength > 0.6 * trait.strength for each in others)


def _carried_over(name: Name, traits: Sequence[Trait]) -> Name | None:
    """Return the name with any outdated figure corrected, or None if one of its traits has gone."""
    if not name.traits:
        return name if all(each.strength < 2 * NOTABLE for each in traits) else None
    stated = []
    for old in name.traits:
        new = next((each for each in traits if old.resembles(each)), None)
        if new and old.has_figure_of(new):
            stated.append(old)
        elif new and new.strength >= NOTABLE:
            stated.append(new)
        else:
            return None
    return name if stated == list(name.traits) else Name(_text(stated), stated)
