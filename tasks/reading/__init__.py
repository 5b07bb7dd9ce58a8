"""From a source URL to a table of features: `open_source`, `plan_table`, `load_table`.

Names load on first use, so that importing the options or `redact` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.validity.core.urls import redact

if TYPE_CHECKING:
    from prefect_kscout.tasks.reading.files import Source
    from prefect_kscout.tasks.reading.loading import load_table
    from prefect_kscout.tasks.reading.plan import TablePlan, plan_for, plan_table
    from prefect_kscout.tasks.reading.source import open_source
    from prefect_kscout.tasks.reading.table import Table

_HOMES = {
    "Source": "files",
    "open_source": "source",
    "TablePlan": "plan",
    "plan_for": "plan",
    "plan_table": "plan",
    "load_table": "loading",
    "Table": "table",
}
__all__ = [
    "Source",
    "Table",
    "TableOptions",
    "TablePlan",
    "load_table",
    "open_source",
    "plan_for",
    "plan_table",
    "redact",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
