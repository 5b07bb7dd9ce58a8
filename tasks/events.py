"""The events that an automation can act on. Their payloads hold aggregates only."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prefect.events import emit_event

from prefect_kscout.tasks.job import Job
from prefect_kscout.tasks.past import good_run_behind_gate
from prefect_kscout.tasks.results import Choice, Prediction, Result
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.record import Change

CHOSEN = "kscout.clusters.chosen"
CHANGED = "kscout.clusters.changed"
HELD = "kscout.run.held"
DRIFTED = "kscout.prediction.drifted"

_OF_CHOICE = {
    "run_id",
    "n_clusters",
    "previous_n_clusters",
    "previous",
    "algorithm",
    "clarity",
    "files",
    "cluster_ids",
    "sizes",
    "n_groups",
}
_NO_COMPARISON: dict[str, object] = {
    "changed": False,
    "previous_n_rows": None,
    "agreement": None,
    "max_drift": None,
    "new_clusters": [],
    "gone_clusters": [],
    **dict.fromkeys(("n_changed_groups", "n_new_groups", "n_gone_groups")),
}


def announce_choice(choice: Choice, comparison: Change | None) -> None:
    """Emit `held`, or else `chosen` and, if the clusters differ from the last run's, `changed`."""
    payload = choice.model_dump(include=_OF_CHOICE)
    payload |= _NO_COMPARISON
    payload |= {name: value for name, value in (comparison or {}).items() if name in _NO_COMPARISON}
    if choice.held:
        _emit(HELD, choice, payload | {"held": choice.held, "message": choice.held_message})
        return
    _emit(CHOSEN, choice, payload)
    if payload["changed"]:
        _emit(CHANGED, choice, payload)


@contextmanager
def announcing_refusal(job: Job) -> Iterator[None]:
    """Emit `held` if the block refuses the input of a job that has a good run."""
    try:
        yield
    except InputError as error:
        with suppress(Exception):  # the refusal is the error to raise
            if good := good_run_behind_gate(job):
                _announce_refusal(job, good, redact(str(error)))
        raise


def _announce_refusal(job: Job, good: Run | GroupedRun, reason: str) -> None:
    payload: dict[str, object] = {
        **dict.fromkeys([*_OF_CHOICE, "n_rows"]),
        **_NO_COMPARISON,
        "cluster_ids": [],
        "sizes": [],
        "files": {},
        "job": job.name.shown,
        "source": repr(job.source),  # without secrets
        "warning_codes": ["held"],
        "previous_n_clusters": good.n_clusters,
        "previous_n_rows": good.n_rows,
        "held": [reason],
        "message": f"Nothing was saved, and run {good.id} stays the job's last good one. {reason}",
    }
    emit_event(HELD, _resource(job.name.shown), payload=payload)


def announce_drift(prediction: Prediction) -> None:
    if prediction.drifted:
        _emit(DRIFTED, prediction, prediction.model_dump(exclude={"warnings", "drifted"}))


def _emit(event: str, result: Result, payload: dict[str, object]) -> None:
    codes = list(dict.fromkeys(each.code for each in result.notices))
    common = result.model_dump(include={"job", "source", "n_rows"}) | {"warning_codes": codes}
    emit_event(event, _resource(result.job), payload=common | payload)


def _resource(job: str) -> dict[str, str]:
    return {"prefect.resource.id": f"kscout.job.{job}", "prefect.resource.name": job}
