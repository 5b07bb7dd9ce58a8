"""Text columns with few values as features. Their values are cells, so no message quotes them."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import replace

import dask

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Reader
from prefect_kscout.validity.core.cells import is_missing, to_text
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

MAX_VALUES = 100  # of a column that --columns names
MAX_UNNAMED_VALUES = 20
_ROWS_EACH = 4  # with fewer rows for each value, a column holds names
_CODE_LETTERS = 5

Counts = collections.Counter[str]


def count_values(reader: Reader, parts: Sequence[Part], names: Sequence[str]) -> dict[str, Counts]:
    """Count each column's values in one pass. Far past MAX_VALUES, the counting stops."""
    shared = constant(replace(reader, features=(), weight=None, labels=None)), constant(names)
    counted = dask.compute(*(part.task(_count, *shared) for part in parts))
    totals = {name: Counts() for name in names}
    for part in counted:
        for name, counts in part.items():
            totals[name].update(counts)
    return {name: _without_missing(counts) for name, counts in totals.items()}


def is_category(counts: Counts) -> bool:
    """Whether a column that nobody named has few enough values to be a feature."""
    return 2 <= len(counts) <= min(MAX_UNNAMED_VALUES, counts.total() // _ROWS_EACH)


def as_category(name: str, counts: Counts, earlier: Mapping[str, Sequence[str]]) -> Column:
    """The column with its values in order. Those of the `earlier` run keep their places."""
    if not 1 <= len(counts) <= MAX_VALUES:
        fault = f"text with over {MAX_VALUES} different values" if counts else "no values"
        raise InputError(
            f"Column {name!r} holds {fault}, so it is no category. Take it out of --columns; "
            "--describe profiles the clusters by it."
        )
    values = tuple(dict.fromkeys([*earlier.get(name, ()), *sorted(counts)]))
    return Column.category(name, values if len(values) <= MAX_VALUES else sorted(counts))


def _count(reader: Reader, names: Sequence[str], part: Part) -> dict[str, Counts]:
    totals, most = {name: Counts() for name in names}, 2 * MAX_VALUES
    for batch in reader.batches(part, names):
        for name, counts in totals.items():
            if len(counts) < most:
                found = to_text(batch.column(name)).drop_null().value_counts()[:most]
                counts.update({each["values"]: each["counts"] for each in found.to_pylist()})
    return totals


def _without_missing(counts: Counts) -> Counts:
    """Drop spellings of a missing value. "None" is an answer, and NA among codes is a code."""
    kept = {value for value in counts if not is_missing(value) or value.lower() == "none"}
    if kept and all(value.isupper() and 1 < len(value) <= _CODE_LETTERS for value in kept):
        kept.add("NA")
    return Counts({value: n for value, n in counts.items() if value in kept})
