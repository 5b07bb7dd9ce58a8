"""The stages of a run as plain functions. Prefect tasks wrap them; `--no-prefect` calls them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property

from prefect_kscout.tasks import reading
from prefect_kscout.tasks.cluster import reconnecting
from prefect_kscout.tasks.describing import add_descriptions
from prefect_kscout.tasks.job import InMemory, Job
from prefect_kscout.tasks.naming import short_name
from prefect_kscout.tasks.opening import open_input, plan_prediction
from prefect_kscout.tasks.past import Past, hold_if_broken, read_past
from prefect_kscout.tasks.resume import StageStore, stage_key
from prefect_kscout.validity import selection
from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.concluding import conclude
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import active_client, dask_owns_the_cores
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.fitting import Fitted, counts_that_shape_the_fit
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output import runs, storing
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.output.runs.drift import measure_drift
from prefect_kscout.validity.output.storing.labels import labels_file, staged_labels
from prefect_kscout.validity.record import FORMAT_VERSION, Context, PredictionRecord
from prefect_kscout.validity.result import Selection
from prefect_kscout.validity.scoreboard import Scoreboard

_INPUT_DIGITS = 32  # the first half of a resume key, which depends on the input alone
MOST_SKIPPED = 100  # files named in a result


# Neither class is a dataclass, since Prefect would search those, file by file, at every task.
class JobPlan:
    """A job whose input has passed the quick checks, with its list of files fixed."""

    def __init__(self, job: Job, table: reading.TablePlan, past: Past) -> None:
        self.job, self.table, self.past = job, table, past


class JobData:
    """A plan's table, and what the later stages share."""

    def __init__(self, plan: JobPlan, table: reading.Table, seconds: float) -> None:
        self.plan, self.job, self.table, self.seconds = plan, plan.job, table, seconds
        self.resumed: list[str] = []
        self.resume_key = ""  # under which its stages are kept
        self.store = self.job.stages and StageStore(*self.job.stages)
        self.client = active_client()

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Around a step's Dask work. If it fails, a retry reads the rows again."""
        try:
            with reconnecting(self.client), dask_owns_the_cores():
                yield
        except Exception:
            self.release()  # its blocks may have gone with the scheduler
            raise

    def release(self) -> None:
        """Let the workers free the data set's blocks."""
        vars(self).pop("dataset", None)

    @cached_property
    def dataset(self) -> Dataset:
        """Built on demand: a run that resumes both stages never needs it."""
        table, settings = self.table, self.job.settings
        return as_dataset(
            table.feature_rows, table.weights, settings.metric, seed=settings.random_state
        )

    @cached_property
    def previous_model(self) -> Model | None:
        """The last good run's model, if it competes and takes these features."""
        return self.plan.past.model_for(self.table.preprocessing)

    @cached_property
    def resume_keys(self) -> list[str]:
        """The resume keys to look under, in order. New stages are kept under the last."""
        facts = (
            replace(self.table.preprocessing, note="", warnings=()).to_dict(),
            asdict(replace(self.job.table, describe=())),
            # A request for other counts shares the stages, if they have what it needs.
            asdict(self.job.settings)
            | {"clusters": counts_that_shape_the_fit(self.job.settings, self.table.n_rows)},
        )
        key, previous = stage_key(self.plan.table.source.fingerprint, *facts), self.plan.past.good
        if not (previous and self.previous_model):
            return [key]
        # A rerun on the previous run's very input would only find that run's clusters again.
        theirs = previous.result.get("resume_key", "")
        own = key[:_INPUT_DIGITS] + stage_key(key, previous.id)[_INPUT_DIGITS:]
        return [theirs, own] if theirs[:_INPUT_DIGITS] == key[:_INPUT_DIGITS] else [own]

    def context(self) -> Context:
        """What result.json says about the input and the request."""
        source, job = self.plan.table.source, self.job
        in_files = not (job.query or isinstance(job.source, InMemory))
        how = {"query": job.query, "encoding": job.encoding}
        return {
            "job": job.name.shown,
            "job_key": job.name.key,
            "source": source.url,
            "snapshot": source.snapshot,
            "n_files": len(self.plan.table.files) if in_files else 0,
            "n_files_ruled_out": len(source.files) - len(self.plan.table.files),
            "n_files_skipped": len(source.skipped),
            "skipped_files": dict(list(source.skipped.items())[:MOST_SKIPPED]),
            "n_rows_read": sum(part.n_rows for part in self.table.parts),
            "n_rows": self.table.n_rows,
            "n_dropped": self.table.n_dropped,
            "n_incomplete": self.table.n_incomplete,
            "columns": list(self.table.preprocessing.columns),
            "scaling": self.table.preprocessing.scale,
            "scaling_note": "" if self.job.run else self.table.preprocessing.note,
            "left_out": dict(self.table.left_out),
            "warnings": list(self.table.warnings),
            "settings": asdict(self.job.settings) | asdict(self.job.table) | how,
            "resumed": self.resumed,
            "timings": {"read": self.seconds},
        }


def plan_job(job: Job) -> JobPlan:
    """List the source and refuse whatever its schemas, its first rows or the output rule out."""
    report("checking the input")
    if job.out:
        (storing.check_labels_output if job.run else storing.check_output)(*job.out)
    saved = storing.load_run(*job.run) if job.run else None
    source = open_input(job)
    if saved:
        return JobPlan(job, plan_prediction(saved, source, job.table), Past(saved))
    past = read_past(job)
    table = reading.plan_table(source, job.table)
    table = replace(table, previous=past.view, was_used=past.was_used, dispensable=past.dispensable)
    n_rows, n_columns = table.shape
    if n_rows is not None and not (job.table.filter or job.table.by):
        selection.check_request(n_rows, n_columns, job.settings)
    return JobPlan(job, table, past)


def read_table(plan: JobPlan) -> JobData:
    """Count the usable rows and settle the preprocessing. The rows stay with Dask."""
    report("reading")
    began = time.perf_counter()
    with dask_owns_the_cores(), reconnecting(active_client()):
        table = reading.load_table(plan.table)
    if not (plan.job.run or plan.job.table.by):
        selection.check_request(table.n_rows, table.feature_rows.n_columns, plan.job.settings)
    return JobData(plan, table, time.perf_counter() - began)


def fit_candidates(data: JobData) -> Fitted:
    """Fit a clustering for every count, unless an earlier run did."""
    settings, store = data.job.settings, data.store
    for key in data.resume_keys:
        data.resume_key = key
        kept = store and store.get_record(f"{key}.fit")
        if isinstance(kept, Fitted) and kept.serves(settings):
            data.resumed.append("fit")
            return kept
    with data.computing():
        fitted = selection.fit(data.dataset, settings, data.previous_model)
    if store:
        store.put_record(f"{data.resume_key}.fit", fitted)
    return fitted


def score_candidates(data: JobData, fitted: Fitted) -> Selection:
    """Compute every index, unless an earlier run did, and choose."""
    settings, store, entry = data.job.settings, data.store, f"{data.resume_key}.score"
    kept = store and store.get_record(entry)
    wanted = fitted.to_score(settings)
    # An estimate depends a little on the other candidates, which must not sway an index's choice.
    if (
        isinstance(kept, Scoreboard)
        and kept.has(wanted)
        and (settings.rule == "auto" or kept.scored.keys() == wanted.keys())
    ):
        data.resumed.append("score")
        chosen = conclude(fitted, kept, settings)
    else:
        with data.computing():
            chosen = selection.score(data.dataset, fitted, settings)
        if store:
            store.put_record(entry, chosen.scoreboard)
    is_rerun = data.resume_key != data.resume_keys[-1] and settings.rule == "auto"
    return replace(chosen, previous="kept") if is_rerun else chosen


def describe_clusters(data: JobData, chosen: Selection) -> Run:
    """Profile the clusters in the original units, and compare them with the job's last run."""
    report("describing the clusters")
    data.release()
    past = data.plan.past
    with data.computing():
        run = runs.build_run(
            chosen,
            data.table.original_rows,
            weights=data.table.weights,
            preprocessing=data.table.preprocessing,
            context={**data.context(), "resume_key": data.resume_key},
            previous=past.single,
            next_id=past.next_id,
        )
        add_descriptions(data.job, data.table, past, run)
    hold_if_broken(data.job, past, run)
    return run


def write_run(data: JobData, run: Run | GroupedRun) -> dict[str, str]:
    """Save the run, as the current one unless it is held, and return each file's address."""
    job = data.job
    data.plan.table.source.verify()
    if job.out:
        report("writing")
        with data.computing():
            parts = data.table.label_parts(run.assign_features)
            return storing.save_run(run, parts, *job.out, job.keep)
    if job.history:
        try:
            storing.save_run(run, None, *job.history, job.keep)
        except (OSError, InputError) as error:  # nobody asked for these files
            run.warn("history_failed", "The next run cannot compare itself with this one", error)
    return {}


def score_labels(data: JobData) -> dict[str, Score]:
    """Compute every index for the table's own labels."""
    table = data.table
    assert table.labels is not None
    with data.computing():
        scores = selection.score_labels(
            table.feature_rows, table.labels, data.job.settings, table.weights
        )
    data.plan.table.source.verify()
    return scores


def write_predictions(data: JobData) -> PredictionRecord:
    """Label every row with the saved run's model. Returns what `--json` prints."""
    saved, out = data.plan.past.previous, data.job.out
    assert saved and out
    report("predicting")
    parts, by = data.table.label_parts(saved.assign_features), data.table.group_column
    with data.computing(), staged_labels(parts, *out, saved, by) as labels:
        drift, warnings = measure_drift(saved, labels, by)
    return {
        "format_version": FORMAT_VERSION,
        **data.context(),
        **drift,
        "labels": str(labels_file(*out)),
        "run_id": saved.id,
        "job": saved.result.get("job") or short_name(saved.result.get("source", "")),
        "warnings": [*warnings, *data.table.warnings],
    }
