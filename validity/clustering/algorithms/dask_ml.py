"""dask-ml's K-means, on all the rows, once for each count."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
from dask_ml.cluster import KMeans

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.dataset import Block, Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings


def fit(
    sample: Sample, counts: Sequence[int], settings: Settings, data: Dataset
) -> list[Candidate]:
    """Return a candidate for each count at which no cluster is empty on the sample."""
    if data.weighted:
        raise InputError('dask-ml\'s K-means takes no weights: use algorithm="kmeans".')
    # Its tolerance is absolute and its empty clusters jump to the origin, so it gets data of unit
    # spread around the origin.
    mean = np.average(sample.X, axis=0, weights=sample.weights)
    scale = float(np.sqrt(np.square(sample.X - mean).mean())) or 1.0
    blocks = zip(data.map(_normalised, mean, scale), np.diff(data.offsets), strict=True)
    X = da.concatenate([da.from_delayed(x, (int(n), data.n_columns), float) for x, n in blocks])
    X = X.persist() if data.resident else X
    seed = settings.random_state
    found = [KMeans(c, random_state=seed).fit(X).cluster_centers_ * scale + mean for c in counts]
    return [
        Candidate.from_centers("dask-ml", centers)
        for centers, labels in zip(found, nearest_centers(sample.X, found), strict=True)
        if len(np.unique(labels)) == len(centers)
    ]


def _normalised(block: Block, mean: Floats, scale: float) -> Floats:
    return (block.X - mean) / scale
