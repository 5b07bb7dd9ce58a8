"""The built-in indices, by name."""

from importlib import import_module

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index


def indices_of(settings: Settings) -> list[Index]:
    """The indices asked for. The one called `x` is `X` in `builtin/x`, imported on demand."""
    found = [
        getattr(import_module(f"{__package__}.builtin.{each}"), each.upper())
        if isinstance(each, str)
        else each
        for each in settings.indices
    ]
    for index in found:
        if not isinstance(index, Index):
            raise InputError(f"indices holds {index!r}, which is neither a name nor an Index.")
        if index.name in ("algorithm", "c", "status", "inertia", "auto"):
            raise InputError(f"An index cannot be called {index.name!r}: the scores use that name.")
    return found
