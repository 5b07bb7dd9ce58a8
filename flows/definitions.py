"""The three flows. Their parameters are flat, so that a trigger can set one and leave the rest."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from prefect_kscout.flows.base import discreet_flow
from prefect_kscout.tasks import pipelines
from prefect_kscout.tasks.orchestration import as_task, make_job
from prefect_kscout.tasks.publishing import publish_prediction, publish_run, publish_scores
from prefect_kscout.tasks.results import Choice, Prediction, Scores
from prefect_kscout.validity.output import KEEP

Url = str | Path
if TYPE_CHECKING:
    Data = Any  # also a table in memory
else:
    Data = Url  # all that a deployment's schema can offer
Names = list[str] | str | None


@discreet_flow
def select_clusters(
    source: Data,
    clusters: str | int | list[int] | None = None,
    algorithm: str = "auto",
    rule: str = "auto",
    indices: Names = None,
    n_neighbors: int = 10,
    linkage: str = "single",
    diameter: str = "complete",
    sigma: float | None = None,
    metric: str = "euclidean",
    exact: bool = False,
    random_state: int = 0,
    columns: Names = None,
    exclude: Names = None,
    id: Names = None,
    weight: str | None = None,
    filter: str | None = None,
    scale: str = "auto",
    pca: int | None = None,
    out: Url | None = None,
    cache: Url | None = None,
    resume: bool = True,
    scheduler: str | None = None,
    cluster: str | None = None,
    credentials: str | None = None,
    query: str | None = None,
    encoding: str = "utf-8",
    job: str | None = None,
    keep: int = KEEP,
    force: bool = False,
    by: str | None = None,
    min_share: float = 0.0,
    describe: Names = None,
) -> Choice:
    """Find how many clusters a table has.

    If the input looks broken beside the job's last good run, the run is saved without becoming
    the current one, and fails with `RunHeld`.

    Args:
        source: A file, a folder, a glob or a lake table, as a path or an fsspec URL; a database
            URL; or, in a call from Python, a DataFrame or an Arrow table.
        clusters: The counts to try, such as "2:20". By default 2 to 20, widened if need be.
        algorithm: auto (several compete), kmeans, spectral or dask-ml.
        rule: auto, which may answer 1, or the name of the index that decides.
        indices: The indices to compute.
        n_neighbors: NNI's neighbours per row.
        linkage: How Dunn measures between clusters.
        diameter: How Dunn measures within one.
        sigma: The width of spectral clustering's dense Gaussian kernel.
        metric: euclidean or cosine.
        exact: Forbid estimated indices.
        random_state: The seed.
        columns: The features. By default, the numeric columns.
        exclude: Columns to leave out.
        id: Columns to carry into the labels.
        weight: A column of row weights.
        filter: The rows to use, such as "year >= 2024".
        scale: auto, none, standard, or log, which tames skewed columns and then standardises.
        pca: Reduce to so many principal components first.
        out: The folder for result.json, the labels, the model and report.html.
        cache: Where finished stages are kept. By default ~/.cache/kscout.
        resume: Skip the stages that an earlier run on the same data finished.
        scheduler: The address of a running Dask scheduler. By default, local threads.
        cluster: The name of a DaskCluster block.
        credentials: The name of a StorageCredentials block.
        query: The SQL that gives the rows, if the source is a database.
        encoding: Of a text table.
        job: Names the artifacts, events and history. By default, the deployment or the source.
        keep: How many runs the history holds.
        force: Ignore the previous clusters, and publish a run that would be held.
        by: A column with a group for each value. Each group gets its own answer.
        min_share: The least share of the rows that a cluster may hold, such as 0.03.
        describe: Columns that profile and name the clusters without being features.
    """
    run, files = pipelines.select(make_job(**locals()), as_task)
    return publish_run(run, files)


@discreet_flow
def score_clusters(
    source: Data,
    labels: str,
    indices: Names = None,
    n_neighbors: int = 10,
    linkage: str = "single",
    diameter: str = "complete",
    metric: str = "euclidean",
    exact: bool = False,
    random_state: int = 0,
    columns: Names = None,
    exclude: Names = None,
    id: Names = None,
    weight: str | None = None,
    filter: str | None = None,
    scale: str = "none",
    pca: int | None = None,
    scheduler: str | None = None,
    cluster: str | None = None,
    credentials: str | None = None,
    query: str | None = None,
    encoding: str = "utf-8",
    job: str | None = None,
) -> Scores:
    """Compute every index for the clustering in the column `labels`.

    The columns keep their units unless `scale` says otherwise, so that scores can be compared
    from run to run. The other parameters are those of `select_clusters`.
    """
    scores, details = pipelines.score(make_job(**locals()), as_task)
    return publish_scores(scores, details)


@discreet_flow
def predict_clusters(
    run: Url,
    source: Data,
    out: Url,
    id: Names = None,
    filter: str | None = None,
    scheduler: str | None = None,
    cluster: str | None = None,
    credentials: str | None = None,
    query: str | None = None,
    encoding: str = "utf-8",
) -> Prediction:
    """Label the rows of `source` with the model in the folder `run`, and write them to `out`.

    The other parameters are those of `select_clusters`.
    """
    job = make_job(**locals())
    return publish_prediction(pipelines.predict(job, as_task))
