"""The file formats. Each is a module with the three functions of `Format`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from prefect_kscout.tasks.reading import (
    delimited,
    ipc,
    json_lines,
    lake_files,
    memory,
    npy,
    parquet,
    workbook,
)
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.pieces import Cut, Head, Piece
from prefect_kscout.tasks.reading.text import COMPRESSIONS


class Format(Protocol):
    COUNTS_QUICKLY: bool  # `cut` reads only metadata
    TYPED: bool  # columns come with their types, not as text

    def head(self, file: File, wanted: Callable[[str], bool]) -> Head:
        """Every column's name and type, and first rows of at least the `wanted` ones."""

    def cut(self, file: File, width: int) -> Cut:
        """Cut into pieces, where the file allows of about PART_CELLS at `width` numbers a row."""

    def read(self, piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        """A piece's rows in order, about `size` at a time."""


FORMATS: dict[str, Format] = {
    "parquet": parquet,
    "delimited": delimited,
    "workbook": workbook,
    "ipc": ipc,
    "npy": npy,
    "json": json_lines,
    "lake": lake_files,
    "memory": memory,
}
_EXTENSIONS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "delimited": tuple(
        plain + packed
        for plain in (".csv", ".tsv", ".tab", ".psv", ".data", ".dat", ".txt")
        for packed in ("", *COMPRESSIONS)
    ),
    "json": tuple(
        plain + packed for plain in (".jsonl", ".ndjson", ".json") for packed in ("", *COMPRESSIONS)
    ),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "ipc": (".arrow", ".arrows", ".feather", ".ipc"),
    "npy": (".npy",),
}
_SIGNATURES = {"parquet": b"PAR1", "ipc": b"ARROW1", "npy": b"\x93NUMPY", "json": b'{"'}


def format_by_name(path: str) -> str | None:
    return next((kind for kind, ends in _EXTENSIONS.items() if path.lower().endswith(ends)), None)


def format_by_content(start: bytes) -> str:
    return next((kind for kind, mark in _SIGNATURES.items() if start.startswith(mark)), "delimited")
