"""The measures that the test for one blob compares: of the data, and of blobs that resemble it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from prefect_kscout.validity.clustering.pool import kmeans_labellings
from prefect_kscout.validity.clustering.preparing import Prepared
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.rule import blob, constants
from prefect_kscout.validity.rule.blob import Signs
from prefect_kscout.validity.rule.measuring import kmeans_measures
from prefect_kscout.validity.rule.reference import draw_blobs
from prefect_kscout.validity.rule.walks import retention, walk_ends


def measure_kmeans(prepared: Prepared, seed: int) -> Signs:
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
    X, rows = prepared.X[prepared.rows], np.arange(len(prepared.rows))
    like = replace(prepared, mass=np.ones(len(X)), rows=rows)
    blobs: Iterator[Floats] = islice(draw_blobs(X, stream(seed, "reference blobs")), count)
    blobs = map(unit_rows, blobs) if spherical else blobs

    def measure(X: Floats) -> Signs:
        return measure_kmeans(replace(like, X=X, graph=Graph.of(X)), seed)

    return map_on_sample(measure, list(blobs), count * prepared.graph.shared.size)
