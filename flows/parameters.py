"""The parameters of each flow and its command, with their types and defaults, as signatures.

They are flat, so that a trigger can set one and leave the rest. `options.py` describes each.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from prefect_kscout.validity.output import KEEP

Url = str | Path
if TYPE_CHECKING:
    Data = Any  # also a table in memory
else:
    Data = Url  # all that a deployment's schema can offer
Names = list[str] | str | None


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
) -> None:
    """Also those of `kscout run`."""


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
) -> None:
    """Also those of `kscout score`."""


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
) -> None:
    """Also those of `kscout predict`."""
