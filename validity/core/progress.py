"""Progress reports, for whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float], None]

# The part of a whole job that each stage takes, from and to. A job has only some of the stages.
SPANS = {
    "starting Prefect": (0.0, 0.01),
    "checking the input": (0.01, 0.03),
    "reading": (0.03, 0.15),
    "clustering the groups": (0.15, 0.8),
    "sampling": (0.15, 0.2),
    "fitting candidates": (0.2, 0.35),
    "refining on every row": (0.35, 0.48),
    "labelling": (0.48, 0.5),
    "scoring": (0.5, 0.8),
    "predicting": (0.4, 1.0),
    "describing the clusters": (0.8, 0.88),
    "writing": (0.88, 1.0),
    "done": (1.0, 1.0),
}

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("kscout_watchers", default=())


@contextmanager
def watch(callback: Watcher) -> Iterator[None]:
    """Send `callback(stage, fraction)` the progress of the work done inside the block."""
    token = _watchers.set((*_watchers.get(), callback))
    try:
        yield
    finally:
        _watchers.reset(token)


def report(stage: str, done: float = 0.0) -> None:
    """Say that the share `done` of `stage` is over. Watchers get the share of the whole job."""
    start, end = SPANS[stage]
    for callback in _watchers.get():
        callback(stage, start + (end - start) * done)
