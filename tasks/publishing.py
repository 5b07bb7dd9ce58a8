"""Artifacts and events. Only aggregates go to the server, and no failure here fails a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Thread
from typing import Any

from prefect import artifacts, get_run_logger
from prefect.events import emit_event
from prefect.runtime import deployment

from prefect_kscout.tasks.job import short_name
from prefect_kscout.tasks.orchestration import as_task, own_deployment
from prefect_kscout.tasks.outage import can_publish
from prefect_kscout.tasks.progress import also_watch
from prefect_kscout.tasks.results import RESULT_TYPE, Choice, Prediction, Result, Scores
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.runs import Run

CHOSEN_EVENT = "kscout.clusters.chosen"
CHANGED_EVENT = "kscout.clusters.changed"
PROGRESS_SECONDS = 1.0
PROGRESS_PATIENCE = 5.0  # for the last update, which a dead server would hold up for a minute


@as_task
def publish_run(run: Run, files: Mapping[str, str] | None = None) -> Choice:
    """Publish the summary, the scores and the events, and return the result."""
    previous = run.comparison["previous_n_clusters"] if run.comparison else None
    details = run.result | {"files": dict(files or {})}
    choice = Choice.model_validate(details | {"previous_n_clusters": previous})
    if not _begin(choice, details):
        return choice
    with _optional("summary", choice.warnings):
        _summary(choice.source, report.to_markdown(run), f"Clusters: {run.n_clusters}")
    choice.warnings += [each for each in run.warnings if each not in choice.warnings]  # of figures
    with _optional("table of scores", choice.warnings):
        _table(choice.source, report.score_rows(run), "Every index for every count")
    with _optional("event", choice.warnings):
        _emit(CHOSEN_EVENT, choice)
        if previous not in (None, run.n_clusters):
            _emit(CHANGED_EVENT, choice)
    get_run_logger().info("Chose c = %d. %s", run.n_clusters, choice.explanation)
    if choice.resumed:
        get_run_logger().info("Resumed from an earlier run: %s.", ", ".join(choice.resumed))
    _finish(choice)
    return choice


@as_task
def publish_scores(scores: dict[str, Score], details: dict[str, Any]) -> Scores:
    """Publish the indices of a clustering made elsewhere, and return them."""
    result = Scores(**details)
    if not _begin(result, details):
        return result
    with _optional("summary", result.warnings):
        markdown = report.scores_markdown(scores, details)
        _summary(result.source, markdown, "Cluster validity scores", "label-scores")
    _finish(result)
    return result


@as_task
def publish_prediction(details: dict[str, Any]) -> Prediction:
    """Publish where the labels are, and return that."""
    result = Prediction(**details)
    if _begin(result, details):
        get_run_logger().info("Labelled %d rows in %s.", result.n_rows, result.labels)
        _finish(result)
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
            artifact: Any = artifacts.create_progress_artifact(0.0, description="Starting")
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
        with also_watch(note):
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
        warning = f"publish_failed: The {what} could not be published ({type(error).__name__})."
        warnings.append(warning)
        get_run_logger().warning(warning)


def _name(source: str) -> str:
    """The same for every run of a job, so that Prefect shows its artifacts as one history."""
    return short_name(deployment.name if own_deployment() else source)


def _summary(source: str, markdown: str, description: str, kind: str = "summary") -> None:
    artifacts.create_markdown_artifact(markdown, f"kscout-{_name(source)}-{kind}", description)


def _table(source: str, rows: list[dict[str, Any]], description: str) -> None:
    artifacts.create_table_artifact(rows, f"kscout-{_name(source)}-scores", description)


def _emit(event: str, choice: Choice) -> None:
    name = _name(choice.source)
    resource = {"prefect.resource.id": f"kscout.job.{name}", "prefect.resource.name": name}
    shown = {"source", "n_clusters", "previous_n_clusters", "algorithm", "clarity", "files"}
    emit_event(event, resource, payload=choice.model_dump(include=shown))


def _begin(result: Result, details: dict[str, Any]) -> bool:
    """Complete the result, and return whether there is a server to publish it on."""
    result.details = details | {"warnings": result.warnings}  # one list, which may yet grow
    return can_publish(result)


def _finish(result: Result) -> None:
    with _optional("result", result.warnings):
        data = result.model_dump()
        artifacts.Artifact(type=RESULT_TYPE, data=data, description="The flow's result").create()
