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

PATIENCE_SECONDS = 5
WARNING = (
    "publish_failed: The Prefect server stopped answering, so it has no record of this result."
)


@dataclass
class Outcome:
    result: Result | None = None
    server_lost: bool = False


_outcome: ContextVar[Outcome | None] = ContextVar("outcome", default=None)


@contextmanager
def kept_outcome() -> Iterator[Outcome]:
    """Yield where a flow that is called in the block leaves its result. A subflow does not."""
    outcome = Outcome()
    token = _outcome.set(None if FlowRunContext.get() else outcome)
    try:
        yield outcome
    finally:
        _outcome.reset(token)


def can_publish(result: Result) -> bool:
    """Keep `result` for the flow's caller, and return whether the server is there to be told."""
    outcome, context = _outcome.get(), FlowRunContext.get()
    if outcome is None or context is None:
        return True
    outcome.result = result
    if _server_answers():
        return True
    outcome.server_lost = True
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
