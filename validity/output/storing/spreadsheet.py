"""Labels as a CSV file for people: the identifiers, the cluster and its name, and how it fits."""

import codecs
from contextlib import suppress
from typing import IO
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from prefect_kscout.validity.core import cells
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run

_OWN_COLUMNS = ("cluster", "name", "distance", "margin", "outlier", "n_missing")
_PLACES = ("source_file", "row_number")
# A spreadsheet program that saves the file drops these quotes, and then it is the user's.
_SIGNATURE = ",".join(f'"{name}"' for name in _OWN_COLUMNS).encode() + b"\n"
SIGNATURE_BYTES = 2**12
_FORMULA = r"^([\t\r]|\s*[-+=@])"
_NUMBER = r"^-\d+(\.\d+)?$"
_DIGITS = 4
_UUID = pa.binary(16)  # as Parquet and Arrow store one
_BINARY_TYPES = {each.id for each in (pa.binary(), pa.large_binary(), pa.binary_view(), _UUID)}


def is_labels_csv(start: bytes) -> bool:
    """Whether a file that starts with these SIGNATURE_BYTES was written by `write_csv`."""
    return (start.partition(b"\n")[0] + b"\n").endswith(_SIGNATURE)


def write_csv(
    labels: pq.ParquetFile, out: IO[bytes], run: Run | GroupedRun | None, by: str | None
) -> None:
    """Copy the labels, a batch at a time. `by` is the column of the groups, if there is one."""
    names = labels.schema_arrow.names
    ids = names[names.index("n_missing") + 1 :]
    if ids in ([], [by]):
        batches = labels.iter_batches(columns=["source_file"])
        files = {name for batch in batches for name in batch.column(0).unique().to_pylist()}
        ids = [*_PLACES[len(files) < 2 :], *ids]
    header = _as_text(pa.array([_free_name(name, ids) for name in ids])).to_pylist()

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [*(_for_csv(batch[name]) for name in ids), batch["cluster"]]
        columns.append(_as_text(_names(run, by, batch)))
        columns += [pc.round(batch[k].cast(pa.float64()), _DIGITS) for k in ("distance", "margin")]
        columns += [batch["outlier"], batch["n_missing"]]
        return pa.record_batch(columns, names=[*header, *_OWN_COLUMNS])

    # Without this mark Excel misreads UTF-8, and with it some programs misread the first name.
    if not (
        "".join(header).isascii() and all(map(_is_ascii, map(converted, labels.iter_batches())))
    ):
        out.write(codecs.BOM_UTF8)
    schema = converted(pa.RecordBatch.from_pylist([], labels.schema_arrow)).schema
    with arrow_csv.CSVWriter(out, schema) as writer:
        for batch in labels.iter_batches():
            writer.write_batch(converted(batch))


def _names(run: Run | GroupedRun | None, by: str | None, labels: pa.RecordBatch) -> pa.Array:
    """The name of each row's cluster; null where it has none."""
    groups = labels[by].cast(pa.string()) if by else ""
    keys = pc.binary_join_element_wise(labels["cluster"].cast(pa.string()), groups, " ")
    keys, names = keys.dictionary_encode(), []
    for key in keys.dictionary.to_pylist():
        cluster, _, group = key.partition(" ")
        model = run.groups[run.group_names.find(group)] if isinstance(run, GroupedRun) else run
        names.append(model and model.names[model.cluster_ids.index(int(cluster))])
    return pa.array(names, pa.string()).take(keys.indices)


def _free_name(name: str, ids: list[str]) -> str:
    """An identifier called "name" gets a number, as one called "cluster" has in the labels."""
    numbered = (f"{name}_{i}" for i in range(2, len(ids) + 2))
    return next(each for each in numbered if each not in ids) if name in _OWN_COLUMNS else name


def _for_csv(column: pa.Array) -> pa.Array:
    kind = cells.kind_of((column := cells.plain(column)).type)
    if kind in ("number", "flag", "date"):
        return column
    if column.type == _UUID:
        column = pa.array([x and str(UUID(bytes=x)) for x in column.to_pylist()], pa.string())
    elif column.type.id in _BINARY_TYPES:
        column = pa.array([x and _from_bytes(x) for x in column.to_pylist()], pa.string())
    elif kind != "text":
        column = cells.to_text(column)
    return _as_text(column)


def _from_bytes(cell: bytes) -> str:
    """The text that the bytes spell, or else their hexadecimal digits."""
    with suppress(UnicodeDecodeError):
        if (text := cell.decode()).isprintable():
            return text
    return cell.hex()


def _as_text(text: pa.Array) -> pa.Array:
    """Put an apostrophe before each cell that a spreadsheet would take for a formula."""
    text = text.cast(pa.string())
    risky = cells.mask(pc.match_substring_regex(text, _FORMULA))
    if not risky.any():
        return text
    risky = risky & ~cells.mask(pc.match_substring_regex(text, _NUMBER))
    marks = pa.array(["", "'"]).take(risky.astype("int8"))
    return pc.binary_join_element_wise(marks, text, "")


def _is_ascii(batch: pa.RecordBatch) -> bool:
    texts = (column for column in batch.columns if pa.types.is_string(column.type))
    return not any(pc.string_is_ascii(column).false_count for column in texts)
