"""Let a job's workers reuse small buffers.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_, which also makes glibc take every buffer of
128 KiB or more fresh from the system. Faulting those pages in was a third of a large run's time.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_USUAL_MMAP = 2**17
# Blocks are larger, so that the memory of one that Dask spills still goes back to the system.
_MMAP, _TRIM = 2**22, 2**25


@contextmanager
def reusing_buffers(client: "Client") -> Iterator[None]:
    """Raise the thresholds of glibc's allocator on the workers, until the block ends."""
    client.run(_set_thresholds, True, on_error="ignore")
    try:
        yield
    finally:
        if client.status == "running":
            with suppress(OSError):
                client.run(_set_thresholds, False, on_error="ignore")


def _set_thresholds(raised: bool) -> None:
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_")
    if trim and "MALLOC_MMAP_THRESHOLD_" not in os.environ and platform.libc_ver()[0] == "glibc":
        wanted = (_MMAP, max(_TRIM, int(trim))) if raised else (_USUAL_MMAP, int(trim))
        for option, value in zip((_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD), wanted, strict=True):
            ctypes.CDLL(None).mallopt(option, value)
