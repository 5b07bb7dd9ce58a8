"""Progress reports, for whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]

_watcher: ContextVar[Watcher | None] = ContextVar("kscout_watcher", default=None)


@contextmanager
def watch(callback: Watcher) -> Iterator[None]:
    """Send `callback(stage, fraction)` the progress of the work done inside the block."""
    token = _watcher.set(callback)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(stage: str, fraction: float) -> None:
    """Say that `stage` has begun, with about `fraction` of the whole selection done."""
    if callback := _watcher.get():
        callback(stage, fraction)
