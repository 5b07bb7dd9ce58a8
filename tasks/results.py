"""What the flows return: small, typed, and free of rows."""

from typing import Any, Self

from prefect import get_client
from prefect.client.schemas import FlowRun
from prefect.client.schemas.filters import ArtifactFilter
from pydantic import BaseModel, Field

from prefect_kscout.tasks.failures import RunHeld
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.record import HELD

RESULT_TYPE = "result"


class Result(BaseModel):
    job: str = ""
    source: str
    n_rows: int
    warnings: list[str]
    # All that `--json` prints. A centre there may be a row, so it stays in this process.
    details: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @property
    def notices(self) -> list[Notice]:
        """The warnings, which travel as strings, with their `code` and `text`."""
        return [Notice.parse(each) for each in self.warnings]

    @property
    def held_message(self) -> str:
        """Why the run was held, and the command that accepts it; "" if it was not."""
        return next((each.text for each in self.notices if each.code == HELD), "")

    def raise_if_held(self) -> None:
        if self.held_message:
            raise RunHeld(self.held_message, self)

    @classmethod
    def of_run(cls, flow_run: FlowRun) -> Self:
        """The result of a run made elsewhere, as by `run_deployment`. It needs only the API."""
        if not (flow_run.state and flow_run.state.is_completed()):
            raise RuntimeError(f"The run {flow_run.name} has not completed: {flow_run.state}")
        wanted = {"flow_run_id": {"any_": [flow_run.id]}, "type": {"any_": [RESULT_TYPE]}}
        with get_client(sync_client=True) as client:
            found = client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(wanted))
        if not found:
            raise RuntimeError(f"The run {flow_run.name} published no result; see its log.")
        return cls.model_validate_json(str(found[0].data))


class Choice(Result):
    """The result of `select_clusters`.

    With `by`, `n_clusters` is the sum over the groups and `clarity` the least. Each group's own
    result is in `details["groups"]`.
    """

    run_id: str = ""
    n_clusters: int
    algorithm: str
    rule: str
    clarity: str
    natural: bool | None = None  # whether the clusters are groups in the data, and not cuts
    levels: list[int] = []
    explanation: str
    by: str | None = None
    n_groups: int | None = None
    runner_up: int | None = None
    picks: dict[str, int | None] = {}
    estimated_picks: list[str] = []
    columns: list[str]
    cluster_ids: list[int] = []
    names: list[str] = []  # from column names alone; `details["names"]` has the full ones
    sizes: list[int] = []
    previous_n_clusters: int | None
    previous: str | None = None  # whether the previous clusters were "kept" or "replaced"
    held: list[str] = []  # why the run did not become the current one
    resumed: list[str]  # the stages that an earlier run had finished
    files: dict[str, str]  # result, labels, model and report, if there was an `out`


class Scores(Result):
    """The result of `score_clusters`. An index that overflows or is undefined is None."""

    columns: list[str]
    scores: dict[str, float | None]
    statuses: dict[str, str]  # exact, estimate, a bound, overflow or undefined


class Prediction(Result):
    """The result of `predict_clusters`."""

    n_dropped: int  # rows with missing features, whose cluster is null
    labels: str  # the Parquet file
    run_id: str = ""  # of the model
    cluster_ids: list[int] = []
    sizes: list[int] = []
    outlier_share: float | None = None  # None if the model does not know its clusters' spread
    share_moved: float = 0.0  # of the rows, to give the clusters their shares in training
    drifted: bool = False
