"""Passing progress on to whoever was already watching."""

from contextlib import AbstractContextManager
from contextvars import copy_context

from prefect_kscout.validity.core.progress import SPANS, Watcher, report, watch


def also_watch(callback: Watcher) -> AbstractContextManager[None]:
    """Like `watch`, without displacing the present watcher."""
    outside = copy_context()

    def both(stage: str, fraction: float) -> None:
        start, end = SPANS[stage]  # `report` takes the share of the stage, not of the job
        outside.copy().run(report, stage, (fraction - start) / (end - start or 1.0))
        callback(stage, fraction)

    return watch(both)
