"""Fit candidates on a sample and choose among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prefect_kscout.validity.candidates import Candidate
from prefect_kscout.validity.kmeans import fit_kmeans
from prefect_kscout.validity.sample import Sample
from prefect_kscout.validity.settings import Settings


@dataclass(frozen=True)
class Search:
    """The candidates of a sweep and the default rule's verdict on them."""

    counts: tuple[int, ...]
    candidates: list[Candidate]
    evidence: list[float]
    choice: int | None
    runner_up: int | None
    margin: float
    clarity: str
    explanation: str
    warnings: list[str]


def search(
    sample: Sample,
    settings: Settings,
    fit: Callable[[Sequence[int]], list[Candidate]] | None = None,
) -> Search:
    """Choose the count at which the fall in inertia slows most."""
    X, weights = sample.X, sample.weights
    counts = settings.clusters or tuple(range(2, max(2, min(20, len(X))) + 1))
    feasible = [c for c in counts if 2 <= c <= len(X)]
    guarded = sorted({g for c in feasible for g in (c - 1, c, c + 1) if 2 <= g <= len(X)})
    fits = fit_kmeans(X, weights, guarded, settings.random_state, settings.metric == "cosine")
    total = weights @ ((X - np.average(X, axis=0, weights=weights)) ** 2).sum(axis=1)
    inertia = {1: total} | {c: f.inertia + 1e-12 * total for c, f in fits.items()}

    def gain(c: int) -> float:
        return max(0, float(np.log(inertia[c - 1] / inertia.get(c, inertia[c - 1]))))

    if fit:
        candidates = fit(feasible)
    else:
        candidates = [Candidate("kmeans", c, fits[c].centers, np.arange(c)) for c in feasible]
    evidence = [
        float(np.log((gain(k.c) + 0.05 / k.c) / (gain(k.c + 1) + 0.05 / k.c))) for k in candidates
    ]
    order = np.argsort(evidence)[::-1]
    choice = int(order[0]) if candidates and evidence[order[0]] > 1 else None
    runner_up = candidates[order[1]].c if len(order) > 1 else None
    margin = evidence[order[0]] - evidence[order[1]] if len(order) > 1 else 0.0
    return Search(
        tuple(counts), candidates, evidence, choice, runner_up, margin,
        "clear" if margin > 1 else "weak", "Finer splits gain far less.", [],
    )  # fmt: skip


def clarity(X: NDArray[np.float64]) -> tuple[int, float]:
    """Return the count that the rule finds in a small array, and the strength of its evidence."""
    rows, repeats = np.unique(X, axis=0, return_counts=True)
    found = search(Sample(rows, repeats.astype(float), len(X), True), Settings())
    if found.choice is None:
        return 1, 0.0
    return found.candidates[found.choice].c, found.evidence[found.choice]
