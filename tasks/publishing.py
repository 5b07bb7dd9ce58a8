"""Artifacts and events. Only aggregates go to the server, and no failure here fails a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Thread
from typing import cast
from uuid import UUID

from prefect import artifacts, get_run_logger

from prefect_kscout.tasks import events
from prefect_kscout.tasks.naming import short_name
from prefect_kscout.tasks.orchestration import as_task
from prefect_kscout.tasks.outage import can_publish
from prefect_kscout.tasks.results import RESULT_TYPE, Choice, Prediction, Result, Scores
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.progress import watch
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.record import PredictionRecord, ScoresRecord

PROGRESS_SECONDS = 1.0
PROGRESS_PATIENCE = 5.0  # for the last update, which a dead server would hold up for a minute


@as_task
def publish_run(run: Run | GroupedRun, files: Mapping[str, str] | None = None) -> Choice:
    """Publish the summary, the scores and the events, and return the result.

    A held run then raises `RunHeld`.
    """
    previous = run.comparison["previous_n_clusters"] if run.comparison else None
    details = {**run.result, "files": dict(files or {})}
    name = run.result.get("job") or short_name(run.source or "")
    names = run.public_names if isinstance(run, Run) else []
    public = {"job": name, "previous_n_clusters": previous, "names": names}
    choice = Choice.model_validate(details | public)
    if _complete(choice, details):
        _publish_choice(run, choice)
    choice.raise_if_held()
    return choice


def _publish_choice(run: Run | GroupedRun, choice: Choice) -> None:
    held = "held-" if run.held else ""  # so that the job's latest artifacts stay the good run's
    with _optional("summary", choice.warnings):
        markdown = report.to_markdown(run)
        _summary(f"{choice.job}-{held}summary", markdown, f"Clusters: {run.n_clusters}")
    choice.warnings += [each for each in run.warnings if each not in choice.warnings]  # of figures
    if isinstance(run, Run):
        with _optional("table of scores", choice.warnings):
            key, rows = f"kscout-{choice.job}-{held}scores", report.candidate_rows(run.result)
            artifacts.create_table_artifact(
                rows, key, f"Every index for every count. Chosen: {run.n_clusters}"
            )
    with _optional("event", choice.warnings):
        events.announce_choice(choice, run.comparison)
    get_run_logger().info("Chose c = %d. %s", run.n_clusters, choice.explanation)
    if choice.resumed:
        get_run_logger().info("Resumed from an earlier run: %s.", ", ".join(choice.resumed))
    _publish_result(choice)


@as_task
def publish_scores(scores: dict[str, Score], details: ScoresRecord) -> Scores:
    """Publish the indices of a clustering made elsewhere, and return them."""
    result = Scores.model_validate(details)
    if not _complete(result, details):
        return result
    with _optional("summary", result.warnings):
        markdown = report.scores_markdown(scores, details)
        _summary(f"{result.job}-label-scores", markdown, "Cluster validity scores")
    _publish_result(result)
    return result


@as_task
def publish_prediction(details: PredictionRecord) -> Prediction:
    """Publish where the labels are and any drift, and return that."""
    result = Prediction.model_validate(details)
    if _complete(result, details):
        get_run_logger().info("Labelled %d rows in %s.", result.n_rows, result.labels)
        with _optional("event", result.warnings):
            events.announce_drift(result)
        _publish_result(result)
    return result


@contextmanager
def live_progress() -> Iterator[None]:
    """Mirror the block's progress in an artifact, from a thread, so that work never waits on it."""
    latest, done = ("starting", 0.0), Event()

    def note(stage: str, fraction: float) -> None:
        nonlocal latest
        latest = stage, max(fraction, latest[1])

    def mirror() -> None:
        with _optional("progress", []):
            shown, ended = latest, False
            artifact = cast(UUID, artifacts.create_progress_artifact(0.0, description="Starting"))
            while not ended:
                ended = done.wait(PROGRESS_SECONDS)
                if latest != shown:
                    shown = latest
                    artifacts.update_progress_artifact(
                        artifact, round(100 * shown[1]), shown[0].capitalize()
                    )

    thread = Thread(target=copy_context().run, args=(mirror,), daemon=True)
    thread.start()
    try:
        with watch(note):
            yield
        note("done", 1.0)
    finally:
        done.set()
        thread.join(PROGRESS_PATIENCE)


@contextmanager
def _optional(what: str, warnings: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its text might quote data
        warning = Notice(
            "publish_failed", f"The {what} could not be published ({type(error).__name__})."
        )
        warnings.append(warning)
        get_run_logger().warning(warning)


def _summary(name: str, markdown: str, description: str) -> None:
    artifacts.create_markdown_artifact(markdown, f"kscout-{name}", description)


def _complete(result: Result, details: Mapping[str, object]) -> bool:
    """Complete the result, and return whether there is a server to publish it on."""
    result.details = {**details, "warnings": result.warnings}  # one list, which may yet grow
    return can_publish(result)


def _publish_result(result: Result) -> None:
    with _optional("result", result.warnings):
        data = result.model_dump()
        artifacts.Artifact(type=RESULT_TYPE, data=data, description="The flow's result").create()
