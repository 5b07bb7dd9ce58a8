"""How much structure each view of a table shows: the test for one blob, made cheap.

Views are only ranked, so fewer rows and walks are enough, and the blobs need no valleys.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.pool import Labelling, kmeans_labellings
from prefect_kscout.validity.clustering.preparing import Prepared, prepare
from prefect_kscout.validity.clustering.preparing.prepared import MOST_COLUMNS
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.geometry import squared_distances
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import Sample, distinct, sample_rows, stream
from prefect_kscout.validity.core.views import transformed
from prefect_kscout.validity.fitting.blobs import reference_blobs
from prefect_kscout.validity.rule import blob, constants
from prefect_kscout.validity.rule.measuring import adjusted_rand, kmeans_measures
from prefect_kscout.validity.rule.walks import retention, walk_ends

_ROWS, _WALKERS, _AXIS_STEPS = 1_500, 3_000, 3
_BLOB_ROWS, _MOST_BLOBS = 750, 3  # blobs are drawn until they hold so many rows
_AS_WELL = 0.03  # retentions this close are alike


class _Cuts(NamedTuple):
    """K-means at every count of the test for one blob."""

    prepared: Prepared
    labellings: list[Labelling]
    retentions: Floats  # (labellings, 2): of the short and the long walk


def structure_of_views(
    views: Sequence[Preprocessing], X: Floats, mass: Floats, seed: int
) -> dict[int, float]:
    """Return `blob.strength` by position in `views`, on a sample of the originals `X`.

    A view that shows only the first one's clusters is left out, since any lead of its own would
    come from its blob. If that leaves the first alone, the result is empty.
    """
    rows = sample_rows(len(X), _ROWS, stream(seed, "view trial"))
    features = [_features(view, X, rows, mass[rows]) for view in views]  # one wide copy at a time
    size = sum(each.size for each in features)
    cuts = map_on_sample(partial(_cut, mass[rows], seed), features, size)
    first = cuts[0]
    rivals = [
        i
        for i, rival in enumerate(cuts[1:], 1)
        if not (first and rival and _has_clusters_of(first, features[0], rival, features[i]))
    ]
    tried = [0, *rivals] if rivals else []
    strengths = map_on_sample(partial(_strength, seed), [cuts[i] for i in tried], size)
    return dict(zip(tried, strengths, strict=True))


def _features(view: Preprocessing, X: Floats, rows: Array, mass: Floats) -> Floats:
    """The view of these rows, on its principal axes if it is wide."""
    features = transformed(view, X, rows)
    if features.shape[1] <= MOST_COLUMNS:
        return features
    roots = np.sqrt(mass / mass.max())[:, None]
    features -= mass @ features / mass.sum()
    features *= roots
    features /= max(features.max(), -features.min()) or 1.0
    projected = features @ principal_axes(features, MOST_COLUMNS, _AXIS_STEPS).T / roots
    return ready(projected.astype(np.float32))  # rounding keeps equal rows equal


def _cut(mass: Floats, seed: int, features: Floats) -> _Cuts | None:
    """Return K-means' cuts of one view, or None if all its rows are equal."""
    sample = Sample(*distinct(features, mass), len(features), True)
    return _cuts_of(prepare(sample, seed), seed) if len(sample.X) > 1 else None


def _cuts_of(prepared: Prepared, seed: int) -> _Cuts:
    counts = [c for c in constants.BLOB_COUNTS if c <= len(prepared.X)]
    labellings = kmeans_labellings(prepared, counts, seed, searches=1)
    walks = walk_ends(prepared.graph, constants.WALK_LENGTHS, stream(seed, "view walks"), _WALKERS)
    retentions = [[retention(ends, each.labels, each.c) for ends in walks] for each in labellings]
    return _Cuts(prepared, labellings, np.array(retentions))


def _has_clusters_of(first: _Cuts, features: Floats, rival: _Cuts, rival_features: Floats) -> bool:
    """Whether the first view has the rival's best clusters too, and they hold walks as well."""
    for walk, best in enumerate(rival.retentions.argmax(axis=0)):
        if best >= len(first.labellings):  # it has too few distinct rows
            return False
        labels = _labels(first, best, features), _labels(rival, best, rival_features)
        leaks = first.retentions[best, walk] < rival.retentions[best, walk] - _AS_WELL
        if leaks or adjusted_rand(labels)[0, 1] < constants.SAME:
            return False
    return True


def _labels(cuts: _Cuts, position: int, features: Floats) -> Array:
    """One labelling's clusters for all the rows: the prepared ones differ from view to view."""
    fit = cuts.labellings[position].fit
    assert fit
    origin = fit.centers[0]
    return np.asarray(squared_distances(features - origin, fit.centers - origin).argmin(axis=1))


def _strength(seed: int, cuts: _Cuts | None) -> float:
    """Return `blob.strength`, rounded so that the units cannot break a tie."""
    if cuts is None:
        return 0.0
    prepared = cuts.prepared
    n = len(prepared.rows)
    blobs = reference_blobs(prepared, int(np.clip(_BLOB_ROWS // n, 1, _MOST_BLOBS)), seed)
    references = [_cuts_of(prepared.with_rows(X), seed).retentions.max(axis=0) for X in blobs]
    valleys = blob.deepest_valleys(kmeans_measures(prepared, cuts.labellings), len(prepared.X))
    signs = blob.Signs(cuts.retentions.max(axis=0), valleys, n)
    return round(blob.strength(signs, [signs._replace(walks=each) for each in references]), 6)
