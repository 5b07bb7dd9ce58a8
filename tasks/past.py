"""What a job's earlier runs mean for a new one: its ids, its view, its model and the gate."""

import shlex
from dataclasses import asdict

import numpy as np

from prefect_kscout.tasks.job import Job
from prefect_kscout.tasks.reading.choice import REASONS, UNUSABLE
from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs import Run, history
from prefect_kscout.validity.output.runs.folder import open_previous
from prefect_kscout.validity.output.runs.gate import reasons_to_hold
from prefect_kscout.validity.output.runs.store import Place
from prefect_kscout.validity.result import strict_json

# A run with another value of one of these asks another question, so the old answer has no claim.
_QUESTION = ("clusters", "algorithm", "rule", "sigma", "metric", "weight", "scale", "pca")


# Not a dataclass, which Prefect would search at every task.
class Past:
    """`previous` is the job's last good run, or else the folder's current one. `next_id` is the
    least id that the job has never used, and None on its first run. If the previous run
    `competes`, its view and its model are candidates."""

    def __init__(
        self, previous: Run | None = None, next_id: int | None = None, competes: bool = False
    ) -> None:
        self.previous, self.next_id, self.competes = previous, next_id, competes

    @property
    def good(self) -> Run | None:
        """The previous run, if it is of the same job."""
        return None if self.next_id is None else self.previous

    @property
    def view(self) -> Preprocessing | None:
        return self.previous.preprocessing if self.previous and self.competes else None

    @property
    def dispensable(self) -> list[str]:
        """The columns whose being mostly missing is the gate's to judge, or was accepted by it."""
        if not (self.good and self.good.preprocessing):
            return []
        left_out = self.good.result["left_out"]
        accepted = [name for name, reason in left_out.items() if reason == REASONS["missing"]]
        return [*self.good.preprocessing.inputs, *accepted]

    def model_for(self, view: Preprocessing) -> Model | None:
        """The previous model, with its clusters counted from 0, if `view` gives its features."""
        if not (self.previous and self.view and self.view.has_features_of(view)):
            return None
        ids = self.previous.cluster_ids
        return self.previous.model.renumbered(np.searchsorted(ids, np.arange(max(ids) + 1)))


def read_past(job: Job) -> Past:
    if not job.history:
        return Past()
    folder = Place.at(*job.history)
    own = [run for run in history.kept_runs(folder) if job.name.owns(run.result)]
    last = history.last_good(own)
    if not (last and (good := open_previous(last.place))):
        return Past(open_previous(folder))
    # Held and rolled-back runs count, since their labels may have been read.
    next_id = max(
        run.result.get("next_cluster_id") or max(run.result["cluster_ids"]) + 1 for run in own
    )
    asked, before = strict_json(asdict(job.settings) | asdict(job.table)), good.result["settings"]
    is_same_question = all(asked[name] == before.get(name) for name in _QUESTION)
    return Past(good, next_id, is_same_question and not job.force)


def hold_if_broken(job: Job, past: Past, run: Run) -> None:
    """Mark the run as held, with the reasons and the remedy, if its input looks broken."""
    if job.force or not (past.good and job.history):
        return
    if reasons := reasons_to_hold(past.good, run, UNUSABLE):
        command = shlex.join(["kscout", "use", str(Place.at(*job.history)), run.id])
        run.result["held"] = reasons
        run.result["warnings"].insert(
            0,
            f"held: This run was saved but did not replace run {past.good.id}, since "
            f"{'; '.join(reasons)}. If the input is right, run again with --force, or accept "
            f"this run with: {command}",
        )
