"""When a step is tried again, and what of a failure may be shown."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact

RETRY_DELAYS = [2.0, 10.0, 60.0]


class StepError(RuntimeError):
    """A failure that is not the input's fault and that a retry would not cure."""


class RunHeld(RuntimeError):
    """The run was saved, but its input looks broken, so it did not become the current one.

    `result` is its `Choice`, in the process that ran the flow.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def error_line(error: BaseException) -> str:
    """Return one line without secrets, for the user's own terminal."""
    if isinstance(error, InputError | StepError) or type(error) is ConnectionError:
        text = f"{error} {getattr(error, 'private', '')}".strip()
    else:
        text = f"{type(error).__name__}: {error}"
    return printable(redact(text))


def printable(text: str) -> str:
    """Return the text without control characters, which could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


@contextmanager
def safe_failures() -> Iterator[None]:
    """Let only an error that the Prefect server may see leave the block.

    Prefect logs a failure with all its causes, and a library's message may quote a URL's
    secrets or a row. The frames are kept: they show code, not values.
    """
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("prefect."):  # a timeout or a pause: Prefect's own
            raise
        raise _public(error).with_traceback(error.__traceback__) from None


def _public(error: Exception) -> Exception:
    if isinstance(error, RunHeld):
        return error
    if isinstance(error, InputError):
        return InputError(redact(str(error)), error.private)
    if isinstance(error, StepError) or type(error) is ConnectionError:
        return type(error)(redact(str(error)))
    if is_transient(error):
        return ConnectionError(error_line(error))
    if isinstance(error, OSError | MemoryError) or type(error).__name__ == "KilledWorker":
        return StepError(error_line(error))
    logging.getLogger("prefect_kscout").error(error_line(error))  # to this process's stderr only
    return StepError(
        f"{type(error).__name__}. Its message might quote data, so it is only in the output "
        "of the process that ran the flow."
    )
