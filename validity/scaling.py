"""Choose among the raw, the standardised and the skew-tamed view of a table, on a sample.

The units decide what an analyst would try first. Another view replaces that one only if it shows
plainly more structure: a small lead says more about one column's scale than about the clusters.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core import views
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.fitting.view_trial import structure_of_views
from prefect_kscout.validity.rule import constants

EMBEDDING_WIDTH = 64  # so many columns of like spread are an embedding, saved column by column
_EMBEDDING_SPREADS = 10  # the greatest deviation over the median one
_SAME_SPREADS = 1.2  # deviations within this factor leave nothing to standardise
_SAME_RANGES = 3.0  # ranges within this factor of their lower quartile suggest one unit
_CENTRED_COLUMNS, _CENTRED = 8, 0.5  # so many means this near zero, in deviations, are no accident
_MOVED_SPREAD = 3.0  # times wider or narrower than the previous view expects
_KEPT_VARIANCE = 0.9  # of what new components would hold, for the previous ones to stay
_BALANCED = "so that no category or flag outweighs another"
_NAMES = {"none": "raw", "standard": "standardised", "log": "with skew tamed"}


def fit_preprocessing(
    unscaled: Preprocessing,
    X: Array,
    weights: Array | None,
    scale: str = "auto",
    pca: int | None = None,
    metric: str = "euclidean",
    seed: int = 0,
    previous: Preprocessing | None = None,
) -> Preprocessing:
    """Add scaling, an imputer and PCA to `unscaled`, from a sample `X` of the originals.

    `previous` is what the same request chose last time. Its kind of view is tried first, and its
    numbers stay while they suit the rows, so that the previous model still applies.
    """
    mass = np.ones(len(X)) if weights is None or not weights.any() else weights
    if not mass.all():
        X, mass = X[mass > 0], mass[mass > 0]
    X = np.asarray(X, np.float64, order="C")
    found, reason = _candidates(unscaled, X, mass, _Request(scale, pca, metric, seed), previous)
    chosen = found[0]
    if not reason and len(found) > 1:
        chosen, reason = _best(found, X, mass, seed)
        if previous and chosen is found[0] and chosen.scale == previous.scale:
            reason = "as in the previous run, since no other view shows plainly more structure"
    elif not reason and unscaled.categories:
        reason = "since categories stand beside them"
    if not chosen.imputer:
        chosen = views.imputing(chosen, X, mass, seed)
    is_raw = chosen.scale == "none"
    is_unexpected = not is_raw if scale == "auto" else is_raw and scale != "none"
    reason = reason or "since their spreads are alike and none is skewed"
    return _described(chosen, reason, is_unexpected and reason != _BALANCED)


class _Request(NamedTuple):
    scale: str
    pca: int | None
    metric: str
    seed: int


def _candidates(
    unscaled: Preprocessing,
    X: Floats,
    mass: Floats,
    request: _Request,
    previous: Preprocessing | None,
) -> tuple[list[Preprocessing], str]:
    """The views, with the one to try first in front, and the reason if it needs no trial."""
    scale, pca, metric, seed = request
    # Scales are fitted to `complete`. Whatever looks at whole rows gets X and an imputer.
    complete = views.resampled(X, stream(seed, "resampled"))

    def with_imputer(view: Preprocessing) -> Preprocessing:
        return view if complete is X or view.imputer else views.imputing(view, X, mass, seed)

    if scale == "auto" and metric != "cosine" and views.are_answers(unscaled, complete):
        found, reason = [views.balanced(unscaled, complete, mass)], _BALANCED
        pca = pca or views.count_associations(found[0], X)
    elif reason := _raw_because(unscaled, complete, mass, scale, metric):
        found = [unscaled]
    elif scale == "auto":
        found = _views(unscaled, complete, mass)
    else:
        fit = views.tamed if scale == "log" else views.standardised
        found, reason = [fit(unscaled, complete, mass)], f"as --scale {scale} asks"
    found = list(map(with_imputer, found))
    if pca:
        found = [views.reduced(view, X, mass, pca, metric == "cosine") for view in found]
    if previous:
        found = _previous_first(found, previous, unscaled, found[0].filled(X), mass)
    return list(map(with_imputer, found)), reason


def _raw_because(unscaled: Preprocessing, X: Floats, mass: Floats, scale: str, metric: str) -> str:
    """Why no scaling is to be done, or ""."""
    if scale == "none":
        return "since --scale is none"
    if not views.single_numbers(unscaled).any():
        return (
            f"since {'categories' if unscaled.categories else 'embeddings'} are never standardised"
        )
    if scale == "auto" and metric == "cosine":
        return "since centring would change the angles that the cosine metric compares"
    if scale == "auto" and _is_embedding(unscaled, X, mass):
        return "since they look like an embedding"
    return ""


def _is_embedding(unscaled: Preprocessing, X: Floats, mass: Floats) -> bool:
    if unscaled.width < EMBEDDING_WIDTH or not views.single_numbers(unscaled).all():
        return False
    spread = views.moments(X, mass)[1]
    spread = spread[spread > 0]
    return bool(
        len(spread) >= EMBEDDING_WIDTH and spread.max() <= _EMBEDDING_SPREADS * np.median(spread)
    )


def _views(unscaled: Preprocessing, X: Floats, mass: Floats) -> list[Preprocessing]:
    """The views that differ from each other, the one to try first in front."""
    mean, spread = views.moments(X, mass)
    if not (varies := spread > 0).any():
        return [unscaled]
    mean, spread, ranges = mean[varies], spread[varies], np.ptp(X, axis=0)[varies]
    tamed = views.tamed(unscaled, X, mass)
    if unscaled.categories:  # in its own units, a number would outweigh them or count for nothing
        return [tamed, views.standardised(unscaled, X, mass)] if tamed.scale == "log" else [tamed]
    scaled = [tamed] if tamed.scale == "log" else []
    if spread.max() > _SAME_SPREADS * spread.min():
        scaled.append(views.standardised(unscaled, X, mass) if scaled else tamed)
    same_units = ranges.max() <= _SAME_RANGES * np.quantile(ranges, 0.25)
    same_units = same_units and views.amounts(X).mean() < 0.5
    centred = len(mean) >= _CENTRED_COLUMNS and (np.abs(mean) < _CENTRED * spread).mean() >= 0.9
    return [unscaled, *scaled] if same_units or centred else [*scaled, unscaled]


def _previous_first(
    found: list[Preprocessing],
    previous: Preprocessing,
    unscaled: Preprocessing,
    X: Floats,
    mass: Floats,
) -> list[Preprocessing]:
    """The views with the previous kind in front, with the previous numbers if they still suit."""
    ordered = sorted(found, key=lambda view: view.scale != previous.scale)
    if (
        list(previous.inputs.items()) != list(unscaled.inputs.items())
        or previous.categories != unscaled.categories
    ):
        return ordered
    kept = replace(
        previous,
        identifiers=unscaled.identifiers,
        drops_zero_rows=unscaled.drops_zero_rows,
        missing_codes=unscaled.missing_codes,
        keeps_incomplete=unscaled.keeps_incomplete,
        imputer=None,
    )
    if _has_moved(kept, unscaled, X, mass):
        return ordered
    return [kept, *(view for view in found if view.scale != kept.scale)]


def _has_moved(view: Preprocessing, unscaled: Preprocessing, X: Floats, mass: Floats) -> bool:
    """Whether the view's scales or components are far from those that these rows would get."""
    scaled = replace(view, components=None)

    def spreads(view: Preprocessing) -> Floats:
        return views.moments(views.transformed(view, X), mass)[1]

    if view.spread is not None:
        refit = views.standardised if view.knee is None else views.tamed
        spread, wanted = spreads(scaled), spreads(refit(unscaled, X, mass))
        has_moved = (_MOVED_SPREAD * spread < wanted) | (
            spread > _MOVED_SPREAD * np.maximum(wanted, 1)
        )
        # A nearly constant column's spread is down to a few rows, so it moves by chance.
        if (has_moved & ~views.is_nearly_constant(X)).any():
            return True
    if view.components is None:
        return False
    fresh = views.reduced(scaled, X, mass, len(view.components), cosine=False)
    return bool(np.square(spreads(view)).sum() < _KEPT_VARIANCE * np.square(spreads(fresh)).sum())


def _best(
    found: list[Preprocessing], X: Floats, mass: Floats, seed: int
) -> tuple[Preprocessing, str]:
    """The view to cluster, and the reason."""
    scores = structure_of_views(found, X, mass, seed)
    why = "their scales or shapes differ"
    if found[0].scale == "none":
        why = "they seem to share one scale"
    if not scores:
        return found[0], f"since {why}, and no other view shows other clusters"
    lead = max(constants.VIEW_LEAD, 1 / np.sqrt(len(X)))  # chance gives more in a few dozen rows
    best = max(scores, key=lambda i: scores[i] + (0 if i else lead))
    if best:
        why = "that shows the most structure"
    elif round(max(scores.values()), 2) > round(scores[0], 2):
        why += ", and another view's lead is too small to count"
    figures = ", ".join(f"{score:z.2f} {_NAMES[found[i].scale]}" for i, score in scores.items())
    return found[best], f"since {why} (structure beyond a single blob's: {figures})"


def _described(view: Preprocessing, reason: str, warn: bool) -> Preprocessing:
    """The view with its note, which is also a warning if the user may not expect it."""
    done = "Columns keep their own units" if view.scale == "none" else "Columns were standardised"
    if view.knee is not None:
        skewed = [name for name, knee in zip(view.columns, view.knee, strict=True) if knee]
        done += f", after a logarithm of the skewed ones ({listing(skewed)})"
    note = f"{done}, {reason}."
    warnings = (Notice("not_scaled" if view.scale == "none" else "scaled", note),) if warn else ()
    if view.categories:
        note += f" Categories ({listing([*view.categories])}) have a 0/1 column for each value."
    if view.components is not None:
        note += f" PCA then kept {len(view.components)} component(s)."
    return replace(view, note=note, warnings=warnings)
