"""Open a job's source, and match it to a saved model."""

from dataclasses import replace

from prefect_kscout.tasks import reading
from prefect_kscout.tasks.job import InMemory, Job
from prefect_kscout.tasks.reading import TableOptions
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.output.storing.places import Place


def open_input(job: Job) -> reading.Source:
    """Return the source as a frozen list of files, without the job's own outputs."""
    if isinstance(job.source, InMemory):
        from prefect_kscout.tasks.reading.memory import open_frame

        return open_frame(job.source.table, job.source.name)
    if job.query:
        from prefect_kscout.tasks.reading.databases import open_query

        return open_query(*job.source, job.query, Place.at(*job.scratch))
    ours = [place.url for place in (job.out, job.history, job.stages, job.scratch) if place]
    return reading.open_source(*job.source, skip=ours, encoding=job.encoding)


def plan_prediction(
    saved: Run | GroupedRun, source: reading.Source, options: TableOptions
) -> reading.TablePlan:
    """Return the plan that reads the source's rows as the saved model needs them."""
    if isinstance(saved, GroupedRun):
        return reading.plan_for(source, saved.preprocessing, replace(options, by=saved.by))
    if saved.model.reduction:
        raise InputError(
            "This model was saved from a sparse matrix, so label rows with "
            "load_run(...).predict(matrix)."
        )
    if saved.preprocessing:
        return reading.plan_for(source, saved.preprocessing, options)
    # A model saved from an array knows its columns by position alone.
    found = reading.plan_table(source, options).reader
    if found.width != len(saved.columns):
        raise InputError(
            f"The model needs {len(saved.columns)} feature columns, but {source.url} has "
            f"{found.width}. Name any others with --id."
        )
    inputs = {column.name: column.width for column in found.features}
    as_given = Preprocessing(inputs, drops_zero_rows=saved.model.metric == "cosine")
    return reading.plan_for(source, as_given, options)
