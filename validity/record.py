"""The keys of result.json and of what `--json` prints. docs/outputs.md says what they mean.

Every value is strict JSON, with None for an infinity or NaN. A key that is not required may be
absent from an older folder, from a run that the library saved, or from one group's record.
"""

import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal, NotRequired, TypedDict, cast, final

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.rule.verdict import Clarity

FORMAT_VERSION = 2
GENERATOR = "kscout"
HELD = "held"  # the code of a held run's warning, and its status in the history

Numbers = list[float | None]
RowId = dict[str, object]  # a row's identifiers, by column
# One candidate: algorithm, c, status, inertia, auto, and each INDEX, INDEX_status and INDEX_se.
CandidateRecord = dict[str, str | float | None]
TraitKind = Literal["high", "low", "category", "words"]


class Context(TypedDict):
    """What every command says about its input and its request."""

    n_rows: int
    columns: list[str] | None
    warnings: list[Notice]
    timings: dict[str, float]  # seconds by stage
    created: NotRequired[str]
    job: NotRequired[str]
    job_key: NotRequired[str]
    source: NotRequired[str]
    snapshot: NotRequired[Mapping[str, object] | None]
    n_files: NotRequired[int]
    n_files_ruled_out: NotRequired[int]
    n_files_skipped: NotRequired[int]
    skipped_files: NotRequired[dict[str, str]]
    n_rows_read: NotRequired[int]
    n_dropped: NotRequired[int]
    n_incomplete: NotRequired[int]
    sample_rows: NotRequired[int]
    scaling: NotRequired[str]
    scaling_note: NotRequired[str]
    left_out: NotRequired[dict[str, str]]
    settings: NotRequired[dict[str, object]]
    resumed: NotRequired[list[str]]
    resume_key: NotRequired[str]


class Split(TypedDict):
    """How the clusters of one level share their rows with those of the next."""

    coarse: int
    fine: int
    rows: list[list[int]]  # (coarse, fine)
    estimated: bool  # from a sample


class SelectionRecord(Context):
    """The count and the evidence for it: `Selection.to_dict()`."""

    format_version: int
    n_clusters: int
    algorithm: str
    rule: str
    picks: dict[str, int | None]
    estimated_picks: list[str]
    explanation: str
    clarity: Clarity
    runner_up: int | None
    margin: float | None
    levels: NotRequired[list[int]]
    natural: NotRequired[bool]
    previous: NotRequired[Literal["kept", "replaced"] | None]
    splits: NotRequired[list[Split]]
    directions: dict[str, bool]
    sizes: list[int]
    centers: list[list[float]]
    scores: list[CandidateRecord]


class ProfileRecord(TypedDict):
    """A `Profile`."""

    means: list[Numbers]
    overall: Numbers
    spread: Numbers | None
    varied: NotRequired[Numbers | None]
    ranks: NotRequired[list[Numbers] | None]
    present: NotRequired[list[Numbers] | None]


class TraitRecord(TypedDict):
    """A `Trait`."""

    column: str
    kind: TraitKind
    strength: float
    mean: float
    unit: float
    values: list[str]
    label: NotRequired[str]


class MeansRecord(TypedDict):
    """A described column of numbers."""

    kind: Literal["number"]
    column: str
    means: Numbers
    overall: float | None
    spread: float | None
    gaps: Numbers
    present: Numbers


class SharesRecord(TypedDict):
    """A described column of categories."""

    kind: Literal["category"]
    column: str
    values: list[str]
    shares: list[Numbers]
    overall: Numbers
    present: NotRequired[Numbers]


class WordsRecord(TypedDict):
    """A described column of text."""

    kind: Literal["text"]
    column: str
    words: list[list[tuple[str, float, float]]]  # each of these triples is a list
    n_rows: int


DescribedRecord = MeansRecord | SharesRecord | WordsRecord


class TimelinePoint(TypedDict):
    """A job's clusters at one of its runs."""

    run_id: str
    created: str
    cluster_ids: list[int]
    sizes: list[int]


class ClusterShift(TypedDict):
    """A cluster that two runs have."""

    cluster: int
    drift: float  # how far its centroid moved, with each column in standard deviations
    previous_size: int
    column: str  # in which it moved most
    previous_mean: float  # of that column


class Change(TypedDict):
    """What any run's `comparison` says."""

    previous_run_id: str
    previous_created: str
    previous_n_rows: int
    previous_n_clusters: int
    changed: bool
    agreement: float | None


class ClustersChange(Change):
    """The `comparison` of a run without groups."""

    columns_added: list[str]
    columns_removed: list[str]
    previous_scaling: str
    matched_by: Literal["rows", "centroids"] | None
    max_drift: float | None
    clusters: list[ClusterShift]
    new_clusters: list[int]
    gone_clusters: list[int]


class GroupsChange(Change):
    """The `comparison` of a run with `by`."""

    n_changed_groups: int
    n_new_groups: int
    n_gone_groups: int


class _Saved(TypedDict):
    generator: str
    run_id: str
    held: NotRequired[list[str]]
    files: NotRequired[dict[str, str]]


@final
class RunRecord(SelectionRecord, _Saved):
    """A run without groups, or one group. Lists with an entry per cluster follow `cluster_ids`."""

    cluster_ids: list[int]
    profile: ProfileRecord
    comparison: ClustersChange | None
    categories: NotRequired[dict[str, list[str]]]
    next_cluster_id: NotRequired[int]
    timeline: NotRequired[list[TimelinePoint]]
    names: NotRequired[list[str]]
    name_traits: NotRequired[list[list[TraitRecord]]]
    typical_rows: NotRequired[list[list[RowId]]]
    described: NotRequired[list[DescribedRecord]]


@final
class SkippedRecord(TypedDict):
    """A group that could not be clustered."""

    n_clusters: None
    n_rows: int
    error: str


@final
class GroupedRecord(Context, _Saved):
    """A run with `by`. Only `groups` and `next_cluster_ids` name groups, which are cell values."""

    format_version: int
    by: str
    n_groups: int
    n_clusters: int
    algorithm: str
    rule: str
    clarity: Clarity
    explanation: str
    comparison: GroupsChange | None
    next_cluster_ids: dict[str, int]
    groups: dict[str, RunRecord | SkippedRecord]


SavedRecord = RunRecord | GroupedRecord


class IndexRecord(TypedDict):
    """One index of a clustering that was made elsewhere."""

    index: str
    value: float | None
    status: str
    standard_error: float | None
    log: float | None
    reason: str


class ScoresRecord(Context):
    """What `kscout score --json` prints."""

    format_version: int
    scores: dict[str, float | None]
    statuses: dict[str, str]
    indices: list[IndexRecord]
    n_noise: int


class DriftRecord(TypedDict):
    """How the rows that a model labelled differ from those it was trained on."""

    cluster_ids: list[int]
    sizes: list[int]
    outlier_share: float | None
    share_moved: float
    drifted: bool


class PredictionRecord(Context, DriftRecord):
    """What `kscout predict --json` prints."""

    format_version: int
    labels: str
    run_id: str


class HistoryRecord(TypedDict):
    """A row of `kscout history --json`."""

    run_id: str
    created: str
    job: str | None
    n_clusters: int
    n_rows: int
    clarity: Clarity
    agreement: float | None
    status: str
    held: list[str]


def new_id() -> str:
    """Return an id such as 20270104T030002Z-1f0c9a3e: the time in UTC, and a random ending."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def now() -> str:
    """Return the time for `created`, which orders the runs of one second."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def parsed(values: Mapping[str, object]) -> SavedRecord:
    """Return the record that JSON gave as these values, with its warnings as Notices again."""
    record = cast(SavedRecord, {**values})
    record["warnings"] = [Notice.parse(each) for each in record.get("warnings", ())]
    if "groups" in record:
        record["groups"] = {
            name: each if "error" in each else cast(RunRecord, parsed(each))
            for name, each in record["groups"].items()
        }
    return record


def json_text(value: object, indent: str = "") -> str:
    """Return indented JSON in which each innermost list or object takes one line.

    Python's own indenting is three times slower, and gives every number of a centre a line.
    """
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if {dict, list}.isdisjoint(map(type, items)):
        return json.dumps(value, allow_nan=False)
    inner = f"{indent}  "
    lines, brackets = [json_text(item, inner) for item in items], "[]"
    if isinstance(value, dict):
        lines = [f"{json.dumps(str(key))}: {line}" for key, line in zip(value, lines, strict=True)]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"
