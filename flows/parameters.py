"""The parameters of each flow and its command, as signatures. `options.py` describes each.

A type and a default stand once: the other flows pick theirs from `select_clusters`. Parameters
are flat, so that a trigger can set one and leave the rest. Add new ones last, since callers may
pass them by position.
"""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING

from prefect_kscout.validity.output import KEEP

Url = str | Path
if TYPE_CHECKING:
    Source = object  # also a table in memory
else:
    Source = Url  # all that a deployment's schema can offer
Names = list[str] | str | None


def select_clusters(
    source: Source,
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
    """Written out, so that editors and type checkers know the main flow's parameters."""


def _of_other_flows(labels: str, run: Url) -> None:
    """The parameters that `select_clusters` lacks."""


_DECLARED = {**signature(select_clusters).parameters, **signature(_of_other_flows).parameters}


def _taking(flow: str, names: str, **changed: Parameter) -> Callable[..., None]:
    """Return a function called `flow` whose signature has these parameters, in this order."""

    def declared(*args: object, **kwargs: object) -> None: ...

    taken = [changed.get(name, _DECLARED[name]) for name in names.split()]
    declared.__name__ = declared.__qualname__ = flow
    declared.__annotations__ = {each.name: each.annotation for each in taken}
    vars(declared)["__signature__"] = Signature(taken)
    return declared


_READING = "scheduler cluster credentials query encoding"

score_clusters = _taking(
    "score_clusters",
    "source labels indices n_neighbors linkage diameter metric exact random_state "
    f"columns exclude id weight filter scale pca {_READING} job",
    scale=_DECLARED["scale"].replace(default="none"),
)
predict_clusters = _taking(
    "predict_clusters",
    f"run source out id filter {_READING}",
    out=_DECLARED["out"].replace(annotation=Url, default=Parameter.empty),
)
