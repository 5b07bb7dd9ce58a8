"""Share out calls that hold the GIL among this process and others, one for each core."""

import gc
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar

R = TypeVar("R")

_IDLE_SECONDS = 30  # after which a process ends, also if this one was killed


class Processes:
    """This process takes one call at a time, so it is at work while the others still start."""

    def __init__(self, others: Executor) -> None:
        self._others, self._busy = others, Lock()

    def call(self, function: Callable[[], R]) -> R:
        """Return the function's result: from this process if it is free, or else from another."""
        if not self._busy.acquire(blocking=False):
            return self._others.submit(function).result()
        try:
            return function()
        finally:
            self._busy.release()


@contextmanager
def local_processes(count: int) -> Iterator[Processes | None]:
    """Yield `count` processes, this one included, or None if there would be no other."""
    if count < 2 or multiprocessing.current_process().daemon:
        yield None
        return
    from loky import ProcessPoolExecutor  # unlike Python's own, it does not rerun the main script

    others = ProcessPoolExecutor(
        count - 1,
        timeout=_IDLE_SECONDS,
        # Imports make a million lasting objects, which the collector would keep going through.
        initializer=gc.set_threshold,
        initargs=(100_000,),
        env={"OPENBLAS_NUM_THREADS": "1"},  # idle threads spin while the library loads
    )
    try:
        yield Processes(others)
    finally:
        others.shutdown(kill_workers=True)
