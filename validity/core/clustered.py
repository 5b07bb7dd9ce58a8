"""The rows that are clustered, with the columns that identify and describe them."""

from typing import NamedTuple

import pyarrow as pa

from prefect_kscout.validity.core.arrays import Array


class ClusteredRows(NamedTuple):
    """The n usable rows of one part of a table, in input order."""

    originals: Array  # (n, d): the feature columns in their own units, NaN where missing
    weights: Array | None  # (n,)
    groups: Array | None  # (n,): each row's position in the list of groups, under --by
    ids: pa.Table  # the identifiers, or where there are none the row's place in the source
    described: pa.Table  # the --describe columns, each float64 or string, null where missing

    def take(self, rows: Array) -> "ClusteredRows":
        """Return the rows at these positions."""
        weights, groups = (None if x is None else x[rows] for x in (self.weights, self.groups))
        ids, described = (x.take(rows) if x.num_columns else x for x in (self.ids, self.described))
        return ClusteredRows(self.originals[rows], weights, groups, ids, described)
