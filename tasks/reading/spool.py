"""Random access to a piece that can only be read from its start.

A huge Parquet row group or a compressed file, cut into many slices, would cost the square of its
size if each task decoded all that comes before its own. So a process decodes such a piece once,
into a nameless temporary file, which goes when it falls idle or the process ends.
"""

import shutil
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import dask
import pyarrow as pa

from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.pieces import Piece

_IDLE_SECONDS = 120
_DISK_SHARE = 0.25  # of the free space, since other workers may want as much


class Spool:
    """The batches of a piece, decoded as far as any task has needed."""

    def __init__(self, piece: Piece, names: Sequence[str], size: int, folder: str) -> None:
        self.piece, self.names = piece, frozenset(names)
        self._source = FORMATS[piece.file.format].read(piece, names, size)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)
        self._rows, self._offsets = [piece.first_row], [0]  # where each batch begins
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def batches(self, start: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each batch and its first row's number, from the one that holds row `start`."""
        with self._lock:
            self._postpone_expiry()
        while start < self.piece.first_row + self.piece.n_rows:
            with self._lock:
                while self._rows[-1] <= start:
                    self._extend()
                i = bisect_right(self._rows, start) - 1
                self._file.seek(self._offsets[i])
                content = self._file.read(self._offsets[i + 1] - self._offsets[i])
            yield self._rows[i], pa.ipc.open_stream(content).read_next_batch()
            start = self._rows[i + 1]

    def _extend(self) -> None:
        try:
            if (batch := next(self._source, None)) is None:
                raise ConnectionError(f"Reading {self.piece.file.name} failed in another task.")
            self._file.seek(self._offsets[-1])
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
        except BaseException:
            self._source = iter(())
            _discard(weakref.ref(self))  # so that a retry starts afresh
            raise
        self._rows.append(self._rows[-1] + len(batch))
        self._offsets.append(self._file.tell())

    def _postpone_expiry(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(_IDLE_SECONDS, _discard, [weakref.ref(self)])
        self._timer.daemon = True
        self._timer.start()


_spools: list[Spool] = []
_spools_lock = threading.Lock()


def spool_for(piece: Piece, names: Sequence[str], size: int, n_bytes: int) -> Spool | None:
    """This process's spool of a piece of about `n_bytes`, or None if the disk has no room."""
    folder = dask.config.get("temporary_directory", None) or tempfile.gettempdir()
    with _spools_lock:
        for spool in _spools:
            if spool.piece[:3] == piece[:3] and spool.names.issuperset(names):
                return spool
        if n_bytes > _DISK_SHARE * shutil.disk_usage(folder).free:
            return None
        _spools.append(Spool(piece, names, size, folder))
        return _spools[-1]


def _discard(spool: "weakref.ref[Spool]") -> None:
    with _spools_lock:
        _spools[:] = [each for each in _spools if each is not spool()]
