"""The columns of --describe, which profile the clusters without being features."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prefect_kscout.tasks.reading.batches import Batch
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.validity.core.cells import to_text
from prefect_kscout.validity.core.preprocessing import is_code


class Described(NamedTuple):
    """Each column's kind is number or text."""

    columns: tuple[Column, ...]
    missing_codes: Mapping[str, Sequence[float]]

    @property
    def schema(self) -> pa.Schema:
        types = {"number": pa.float64(), "text": pa.string()}
        return pa.schema([(column.name, types[column.kind]) for column in self.columns])

    def read(self, batch: Batch) -> pa.RecordBatch:
        """Return the batch's cells in `schema`, with null for those that are missing."""
        arrays = [self._converted(column, batch.column(column.name)) for column in self.columns]
        return pa.record_batch(arrays, schema=self.schema)

    def _converted(self, column: Column, cells: pa.Array) -> pa.Array:
        if column.kind == "text":
            return to_text(cells)
        values = column.numbers(cells).astype(np.float64)
        coded = is_code(values, self.missing_codes.get(column.name, ()))
        return pa.array(values, mask=coded | ~np.isfinite(values))
