"""Passing progress on to whoever was already watching."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import copy_context

from prefect_kscout.validity.core.progress import Watcher, report, watch


def also_watch(callback: Watcher) -> AbstractContextManager[None]:
    """Like `watch`, without displacing the present watcher."""
    forward = _present_watcher()

    def both(stage: str, fraction: float) -> None:
        forward(stage, fraction)
        callback(stage, fraction)

    return watch(both)


def _present_watcher() -> Callable[[str, float], None]:
    context = copy_context()
    return lambda stage, fraction: context.copy().run(report, stage, fraction)
