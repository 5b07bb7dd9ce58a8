"""When pairs are visited exactly, and when an exact request is refused."""

from typing import Any

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring

# In rows^2 x (features + 100), since a pair also costs a root and its share of the bookkeeping.
WORK_BUDGET = 1.2e10
MAX_SECONDS = 3600
MAX_VALUES = 2**27


def affordable_rows(n_columns: int) -> int:
    return int((WORK_BUDGET / (n_columns + 100)) ** 0.5)


def affordable(scoring: Scoring) -> bool:
    """Whether all pairs are visited even if an estimate is allowed."""
    data = scoring.data
    if scoring.sample_size is not None:
        return scoring.sample_size >= data.n_rows
    return data.n_rows <= affordable_rows(data.n_columns)


def check_exact(what: str, n_rows: int, n_columns: int, *, quadratic: bool) -> None:
    """Refuse work that may take over an hour, or whose rows may not fit in one task."""
    seconds = n_rows**2 / 2 * (0.5 + 0.04 * n_columns) * 1e-9
    costs = []
    if quadratic and seconds > MAX_SECONDS:
        costs.append(f"about {seconds / 3600:,.1f} CPU-hours (the limit is {MAX_SECONDS // 3600})")
    if n_rows * n_columns > MAX_VALUES:
        gib = n_rows * n_columns / 2**27
        costs.append(f"{gib:,.1f} GiB in one task (the limit is {MAX_VALUES // 2**27})")
    if costs:
        raise InputError(
            f"An exact {what} of {n_rows:,} rows and {n_columns:,} columns could need "
            f"{' and '.join(costs)}. For a labelled estimate, give a score function a sample_size, "
            "or select without exact and with another rule, such as auto."
        )


def all_rows(scoring: Scoring) -> Any:
    """A Delayed Block of every row."""
    if scoring.sample is not None and len(scoring.sample.X) == scoring.data.n_rows:
        return constant(scoring.sample)
    return delayed(_joined)(*scoring.data.blocks)


def _joined(*blocks: Block) -> Block:
    X, weights, _, labels = zip(*blocks, strict=True)
    return Block(
        np.vstack(X), None if weights[0] is None else np.hstack(weights), 0, np.hstack(labels)
    )
