"""The one place that decides which failures are worth a retry."""

import errno
from collections.abc import Iterator

# Storage, database and cluster clients share no base class, but they do share words.
_WORDS = ("Connection", "Timeout", "CommClosed", "ServiceRequest", "ServiceResponse", "Payload")
_STATUSES = (408, 429, 500, 502, 503, 504)
# s3fs raises EREMOTEIO for a 500, or EIO where the platform has none.
_ERRNOS = (errno.EBUSY, errno.EIO, getattr(errno, "EREMOTEIO", errno.EIO))
# SQL's lost connection, serialisation failure and shutdown, and SQLite's locked file.
_SQL_STATES = ("08", "40001", "57P", "SQLITE_BUSY")


def is_transient(error: object) -> bool:
    """Whether `error`, or what caused it, is a lost connection, a timeout or a busy store."""
    return http_status(error) in _STATUSES or any(map(_is_temporary, _causes(error)))


def http_status(error: object) -> int | None:
    """The status behind `error`, as aiohttp, Azure or gcsfs gives it, if it has one."""
    names = ("status", "status_code", "code")
    values = (getattr(each, name, None) for each in _causes(error) for name in names)
    return next((int(value) for value in values if isinstance(value, int) and value >= 400), None)


def _causes(error: object) -> Iterator[BaseException]:
    seen = set()
    # fsspec reports every failed HTTP request as a missing file, caused by the real error.
    while isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _is_temporary(error: BaseException) -> bool:
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    state = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", "")
    return (
        any(word in names for word in _WORDS)
        or getattr(error, "errno", None) in _ERRNOS
        or state.startswith(_SQL_STATES)
    )
