"""JSON Lines, parsed by Arrow in blocks of whole lines. A key that a line lacks is missing."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.json as arrow_json

from prefect_kscout.tasks.reading import text
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.pieces import HEAD_ROWS, Cut, Head, Piece, types_of
from prefect_kscout.validity.core.errors import InputError

COUNTS_QUICKLY, TYPED = False, True
_HEAD_BYTES = 2**20


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    with text.open_text(file) as stream:
        block, _ = next(text.blocks(stream, _HEAD_BYTES, text.last_line_end, file.name))
    return Head(_parse(block, file)[:HEAD_ROWS])


def cut(file: File, width: int) -> Cut:
    types: dict[str, set[pa.DataType]] = {}
    sizes = []
    with text.open_text(file) as stream:
        for block, _ in text.blocks(stream, text.BLOCK_BYTES, text.last_line_end, file.name):
            rows = _parse(block, file)
            sizes.append((len(rows), len(block)))
            for name, found in types_of(rows.schema).items():
                types.setdefault(name, set()).update(found)
    return Cut(types, text.as_pieces(file, None, 0, sizes))


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    for block in text.blocks_of(piece):
        rows = _parse(block, piece.file)
        known = set(rows.column_names)
        columns = {name: rows[name] if name in known else pa.nulls(len(rows)) for name in names}
        yield from pa.table(columns).to_batches(size)


def _parse(block: bytes, file: File) -> pa.Table:
    if not block.strip():
        return pa.table({})
    try:
        block.decode()
    except UnicodeDecodeError:
        raise text.not_text(file) from None
    options = arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 2)
    try:
        rows = arrow_json.read_json(pa.BufferReader(block), options)
        # Arrow takes text for times where all of a block's allows it, so blocks would differ.
        if times := [field.name for field in rows.schema if pa.types.is_timestamp(field.type)]:
            schema = pa.schema(dict.fromkeys(times, pa.string()))
            as_text = arrow_json.ParseOptions(explicit_schema=schema)
            rows = arrow_json.read_json(pa.BufferReader(block), options, as_text).select(
                rows.column_names
            )
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{file.name} is not JSON Lines: each line must be one object, and each key must keep "
            "one type. pandas writes it with to_json(orient='records', lines=True).",
            private=str(error),
        ) from None
    return rows
