"""Many short columns of text as one Arrow column, since each column costs as much as 100 cells.

A grid is a record batch whose first column holds a list of cells for each row. That column's name
lists the cells' names, so that they survive slicing, joining and a temporary file.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

_GRID = {b"kscout": b"grid"}


def as_grid(cells: pa.Array, names: Sequence[str]) -> pa.Table:
    """Return the grid of text cells that are given row by row."""
    lists = pa.FixedSizeListArray.from_arrays(cells, len(names))
    field = pa.field("\n".join(names), lists.type, metadata=_GRID)  # no name has a line break
    return pa.table([lists], pa.schema([field]))


def positions(rows: pa.RecordBatch) -> Mapping[str, int]:
    """Return the place of each name in a grid's lists: none, if `rows` is no grid."""
    if not rows.num_columns or (first := rows.schema.field(0)).metadata != _GRID:
        return {}
    return _positions(first.name)


def stacked(rows: pa.RecordBatch, places: Sequence[int]) -> pa.Array:
    """Return the cells of a grid's columns at these places, one column after another."""
    lists = rows.column(0)
    at = np.add.outer(places, np.arange(len(rows)) * lists.type.list_size)
    return lists.flatten().take(at.ravel())


@lru_cache(maxsize=4)
def _positions(name: str) -> Mapping[str, int]:
    return {each: j for j, each in enumerate(name.split("\n"))}
