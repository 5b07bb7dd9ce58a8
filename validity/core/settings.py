"""What a selection is asked to do, checked before any data is touched."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Protocol

from prefect_kscout.validity.core.errors import InputError


def _modules_in(folder: str) -> list[str]:
    """Return the modules in a folder of `validity`, without the slow import of any."""
    return [each.name for each in iter_modules([str(Path(__file__).parents[1] / folder)])]


SWEPT_ALGORITHMS = ("kmeans", "spectral", "auto")
ALGORITHMS = (
    *SWEPT_ALGORITHMS,
    *(name.replace("_", "-") for name in _modules_in("clustering/algorithms")),
)
LINKAGES = ("single", "complete", "average", "centroid", "average_centroid")
DIAMETERS = ("complete", "average", "centroid")
METRICS = ("euclidean", "cosine")
DEFAULT_INDICES = ("nni", "dunn", "silhouette", "calinski_harabasz", "davies_bouldin", "xie_beni")
INDICES = tuple(dict.fromkeys([*DEFAULT_INDICES, *_modules_in("indices/builtin")]))

MAX_CANDIDATES = 256
MAX_CLUSTERS = 2048
MAX_NEIGHBORS = 1024
# A share that falls short by no more than rounding is met.
SHARE_ROUNDING = 1 - 1e-12


class Estimator(Protocol):
    """A clusterer in scikit-learn's style."""

    def get_params(self) -> dict[str, object]: ...


@dataclass(frozen=True)
class Settings:
    """The arguments of `select` other than the data.

    `clusters` and `indices` take any iterable, or text such as "2:20" and "nni,dunn", and are
    stored as tuples. `indices` ends up holding NNI and the deciding index too.
    """

    clusters: Any = None
    algorithm: str | Estimator = "auto"
    rule: str = "auto"
    indices: Any = None
    n_neighbors: int = 10
    linkage: str = "single"
    diameter: str = "complete"
    sigma: float | None = None
    metric: str = "euclidean"
    exact: bool = False
    random_state: int = 0
    min_share: float = 0.0

    def __post_init__(self) -> None:
        if isinstance(self.algorithm, str):
            check_choice("algorithm", self.algorithm, ALGORITHMS)
        elif isinstance(self.algorithm, type):
            raise InputError(f"algorithm is a class: pass {self.algorithm.__name__}() instead.")
        elif not (hasattr(self.algorithm, "fit") and hasattr(self.algorithm, "get_params")):
            raise InputError(
                f"algorithm is {self.algorithm!r}: pass a scikit-learn-style estimator "
                f"or one of {', '.join(ALGORITHMS)}."
            )
        check_choice("linkage", self.linkage, LINKAGES)
        check_choice("diameter", self.diameter, DIAMETERS)
        check_choice("metric", self.metric, METRICS)
        if self.sigma is not None:
            if not (isinstance(self.sigma, Real) and 0 < self.sigma < math.inf):
                raise InputError(f"sigma is {self.sigma!r}: it must be a positive number.")
            if self.algorithm not in ("spectral", "auto"):
                raise InputError("sigma is for spectral clustering: set algorithm to spectral.")
        tidy: dict[str, Any] = {
            "clusters": None if self.clusters is None else parse_clusters(self.clusters),
            "indices": _indices(self.indices, self.rule),
            "n_neighbors": check_whole("n_neighbors", self.n_neighbors, 1, MAX_NEIGHBORS),
            "random_state": check_whole("The seed", self.random_state, 0, 2**32 - 1),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        _check_min_share(self.min_share, self.clusters)

    @property
    def algorithm_name(self) -> str:
        """The name of the algorithm that is sure to run."""
        if not isinstance(self.algorithm, str):
            return type(self.algorithm).__name__
        return "kmeans" if self.algorithm == "auto" else self.algorithm


def _check_min_share(share: float, clusters: tuple[int, ...] | None) -> None:
    if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= share < 1):
        raise InputError(f"min_share is {share!r}: give a share from 0 to 1, such as 0.03 for 3%.")
    if clusters and clusters[0] * share * SHARE_ROUNDING > 1:
        raise InputError(
            f"{clusters[0]} clusters cannot each hold {share:g} of the rows. "
            "Lower the range or the share."
        )


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}: choose from {', '.join(choices)}.")


def check_whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} is {value!r}: it must be a whole number from {low} to {high:,}.")
    return int(value)


def parse_clusters(clusters: str | int | Iterable[int]) -> tuple[int, ...]:
    """Return the sorted counts in an iterable, or in text such as "2:20", "5:50:5" or "3,5,8"."""
    counts: Any = _read_counts(clusters) if isinstance(clusters, str) else clusters
    if not isinstance(counts, Iterable):
        counts = [counts]
    # An endless or huge iterable must be refused without being walked.
    head = list(islice(counts, MAX_CANDIDATES + 1))
    if len(head) > MAX_CANDIDATES:
        asked = len(counts) if isinstance(counts, Collection) else len(head)
        raise InputError(
            f"At least {asked:,} candidate counts would cost some {(asked / 19) ** 2:,.0f} times "
            f"the default sweep; the limit is {MAX_CANDIDATES}. Search in steps, such as "
            "10:1000:10, then closely around the best count."
        )
    found = sorted({check_whole("A cluster count", c, 1, MAX_CLUSTERS) for c in head})
    if not found or found[-1] < 2:
        raise InputError(
            f"clusters is {clusters!r}, which holds no count of 2 or more: "
            "give a range from low to high, such as 2:20."
        )
    return tuple(found)


def _read_counts(text: str) -> Iterable[int]:
    if match := re.fullmatch(r"\s*(\d{1,18})\s*:\s*(\d{1,18})\s*(?::\s*([1-9]\d*)\s*)?", text):
        return range(int(match[1]), int(match[2]) + 1, int(match[3] or 1))
    if re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", text):
        return [int(count) for count in text.split(",")]
    raise InputError(f"clusters is {text!r}: write a range such as 2:20 or a list such as 3,5,8.")


def _indices(indices: Any, rule: str) -> tuple[Any, ...]:
    if isinstance(indices, str):
        indices = [name.strip() for name in indices.split(",") if name.strip()]
    elif not isinstance(indices, Iterable):
        indices = DEFAULT_INDICES if indices is None else [indices]
    by_name = {}
    for index in ("nni", *indices):
        if not hasattr(index, "name"):  # else it is defined outside the package
            check_choice("An index", index, INDICES)
        by_name[getattr(index, "name", index)] = index
    check_choice("rule", rule, dict.fromkeys(["auto", *INDICES, *by_name]))
    if rule != "auto":
        by_name.setdefault(rule, rule)
    return tuple(by_name.values())
