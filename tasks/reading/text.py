"""A text file as UTF-8 bytes, whatever its compression and encoding, in blocks of whole rows."""

import codecs
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple

import fsspec.compression

from prefect_kscout.tasks.reading.files import File, is_hidden
from prefect_kscout.tasks.reading.limits import check_expansion, check_row
from prefect_kscout.tasks.reading.pieces import Piece
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.text import listing

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
BLOCK_BYTES = 2**23
HEAD_BYTES = 2**16
_STEP = 2**18


class ByteRanges(NamedTuple):
    """The place of a piece of a text file: consecutive blocks of its UTF-8 bytes."""

    dialect: object  # whatever the format needs to parse them
    offset: int
    lengths: Sequence[int]


@contextmanager
def open_text(file: File, offset: int = 0) -> Iterator[IO[bytes]]:
    """Open for reading UTF-8 bytes, from `offset` of those."""
    if _is_plain(file):
        with file.open() as stream:
            stream.seek(offset)
            yield stream
        return
    with file.open(2**22) as raw:  # codecs read in small steps
        chunks = _unpacked(raw, file)
        if file.encoding != "utf-8":
            chunks = (text.encode() for text in codecs.iterdecode(chunks, file.encoding))
        stream = io.BufferedReader(_ChunkStream(chunks))
        try:
            stream.read(offset)
            yield stream
        except UnicodeError:
            raise not_text(file) from None


def blocks(
    stream: IO[bytes], size: int, last_row_end: Callable[[bytes], int], name: str
) -> Iterator[tuple[bytes, bool]]:
    """Blocks of about `size` bytes that end where a row does, and whether each is the last."""
    block, step = stream.read(size), size
    while len(more := stream.read(step)) == step:  # the last is never too short to show a footer
        if end := last_row_end(block):
            yield block[:end], False
        check_row(len(block) - end, name)
        # Longer steps in a long row, or searching it would cost the square of its length.
        step = size if end else max(size, len(block) // 4)
        block = block[end:] + more
    block += more
    check_row(max(map(len, block.splitlines()), default=0) if len(block) > size else 0, name)
    yield block, True


def last_line_end(block: bytes) -> int:
    """The position after the last line break, or 0."""
    return block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1


def as_pieces(
    file: File, dialect: object, offset: int, sizes: Sequence[tuple[int, int]]
) -> list[Piece]:
    """Return the pieces of consecutive blocks, given each block's rows and bytes."""
    pieces, row, start = [], 0, offset
    for n_rows, n_bytes in sizes:
        pieces.append(Piece(file, row, n_rows, ByteRanges(dialect, start, [n_bytes])))
        row, start = row + n_rows, start + n_bytes
    if not _is_plain(file):  # it can only be read from its start
        pieces = [Piece(file, 0, row, ByteRanges(dialect, offset, [n for _, n in sizes]))]
    return [piece for piece in pieces if piece.n_rows]


def blocks_of(piece: Piece) -> Iterator[bytes]:
    assert isinstance(piece.place, ByteRanges)
    with open_text(piece.file, piece.place.offset) as stream:
        yield from map(stream.read, piece.place.lengths)


def not_text(file: File) -> InputError:
    return InputError(
        f"{file.name} is not {file.encoding.upper()} text. Name its encoding, as in "
        "--encoding cp1252 or --encoding utf-16, or save it as 'CSV UTF-8' or Parquet."
    )


def _codec(file: File) -> str | None:
    return COMPRESSIONS.get("." + file.name.rpartition(".")[2].lower())


def _is_plain(file: File) -> bool:
    return not _codec(file) and file.encoding == "utf-8"


def _unpacked(raw: IO[bytes], file: File) -> Iterator[bytes]:
    if (codec := _codec(file)) == "zip":
        stream = _only_member(zipfile.ZipFile(raw), file)
    else:
        stream = fsspec.compression.compr[codec](raw, mode="rb")
    n_bytes = 0
    while chunk := stream.read(_STEP):
        n_bytes += len(chunk)
        check_expansion(raw.tell(), n_bytes, file.name)
        yield chunk


def _only_member(archive: zipfile.ZipFile, file: File) -> IO[bytes]:
    names = [
        each.filename
        for each in archive.infolist()
        if each.file_size and not is_hidden(each.filename)
    ]
    if not names:
        raise InputError(f"{file.name} is empty.")
    if len(names) > 1:
        raise InputError(
            f"{file.name} holds {len(names)} files: {listing(names)}. Name those to read, as in "
            f"'zip://**/*.csv::{file.name}', or unpack it."
        )
    return archive.open(names[0])


class _ChunkStream(io.RawIOBase):
    """Chunks of bytes as a stream."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: "WriteableBuffer") -> int:
        buffer = memoryview(target)
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
