"""The runs that an output folder keeps. Each is a whole run folder, the current one included."""

import json
from copy import copy
from typing import NamedTuple, TypeVar

from prefect_kscout.validity.output.storing.layout import HISTORY, RESULT, RUN_ID
from prefect_kscout.validity.output.storing.places import Place
from prefect_kscout.validity.record import HELD, HistoryRecord, SavedRecord, parsed

CURRENT, EARLIER = "current", "earlier"

R = TypeVar("R", bound=SavedRecord)


class KeptRun(NamedTuple):
    place: Place
    result: SavedRecord
    status: str

    @property
    def id(self) -> str:
        return self.result["run_id"]

    @property
    def has_summary(self) -> bool:
        return self.result.keys() >= {"n_clusters", "n_rows", "clarity", "comparison"}

    def summary(self) -> HistoryRecord:
        result, change = self.result, self.result["comparison"]
        return HistoryRecord(
            run_id=result["run_id"],
            created=result["created"],
            job=result.get("job"),
            n_clusters=result["n_clusters"],
            n_rows=result["n_rows"],
            clarity=result["clarity"],
            agreement=change["agreement"] if change else None,
            status=self.status,
            held=result.get("held", []),
        )


def read_result(folder: Place) -> SavedRecord | None:
    """Return a folder's result.json, or None if it is absent or does not say which run it is.

    No other key is checked: a run that this version cannot open must not count as litter.
    """
    try:
        result = parsed(json.loads((folder / RESULT).read()))
        is_whole = RUN_ID.fullmatch(result["run_id"]) and result["created"] and result["files"]
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return result if is_whole else None


def with_files(result: SavedRecord, files: dict[str, str]) -> SavedRecord:
    """Return a copy of the result that names these files."""
    changed = result.copy()
    changed["files"] = files
    return changed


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
        kept = runs.get(current["run_id"], KeptRun(folder, current, CURRENT))
        runs[kept.id] = KeptRun(kept.place, accepted(kept.result), CURRENT)
    return sorted(runs.values(), key=lambda run: (run.result["created"], run.id), reverse=True)


def good_runs(runs: list[KeptRun]) -> list[KeptRun]:
    """Return those that were not held: the current one first, and then the newest."""
    return sorted((run for run in runs if run.status != HELD), key=lambda r: r.status != CURRENT)


def accepted(result: R) -> R:
    """Return a copy of the result without the marks of having been held."""
    changed = copy(result)
    if result.get("held"):
        changed["held"] = []
        changed["warnings"] = [each for each in result["warnings"] if each.code != HELD]
    return changed


def surplus(runs: list[KeptRun], keep: int, saved: SavedRecord) -> list[KeptRun]:
    """Return the runs to delete once the result `saved` has joined them."""
    good = good_runs([run for run in runs if run.result.get("job_key") == saved.get("job_key")])
    spared = {saved["run_id"], *(run.id for run in good[:1])}
    return [run for run in runs[keep:] if run.status != CURRENT and run.id not in spared]
