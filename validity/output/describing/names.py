"""A short, distinct name for each cluster, which it keeps for as long as the name is true."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.output.describing.summaries import Means, Summary, Words
from prefect_kscout.validity.output.describing.traits import NOTABLE, Trait, traits_of

_USUAL_LENGTH, _MOST_LENGTH = 52, 72  # characters; the latter if that tells two clusters apart
_USUAL_TRAITS, _MOST_TRAITS = 2, 3
_CONSIDERED = 12  # of a cluster's strongest traits
_AVERAGE = "near the average"


class ClusterName(NamedTuple):
    text: str
    traits: Sequence[Trait]  # those that the text states


def name_clusters(
    summaries: Sequence[Summary],
    ids: Sequence[int],
    previous: Mapping[int, ClusterName],
    complete: bool,
) -> list[ClusterName]:
    """Return a name for each of `ids`: its `previous` one, if the traits in that still hold.

    If the summaries are `complete`, covering every feature, a cluster with no trait is average.
    """
    if len(ids) == 1:
        return [ClusterName("all rows", ())]
    # Weaker traits keep a name than earn one, or names would flicker from run to run.
    weak = [traits_of(summaries, i, NOTABLE / 2) for i in range(len(ids))]
    names: dict[int, ClusterName] = {}
    taken: set[str] = set()
    for cluster, traits in zip(ids, weak, strict=True):
        name = _carried_over(previous[cluster], traits) if cluster in previous else None
        if name and name.text not in taken:
            names[cluster] = name
            taken.add(name.text)
    strong = [[t for t in traits[:_CONSIDERED] if t.strength >= NOTABLE] for traits in weak]
    has_average = complete and not all(isinstance(each, Words) for each in summaries)
    gaps = {each.column: each.gaps for each in summaries if isinstance(each, Means)}
    holders = defaultdict(list)
    for i, traits in enumerate(strong):
        for trait in traits:
            holders[trait.column, trait.kind].append((i, trait))
    for i, cluster in enumerate(ids):
        if cluster not in names:
            alike = [_alike(each, holders[each.column, each.kind]) for each in strong[i]]
            traits = _choose(strong[i], alike, set(range(len(ids))) - {i}, gaps)
            text = _text(traits) or (_AVERAGE if has_average else f"cluster {cluster}")
            while text in taken:
                text += f" #{cluster}"
            names[cluster] = ClusterName(text, traits)
            taken.add(text)
    return [names[cluster] for cluster in ids]


def public_names(
    names: Sequence[ClusterName], ids: Sequence[int], hidden: Sequence[bool]
) -> list[str]:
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
    traits: Sequence[Trait], alike: Sequence[set[int]], others: set[int], gaps: Mapping[str, Floats]
) -> list[Trait]:
    """Pick strong traits one by one, favouring those that rule out the `others` that still fit.

    `alike` has, for each trait, the clusters that it would also fit.
    """
    chosen: list[Trait] = []
    while len(chosen) < (_MOST_TRAITS if others else _USUAL_TRAITS):
        if not others and chosen and chosen[-1].kind == "words":
            break
        options = []
        for trait, fitting in zip(traits, (others & each for each in alike), strict=True):
            is_needed = bool(others) and not fitting
            is_new = all(trait.column != each.column for each in chosen)
            if is_new and (is_needed or len(chosen) < _USUAL_TRAITS):
                ruled_out = 1 - len(fitting) / len(others) if others else 0.0
                repeated = max((_redundancy(trait, each, gaps) for each in chosen), default=0.0)
                merit = trait.strength * (1 + ruled_out) * (1 - repeated / 2)
                options.append(
                    (merit, trait, fitting, _MOST_LENGTH if is_needed else _USUAL_LENGTH)
                )
        for _, trait, fitting, room in sorted(options, key=lambda option: -option[0]):
            if not chosen or len(_text([*chosen, trait])) <= room:
                chosen, others = [*chosen, trait], fitting
                break
        else:
            break
    return chosen


def _redundancy(a: Trait, b: Trait, gaps: Mapping[str, Floats]) -> float:
    """From 0 to 1: the squared cosine between two columns' gaps over the clusters."""
    if a.column not in gaps or b.column not in gaps:
        return 0.0
    x, y = gaps[a.column], gaps[b.column]
    return float((x @ y) ** 2 / ((x @ x) * (y @ y)))


def _alike(trait: Trait, holders: Sequence[tuple[int, Trait]]) -> set[int]:
    """Return the clusters that could be taken for the one with `trait`, from their own traits."""
    return {i for i, x in holders if x.strength > 0.6 * trait.strength and trait.resembles(x)}


def _carried_over(name: ClusterName, traits: Sequence[Trait]) -> ClusterName | None:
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
    return name if stated == list(name.traits) else ClusterName(_text(stated), stated)
