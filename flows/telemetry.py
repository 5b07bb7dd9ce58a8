"""Prefect's client reports its first import, flow and run. One variable is its only switch."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

DO_NOT_TRACK = "DO_NOT_TRACK"

_lock = threading.Lock()
_open_blocks = 0  # those that rely on our setting of the variable


@contextmanager
def untracked() -> Iterator[None]:
    """Set the variable until the last such block ends, unless the host program has set it."""
    global _open_blocks
    with _lock:
        if is_ours := _open_blocks > 0 or DO_NOT_TRACK not in os.environ:
            os.environ[DO_NOT_TRACK] = "1"
            _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            if is_ours:
                _open_blocks -= 1
                if not _open_blocks:
                    os.environ.pop(DO_NOT_TRACK, None)
