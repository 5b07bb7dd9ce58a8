"""Failures of storage clients and decoders, as errors that name the cause and show no secret."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect_kscout.tasks.reading.transient import http_status, is_transient
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to reach or decode `name` into an error that is safe to show."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise _explanation(error, name) from None


def _explanation(error: Exception, name: str) -> Exception:
    status = http_status(error)
    cause = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
    if is_transient(error):
        return ConnectionError(f"Could not reach {name} ({cause}).")
    # In a folder, it is one file or subfolder that fails.
    inner = redact(str(getattr(error, "filename", None) or "")).rstrip("/")
    if status in (401, 403):
        return InputError(f"Access to {name} was denied ({cause}). Check the credentials.")
    if isinstance(error, PermissionError):
        return InputError(f"Access to {inner or name} was denied. Check the credentials.")
    if status in (404, 410) or (isinstance(error, FileNotFoundError) and not status):
        return InputError(
            f"{name if name.startswith(inner) else inner} does not exist. Check the path."
        )
    return InputError(
        f"Could not read {name} ({cause}). Check that it is whole, that it is what its "
        "extension says, and that any credentials it needs are set.",
        private=redact(str(error)),  # a library's own message may quote cells
    )
