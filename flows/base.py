"""What our flows do beyond Prefect's own: keep secrets and rows off the server, explain a wrong
argument, need no setting up, and outlive a server that dies."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from inspect import Signature, cleandoc, signature
from typing import Any, ParamSpec, TypeVar

from httpx import HTTPError
from prefect import Flow, State
from prefect.futures import PrefectFuture
from prefect.states import Completed, Failed
from prefect.utilities.annotations import BaseAnnotation

from prefect_kscout.flows.arguments import by_name, converted, without_data
from prefect_kscout.flows.options import BLOCKS, OPTIONS
from prefect_kscout.flows.server import has_server, some_server
from prefect_kscout.flows.telemetry import untracked
from prefect_kscout.tasks.failures import RunHeld, safe_failures
from prefect_kscout.tasks.job import Job, as_source, build_job, without_secrets
from prefect_kscout.tasks.orchestration import make_job
from prefect_kscout.tasks.outage import WARNING, kept_result
from prefect_kscout.tasks.publishing import live_progress
from prefect_kscout.tasks.results import Result
from prefect_kscout.validity.core.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_PREFECT_KEYWORDS = ("return_state", "wait_for")  # of a call, beside the flow's parameters
_RUN_LOGGERS = ("prefect.flow_runs", "prefect.task_runs")


def flow_taking(parameters: Callable[P, None]) -> Callable[[Callable[[Job], R]], Flow[P, R]]:
    """Make a function of a Job into a flow with the signature of `parameters`."""
    declared = signature(parameters)

    def decorate(steps: Callable[[Job], R]) -> Flow[P, R]:
        @wraps(parameters)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            _log_refusals_plainly()
            arguments = declared.bind(*args, **kwargs)
            arguments.apply_defaults()
            with safe_failures(), live_progress():
                return steps(make_job(**arguments.arguments))

        run.__module__ = steps.__module__  # where a deployment finds the flow
        # Prefect takes the descriptions in its forms from here.
        described = (f"    {name}: {OPTIONS[name].meaning}" for name in declared.parameters)
        run.__doc__ = "\n".join([cleandoc(steps.__doc__ or ""), "", "Args:", *described])
        # JSON, so that a parent flow can open the result without unpickling anything.
        return KscoutFlow(run, persist_result=True, result_serializer="json")

    return decorate


class KscoutFlow(Flow[P, R]):
    """The server sees its URLs without their secrets, and a table only as its kind."""

    @property
    def _signature(self) -> Signature:
        return signature(self.fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        how = {name: kwargs.pop(name) for name in _PREFECT_KEYWORDS if name in kwargs}
        try:
            arguments = by_name(self.fn.__name__, self._signature, args, kwargs)
            arguments["source"] = _wrapped(arguments["source"])
            if not (has_server() or how.get("return_state")):  # starting a server takes seconds
                checked = self._checked(arguments)
                build_job(**{name: checked[name] for name in checked if name not in BLOCKS})
            with untracked(), some_server():
                return self._run(arguments, how)
        except InputError as error:
            raise error.with_traceback(None) from None  # the frames would only bury its message

    def _run(self, arguments: dict[str, Any], how: dict[str, Any]) -> Any:
        """Call the flow. If the server dies once the answer is known, return that answer."""
        call: Callable[..., Any] = super().__call__
        with kept_result() as kept:
            try:
                return call(**arguments, **how)
            except Exception as error:
                if kept.result is None or not (kept.server_lost or isinstance(error, HTTPError)):
                    raise
        if WARNING not in kept.result.warnings:
            kept.result.warnings.append(WARNING)
        if how.get("return_state"):
            return _state_of(kept.result)
        kept.result.raise_if_held()
        return kept.result

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        shown = without_data(self._signature, without_secrets(parameters))
        return super().serialize_parameters(shown)

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        _log_refusals_plainly()
        return self._checked(by_name(self.fn.__name__, self._signature, (), parameters))

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        shown = without_secrets(arguments)
        whole = {name: value for name, value in arguments.items() if shown[name] is not value}
        return converted(self._signature, shown) | whole

    def with_options(self, **options: Any) -> Flow[P, R]:
        changed = super().with_options(**options)
        changed.__class__ = type(self)  # Prefect makes a plain Flow
        return changed


def _state_of(result: Result) -> State[object]:
    try:
        result.raise_if_held()
    except RunHeld as held:
        return Failed(message=str(held), data=held)
    return Completed(data=result)


def _wrapped(source: object) -> object:
    """A table, wrapped: Prefect would send its rows to the server, and hangs on Dask's."""
    value = source.unwrap() if isinstance(source, BaseAnnotation) else source
    if isinstance(value, PrefectFuture | State):  # of an upstream task
        value = value.result(raise_on_failure=False)
    return source if isinstance(value, str | os.PathLike | BaseException) else as_source(value)


def _log_refusals_plainly() -> None:
    for name in _RUN_LOGGERS:
        logging.getLogger(name).addFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Bad input and a held run are answers, not crashes. Other records stay as they are."""
    if record.exc_info and isinstance(error := record.exc_info[1], InputError | RunHeld):
        record.msg, record.args, record.exc_info = str(error), (), None
    return True
