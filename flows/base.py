"""What our flows do beyond Prefect's own: keep secrets off the server, and need no setting up."""

import os
from collections.abc import Callable
from inspect import signature
from typing import Any, ParamSpec, TypeVar

from httpx import HTTPError
from prefect import Flow, State
from prefect.futures import PrefectFuture
from prefect.states import Completed, Failed
from prefect.utilities.annotations import BaseAnnotation

from prefect_kscout.flows.server import some_server
from prefect_kscout.tasks.failures import RunHeld, safe_failures
from prefect_kscout.tasks.job import as_source, without_secrets
from prefect_kscout.tasks.outage import WARNING, kept_outcome
from prefect_kscout.tasks.publishing import live_progress
from prefect_kscout.tasks.results import Result

P = ParamSpec("P")
R = TypeVar("R")


class DiscreetFlow(Flow[P, R]):
    """Shows the server its URLs without their secrets and no table, and runs on the whole ones."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        position = list(signature(self.fn).parameters).index("source")
        if position < len(args):
            args = (*args[:position], _hidden(args[position]), *args[position + 1 :])
        elif "source" in kwargs:
            kwargs["source"] = _hidden(kwargs["source"])
        with some_server(), kept_outcome() as outcome:
            try:
                return super().__call__(*args, **kwargs)
            except Exception as error:
                if outcome.result is None or not (
                    outcome.server_lost or isinstance(error, HTTPError)
                ):
                    raise
        if WARNING not in outcome.result.warnings:
            outcome.result.warnings.append(WARNING)
        if kwargs.get("return_state"):
            return _state_of(outcome.result)
        outcome.result.raise_if_held()
        return outcome.result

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


def _state_of(result: Result) -> State[Any]:
    try:
        result.raise_if_held()
    except RunHeld as held:
        return Failed(message=str(held), data=held)
    return Completed(data=result)


def _hidden(source: Any) -> Any:
    """A table, wrapped: Prefect would send its rows to the server, and hangs on Dask's."""
    value = source.unwrap() if isinstance(source, BaseAnnotation) else source
    if isinstance(value, PrefectFuture | State):  # of an upstream task
        value = value.result(raise_on_failure=False)
    return source if isinstance(value, str | os.PathLike | BaseException) else as_source(value)


def discreet_flow(function: Callable[P, R]) -> Flow[P, R]:
    # JSON, so that a parent flow can open the result without unpickling anything.
    return DiscreetFlow(
        safe_failures()(live_progress()(function)), persist_result=True, result_serializer="json"
    )
