"""What a job's earlier runs mean for a new one: its ids, its view, its model and the gate."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property

from prefect_kscout.tasks.job import Job
from prefect_kscout.tasks.reading.choice import FEW_VALUED, REASONS, UNUSABLE
from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.output.runs.gate import reasons_to_hold, too_few_rows
from prefect_kscout.validity.output.runs.group_names import GroupNames
from prefect_kscout.validity.output.storing import history
from prefect_kscout.validity.output.storing.folder import open_previous
from prefect_kscout.validity.output.storing.places import Place
from prefect_kscout.validity.record import HELD
from prefect_kscout.validity.result import strict_json

# A run with another value of one of these asks another question, so the old answer has no claim.
_QUESTION = (
    "clusters",
    "min_share",
    "algorithm",
    "rule",
    "sigma",
    "metric",
    "weight",
    "scale",
    "pca",
    "columns",
)


# Not a dataclass, which Prefect would search at every task.
class Past:
    """`previous` is the job's last good run, or else the folder's current one. `next_id` is the
    least id that the job has never used, and None on its first run. If the previous run
    `competes`, its view and its model are candidates."""

    def __init__(
        self,
        previous: Run | GroupedRun | None = None,
        next_id: int | None = None,
        competes: bool = False,
        group_next_ids: Mapping[str, int] | None = None,
    ) -> None:
        self.previous, self.next_id, self.competes = previous, next_id, competes
        self.group_next_ids = group_next_ids or {}

    @property
    def single(self) -> Run | None:
        """The previous run, if it has no groups."""
        return self.previous if isinstance(self.previous, Run) else None

    @property
    def grouped(self) -> GroupedRun | None:
        """The job's last good run, if it has groups."""
        return self.good if isinstance(self.good, GroupedRun) else None

    def of_group(self, name: str) -> "Past":
        previous = self.grouped and self.grouped.groups.get(self.grouped.group_names.find(name))
        return Past(previous, self.group_next_ids.get(self._ever_seen.find(name)), self.competes)

    @cached_property
    def _ever_seen(self) -> GroupNames:
        return GroupNames(self.group_next_ids)

    @property
    def good(self) -> Run | GroupedRun | None:
        """The previous run, if it is of the same job."""
        return None if self.next_id is None else self.previous

    @property
    def view(self) -> Preprocessing | None:
        return self.single.preprocessing if self.single and self.competes else None

    @property
    def dispensable(self) -> list[str]:
        """The columns whose being mostly missing is the gate's to judge, or was accepted by it."""
        if not (self.good and self.good.preprocessing):
            return []
        left_out = self.good.result["left_out"]
        accepted = [name for name, reason in left_out.items() if reason == REASONS["missing"]]
        return [*self.good.preprocessing.inputs, *accepted]

    @property
    def was_used(self) -> dict[str, bool]:
        """True for the previous features, and False for the columns that had too few values."""
        if not (self.competes and self.good and self.good.preprocessing):
            return {}
        unused = (name for name, why in self.good.result["left_out"].items() if why in FEW_VALUED)
        return dict.fromkeys(unused, False) | dict.fromkeys(self.good.preprocessing.inputs, True)

    def model_for(self, view: Preprocessing) -> Model | None:
        """The previous model, with its clusters counted from 0, if `view` gives its features."""
        if not (self.single and self.view and self.view.has_features_of(view)):
            return None
        return self.single.model_from_zero


def read_past(job: Job) -> Past:
    """Return the past of the job, from the runs that its history keeps."""
    if not job.history:
        return Past()
    folder = Place.at(*job.history)
    own = [run for run in history.kept_runs(folder) if job.name.owns(run.result)]
    # A damaged run must not open the gate, so the next best stands in for it.
    places = [folder for run in own if run.status == history.CURRENT]
    places += [run.place for run in history.good_runs(own) if run.place != folder]
    opened = filter(None, map(open_previous, places))
    if not (good := next((run for run in opened if job.name.owns(run.result)), None)):
        return Past(None if places else open_previous(folder))
    # Held and rolled-back runs count, since their labels may have been read.
    next_id, group_next_ids = 0, dict[str, int]()
    for result in (run.result for run in own):
        if "groups" in result:
            for name, unused in result.get("next_cluster_ids", {}).items():
                group_next_ids[name] = max(unused, group_next_ids.get(name, 0))
        else:
            highest = max(result.get("cluster_ids", [-1]))
            next_id = max(next_id, result.get("next_cluster_id", highest + 1))
    competes = _is_same_question(job, good.result["settings"]) and not job.force
    return Past(good, next_id, competes, group_next_ids)


def good_run_behind_gate(job: Job) -> Run | GroupedRun | None:
    """Return the job's last good run; None if it has none, or is forced, or they cannot be read."""
    try:
        return None if job.force else read_past(job).good
    except (InputError, OSError):
        return None


def _is_same_question(job: Job, saved: Mapping[str, object]) -> bool:
    asked = strict_json(asdict(job.settings) | asdict(job.table))
    before = {**asdict(Settings()), **saved}  # an option that did not exist was at its default
    return all(asked[name] == before.get(name) for name in _QUESTION)


def hold_if_broken(job: Job, past: Past, run: Run | GroupedRun) -> None:
    """Mark the run as held, with the reasons and the remedy, if its input looks broken."""
    if job.force or not (past.good and job.history):
        return
    if reasons := reasons_to_hold(past.good, run, UNUSABLE):
        command = shlex.join(["kscout", "use", str(Place.at(*job.history)), run.id])
        text = (
            f"This run was saved but did not replace run {past.good.id}, since "
            f"{'; '.join(reasons)}. If the input is right, run again with --force, or accept "
            f"this run with: {command}"
        )
        run.result["held"] = reasons
        run.result["warnings"].insert(0, Notice(HELD, text))


def hold_broken_groups(past: Past, run: GroupedRun) -> dict[str, Run]:
    """Return the last good run of each group whose input looks broken, marked as held."""
    before = past.grouped if past.competes else None
    if not (before and before.preprocessing.has_features_of(run.preprocessing)):
        return {}
    held = {}
    for name, result in run.result["groups"].items():
        if not (good := past.of_group(name).single):
            continue
        new = run.groups.get(name)
        reasons = reasons_to_hold(good, new, ()) if new else too_few_rows(good, result["n_rows"])
        if reasons:
            text = f"This is the group's result of an earlier run, since {'; '.join(reasons)}."
            kept = history.accepted(good.result)
            kept["warnings"] = [Notice(HELD, text), *kept["warnings"]]
            kept.update({"held": reasons, "comparison": None, "previous": "kept"})
            held[name] = replace(good, result=kept)
    return held
