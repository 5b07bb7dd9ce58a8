"""Run one thread's Dask graphs in that thread, so that a task can do a whole selection."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import dask
from dask import threaded
from dask.base import get_scheduler

from prefect_kscout.validity.core.execution import active_client, dask_owns_the_cores, in_task

_lock, _restore = threading.Lock(), ExitStack()
_threads: set[int] = set()  # that are inside `inline_graphs`


@contextmanager
def inline_graphs() -> Iterator[None]:
    """Dask's choice of scheduler belongs to the whole process, so other threads are passed on to
    the one that they would have had, and the last thread to leave restores it."""
    with dask_owns_the_cores():
        with _lock:
            if not _threads:
                usual = dask.config.get("scheduler", None)
                _restore.enter_context(dask.config.set(scheduler=partial(_get, usual)))
            _threads.add(threading.get_ident())
        token = in_task.set(True)
        try:
            yield
        finally:
            in_task.reset(token)
            with _lock:
                _threads.remove(threading.get_ident())
                if not _threads:
                    _restore.close()


def _get(usual: str | Callable[..., object] | None, *args: Any, **kwargs: Any) -> object:
    if threading.get_ident() in _threads:
        return dask.get(*args, **kwargs)
    if usual:
        return get_scheduler(scheduler=usual)(*args, **kwargs)
    return (active_client() or threaded).get(*args, **kwargs)
