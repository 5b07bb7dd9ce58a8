"""What our flows do beyond Prefect's own: keep secrets off the server, and need no setting up."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from prefect_kscout.flows.server import some_server
from prefect_kscout.tasks.failures import safe_failures
from prefect_kscout.tasks.job import without_secrets
from prefect_kscout.tasks.publishing import live_progress

P = ParamSpec("P")
R = TypeVar("R")


class DiscreetFlow(Flow[P, R]):
    """Shows the server its URLs without their secrets, and runs on the whole ones."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with some_server():
            return super().__call__(*args, **kwargs)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return super().serialize_parameters(without_secrets(parameters))

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        shown = without_secrets(parameters)  # Prefect logs them all when one is invalid
        whole = {name: value for name, value in parameters.items() if shown[name] is not value}
        return super().validate_parameters(shown) | whole

    def with_options(self, **options: Any) -> Flow[P, R]:
        changed = super().with_options(**options)
        changed.__class__ = type(self)  # Prefect makes a plain Flow
        return changed


def discreet_flow(function: Callable[P, R]) -> Flow[P, R]:
    # JSON, so that a parent flow can open the result without unpickling anything.
    return DiscreetFlow(
        safe_failures()(live_progress()(function)), persist_result=True, result_serializer="json"
    )
