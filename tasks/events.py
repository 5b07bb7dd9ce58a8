"""The events that an automation can act on. Their payloads hold aggregates only."""

from collections.abc import Mapping
from typing import Any

from prefect.events import emit_event

from prefect_kscout.tasks.results import Choice, Prediction, Result

CHOSEN = "kscout.clusters.chosen"
CHANGED = "kscout.clusters.changed"
HELD = "kscout.run.held"
DRIFTED = "kscout.prediction.drifted"

_OF_CHOICE = {
    *("run_id", "n_clusters", "previous_n_clusters", "previous", "algorithm", "clarity", "files"),
    *("cluster_ids", "sizes", "n_groups"),
}
_NO_COMPARISON: dict[str, Any] = {
    "changed": False,
    "previous_n_rows": None,
    "agreement": None,
    "max_drift": None,
    "new_clusters": [],
    "gone_clusters": [],
    **dict.fromkeys(("n_changed_groups", "n_new_groups", "n_gone_groups")),
}


def announce_choice(choice: Choice, comparison: Mapping[str, Any] | None) -> None:
    """Emit `held`, or else `chosen` and, if the clusters differ from the last run's, `changed`."""
    payload = choice.model_dump(include=_OF_CHOICE)
    payload |= {name: (comparison or {}).get(name, usual) for name, usual in _NO_COMPARISON.items()}
    if choice.held:
        _emit(HELD, choice, payload | {"held": choice.held, "message": choice.held_message})
        return
    _emit(CHOSEN, choice, payload)
    if payload["changed"]:
        _emit(CHANGED, choice, payload)


def announce_drift(prediction: Prediction) -> None:
    if prediction.drifted:
        _emit(DRIFTED, prediction, prediction.model_dump(exclude={"warnings", "drifted"}))


def _emit(event: str, result: Result, payload: dict[str, Any]) -> None:
    resource = {
        "prefect.resource.id": f"kscout.job.{result.job}",
        "prefect.resource.name": result.job,
    }
    codes = list(dict.fromkeys(each.code for each in result.notices))
    common = result.model_dump(include={"job", "source", "n_rows"}) | {"warning_codes": codes}
    emit_event(event, resource, payload=common | payload)
