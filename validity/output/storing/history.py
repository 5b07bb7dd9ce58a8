"""The runs that an output folder keeps. Each is a whole run folder, the current one included."""

import json
from typing import Any, NamedTuple

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.output.record import HELD
from prefect_kscout.validity.output.storing.layout import HISTORY, RESULT, RUN_ID
from prefect_kscout.validity.output.storing.places import Place

CURRENT, EARLIER = "current", "earlier"


class KeptRun(NamedTuple):
    place: Place
    result: dict[str, Any]
    status: str

    @property
    def id(self) -> str:
        return str(self.result["run_id"])

    def summary(self) -> dict[str, Any]:
        """A row of `kscout history`."""
        shown = ("run_id", "created", "job", "n_clusters", "n_rows", "clarity")
        return {name: self.result.get(name) for name in shown} | {
            "agreement": (self.result.get("comparison") or {}).get("agreement"),
            "status": self.status,
            "held": self.result.get("held", []),
        }


def read_result(folder: Place) -> dict[str, Any] | None:
    """Return a folder's result.json, or None if it is absent or damaged."""
    try:
        result = json.loads((folder / RESULT).read())
        is_whole = RUN_ID.fullmatch(result["run_id"]) and result["created"] and result["files"]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except (LookupError, TypeError, ValueError):
        return None
    return dict(result) if is_whole else None


def kept_folders(folder: Place) -> list[Place]:
    """Return the folders in the history, those that are still being written included."""
    return [
        folder / HISTORY / name for name in filter(RUN_ID.fullmatch, (folder / HISTORY).names())
    ]


def kept_runs(folder: Place) -> list[KeptRun]:
    """Return the folder's runs, newest first."""
    runs = {}
    for place in kept_folders(folder):
        if (result := read_result(place)) and result["run_id"] == place.name:
            runs[place.name] = KeptRun(place, result, HELD if result.get("held") else EARLIER)
    if current := read_result(folder):  # of format version 1, it has no copy in the history
        copy = runs.get(current["run_id"], KeptRun(folder, current, CURRENT))
        runs[copy.id] = KeptRun(copy.place, accepted(copy.result), CURRENT)
    return sorted(runs.values(), key=lambda run: (run.result["created"], run.id), reverse=True)


def good_runs(runs: list[KeptRun]) -> list[KeptRun]:
    """Return those that were not held: the current one first, and then the newest."""
    return sorted((run for run in runs if run.status != HELD), key=lambda r: r.status != CURRENT)


def accepted(result: dict[str, Any]) -> dict[str, Any]:
    """Return the result without the marks of having been held."""
    if not result.get("held"):
        return result
    warnings = map(Notice.parse, result.get("warnings", ()))
    return result | {"held": [], "warnings": [each for each in warnings if each.code != HELD]}


def surplus(runs: list[KeptRun], keep: int, saved: dict[str, Any]) -> list[KeptRun]:
    """Return the runs to delete once the result `saved` has joined them."""
    good = good_runs([run for run in runs if run.result.get("job_key") == saved.get("job_key")])
    spared = {saved["run_id"], *(run.id for run in good[:1])}
    return [run for run in runs[keep:] if run.status != CURRENT and run.id not in spared]
