"""Keep a small table in memory after the first pass, so that no later pass decodes it again."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from prefect_kscout.tasks.reading.batches import Decoded
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.plan import TablePlan
from prefect_kscout.tasks.reading.reader import Reader
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.execution import active_client

KEPT_BYTES = 2**27
_SENT_BYTES, _MANY_FILES = 2**24, 64
_ROW_BYTES, _TEXT_BYTES = 12, 64  # for a row's place; a guess for a cell that may be text


def is_worth_keeping(plan: TablePlan, n_rows: int, width: int) -> bool:
    """Whether both the files and their rows, decoded into `width` features, are small."""
    if any(file.size is None for file in plan.files):
        return False
    n_others = len(plan.needed) + len(plan.unsure) - len(plan.reader.features)
    n_bytes = max(
        n_rows * (8 * width + _TEXT_BYTES * n_others + _ROW_BYTES),
        sum(file.size or 0 for file in plan.files),
    )
    if active_client():  # workers are sent the rows again with every pass
        return len(plan.files) >= _MANY_FILES and n_bytes <= _SENT_BYTES
    return n_bytes <= KEPT_BYTES


def gather(reader: Reader, parts: Sequence[Part]) -> Array:
    """Move the parts' kept features into one matrix, and return it. The parts keep views of it."""
    n_rows = sum(len(batch.rows) for part in parts for batch in part.kept or ())
    X, row = np.empty((n_rows, reader.width), reader.dtype), 0
    for part in parts:
        batches = part.kept or []
        for i, batch in enumerate(batches):
            view = X[row : (row := row + len(batch.rows))]
            view[:] = reader.read(batch).X
            batches[i] = batch._replace(decoded=Decoded(reader.features, view))
    pa.default_memory_pool().release_unused()
    return X
