"""Prefect's client reports its first import, flow and run. One variable is its only switch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

DO_NOT_TRACK = "DO_NOT_TRACK"


@contextmanager
def untracked() -> Iterator[None]:
    """Set the variable for the block alone, unless the host program has set it."""
    if DO_NOT_TRACK in os.environ:
        yield
        return
    os.environ[DO_NOT_TRACK] = "1"
    try:
        yield
    finally:
        os.environ.pop(DO_NOT_TRACK, None)
