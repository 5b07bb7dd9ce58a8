"""Small real runs for the tests of run folders and reports."""

import dask
import numpy as np
import pyarrow as pa

from prefect_kscout.validity import select
from prefect_kscout.validity.output.runs import build_run
from prefect_kscout.validity.output.storing.labels import labels_file, staged_labels


def run_of(frame, c, preprocessing=None, previous=None, context=None, **settings):
    """A run that is made to find c clusters."""
    features = preprocessing.transform(frame.to_numpy()) if preprocessing else frame
    settings = {"indices": ["dunn"], "rule": "dunn"} | settings
    selection = select(features, clusters=[c], **settings)
    return build_run(
        selection, frame, preprocessing=preprocessing, previous=previous, context=context
    )


def write_labels(parts, url, storage_options=None):
    """Write labels as `predict` does, and return the file's address."""
    with staged_labels(parts, url, storage_options):
        return str(labels_file(url, storage_options))


def parts_of(labels, count=3):
    return [
        dask.delayed(pa.table)({"cluster": piece})
        for piece in np.array_split(np.asarray(labels), count)
    ]
