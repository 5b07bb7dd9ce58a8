"""Keep a finished answer when the Prefect server dies before the run ends.

Prefect would retry each request for a minute and then raise. A deployed run or a subflow is left
to do so, since its answer is of use only through the server.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from prefect_kscout.tasks.results import Result
from prefect_kscout.validity.core.notices import Notice

PATIENCE_SECONDS = 5
WARNING = Notice(
    "publish_failed", "The Prefect server stopped answering, so it has no record of this result."
)


@dataclass
class KeptResult:
    """A flow's answer, held for its caller in case Prefect cannot hand it over."""

    result: Result | None = None
    server_lost: bool = False


_kept: ContextVar[KeptResult | None] = ContextVar("kept", default=None)


@contextmanager
def kept_result() -> Iterator[KeptResult]:
    """Yield where a flow that is called in the block leaves its result. A subflow does not."""
    kept = KeptResult()
    token = _kept.set(None if FlowRunContext.get() else kept)
    try:
        yield kept
    finally:
        _kept.reset(token)


def can_publish(result: Result) -> bool:
    """Keep `result` for the flow's caller, and return whether the server is there to be told."""
    kept, context = _kept.get(), FlowRunContext.get()
    if kept is None or context is None:
        return True
    kept.result = result
    if _server_answers():
        return True
    kept.server_lost = True
    result.warnings.append(WARNING)
    # Prefect has no switch to stop a run's requests. On a closed client they fail at once.
    client: Any = context.client
    client._client.close()
    return False


def _server_answers() -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with (
        temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client({"timeout": PATIENCE_SECONDS}, sync_client=True) as client,
    ):
        while client.api_healthcheck():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.5)
    return True
