"""The identifiers of a few clustered rows, with as little reading as the table allows."""

from dataclasses import replace
from itertools import accumulate, pairwise

import dask
import numpy as np

from prefect_kscout.tasks.reading import Table
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Reader
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.record import RowId


def identify(table: Table, positions: Array) -> dict[int, RowId]:
    """Return the identifiers of the usable rows at these positions, by position.

    Only the features can tell which of a part's rows are usable. If all are, only the identifier
    columns are read, and with no such columns nothing is.
    """
    folders = table.reader.folders
    whole = ids_only = table.clustered_parts()
    if table.id_types.keys() - folders:
        ids_only = replace(table, reader=Reader((), folders=folders)).clustered_parts()
    has_files = len({each.piece.file.name for part in table.parts for each in part.slices}) > 1
    found: dict[int, RowId] = {}
    reads = []
    for i, (start, stop) in enumerate(pairwise(accumulate(table.lengths, initial=0))):
        part, wanted = table.parts[i], positions[(start <= positions) & (positions < stop)]
        is_intact = stop - start == part.n_rows
        if is_intact and not table.id_types:
            found |= {row: _place(part, row - start, has_files) for row in wanted.tolist()}
        elif len(wanted):
            reads.append(dask.delayed(_ids)((ids_only if is_intact else whole)[i], wanted, start))
    for each in dask.compute(*reads):
        found |= each
    return found


def _ids(rows: ClusteredRows, wanted: Array, start: int) -> dict[int, RowId]:
    return dict(zip(wanted.tolist(), rows.ids.take(wanted - start).to_pylist(), strict=True))


def _place(part: Part, position: int, with_file: bool) -> RowId:
    """Return the file and number of the part's row at this position, as the labels give them."""
    ends = np.cumsum([each.stop - each.start for each in part.slices])
    at = int(np.searchsorted(ends, position, side="right"))
    file = part.slices[at].piece.file
    row: RowId = {"row_number": file.first_row + part.slices[at].stop - int(ends[at]) + position}
    return {"source_file": file.name, **row} if with_file else row
