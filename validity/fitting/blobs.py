"""The measures that the test for one blob compares: of the data, and of blobs that resemble it."""

from itertools import islice

import numpy as np

from prefect_kscout.validity.clustering.pool import kmeans_labellings
from prefect_kscout.validity.clustering.preparing import Prepared
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.rule import blob, constants
from prefect_kscout.validity.rule.blob import Signs
from prefect_kscout.validity.rule.measuring import kmeans_measures
from prefect_kscout.validity.rule.reference import draw_blobs
from prefect_kscout.validity.rule.walks import retention, walk_ends


def _kmeans_signs(prepared: Prepared, seed: int) -> Signs:
    """Return the signs of clusters that K-means alone finds, as the test for one blob needs."""
    counts = [c for c in constants.BLOB_COUNTS if c <= len(prepared.X)]
    labellings = kmeans_labellings(prepared, counts, seed, searches=1)
    walks = [
        max(retention(ends, each.labels, each.c) for each in labellings)
        for ends in walk_ends(prepared.graph, constants.WALK_LENGTHS, stream(seed, "blob walks"))
    ]
    valleys = blob.deepest_valleys(kmeans_measures(prepared, labellings), len(prepared.X))
    return Signs(np.array(walks), valleys, len(prepared.graph))


def measure_blobs(
    prepared: Prepared, count: int, seed: int, spherical: bool = False
) -> list[Signs]:
    """Return the signs in so many single blobs that resemble the prepared rows."""

    def measure(X: Floats) -> Signs:
        return _kmeans_signs(prepared.with_rows(unit_rows(X) if spherical else X), seed)

    blobs = reference_blobs(prepared, count, seed)
    return map_on_sample(measure, blobs, count * prepared.graph.shared.size)


def reference_blobs(prepared: Prepared, count: int, seed: int) -> list[Floats]:
    """Return so many single blobs, each shaped like the rows of the graph."""
    blobs = draw_blobs(prepared.X[prepared.rows], stream(seed, "reference blobs"))
    return list(islice(blobs, count))
