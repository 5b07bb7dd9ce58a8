"""The three flows. Each is called with the parameters of its namesake in `parameters.py`."""

from prefect_kscout.flows import parameters
from prefect_kscout.flows.base import flow_taking
from prefect_kscout.tasks import pipelines
from prefect_kscout.tasks.events import announcing_refusal
from prefect_kscout.tasks.failures import RunHeld
from prefect_kscout.tasks.job import Job
from prefect_kscout.tasks.orchestration import as_task
from prefect_kscout.tasks.publishing import publish_prediction, publish_run, publish_scores
from prefect_kscout.tasks.results import Choice, Prediction, Scores

__all__ = [
    "Choice",
    "Prediction",
    "RunHeld",
    "Scores",
    "predict_clusters",
    "score_clusters",
    "select_clusters",
]


@flow_taking(parameters.select_clusters)
def select_clusters(job: Job) -> Choice:
    """Find how many clusters a table has. In a call from Python, it may be a table in memory.

    If the input looks broken beside the job's last good run, the run is saved without becoming
    the current one, and fails with `RunHeld`.
    """
    with announcing_refusal(job):
        run, files = pipelines.select(job, as_task)
    return publish_run(run, files)


@flow_taking(parameters.score_clusters)
def score_clusters(job: Job) -> Scores:
    """Compute every index for the clustering in the column `labels`.

    The columns keep their units unless `scale` says otherwise, so that scores can be compared
    from run to run.
    """
    scores, details = pipelines.score(job, as_task)
    return publish_scores(scores, details)


@flow_taking(parameters.predict_clusters)
def predict_clusters(job: Job) -> Prediction:
    """Label the rows of `source` with the model in the folder `run`, and write them to `out`."""
    return publish_prediction(pipelines.predict(job, as_task))
