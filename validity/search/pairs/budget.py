"""When all pairs of rows are visited, and when an exact request is refused."""

import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring

# In rows^2 x (columns + 100), since a pair also costs a square root and adding it to the sums.
WORK_BUDGET = 1.2e10
# An index that is only reported beside a selection's answer gets this share of the budget.
_REPORTED_SHARE = 0.25
# More columns do not count: the rows in the budget are then so few that samples would cost as much.
_WIDEST = 1300
# Beyond this many columns, a search for the closest or farthest pair may have to visit them all.
PRUNABLE_COLUMNS = 16
_MAX_SECONDS = 3600
_MAX_VALUES = 2**27


def is_primary(scoring: Scoring, index: str) -> bool:
    """Whether the index decides, must be exact, or scores given labels: it gets more work."""
    return scoring.candidates is None or scoring.must_be_exact(index)


def within_budget(scoring: Scoring, index: str, times: float = 1.0) -> bool:
    """Whether visiting every pair of rows costs at most so many `times` the index's budget."""
    budget = times * WORK_BUDGET * (1 if is_primary(scoring, index) else _REPORTED_SHARE)
    return scoring.data.n_rows**2 * (min(scoring.data.n_columns, _WIDEST) + 100) <= budget


def may_estimate(scoring: Scoring, index: str) -> bool:
    """Whether the index is to be found from a sample: one was asked for, or pairs are too many."""
    if scoring.sample_size is not None:
        return scoring.sample_size < scoring.data.n_rows
    return not (scoring.exact or within_budget(scoring, index))


def excess_cost(n_rows: int, n_columns: int, *, quadratic: bool) -> str:
    """Say how exact work exceeds an hour of CPU or the memory of one task; empty if it does not."""
    seconds = n_rows**2 / 2 * (0.5 + 0.04 * n_columns) * 1e-9
    costs = []
    if quadratic and seconds > _MAX_SECONDS:
        hours = seconds / 3600
        costs.append(f"about {hours:,.1f} CPU-hours (the limit is {_MAX_SECONDS // 3600})")
    if n_rows * n_columns > _MAX_VALUES:
        gib = n_rows * n_columns / 2**27
        costs.append(f"{gib:,.1f} GiB in one task (the limit is {_MAX_VALUES // 2**27})")
    return " and ".join(costs)


def check_exact(what: str, n_rows: int, n_columns: int, *, quadratic: bool) -> None:
    """Raise InputError if exact work has an `excess_cost`."""
    if cost := excess_cost(n_rows, n_columns, quadratic=quadratic):
        raise InputError(
            f"An exact {what} of {n_rows:,} rows and {n_columns:,} columns could need {cost}. "
            "For a labelled estimate, give a score function a sample_size, "
            "or select without exact and with another rule, such as auto."
        )


def held_rows(scoring: Scoring) -> Block | None:
    """Return every row if the sample holds them all."""
    sample = scoring.sample
    return sample if sample is not None and len(sample.X) == scoring.data.n_rows else None


def all_rows(scoring: Scoring) -> Delayed:
    """Return a Delayed Block of every row."""
    held = held_rows(scoring)
    rows: Delayed = delayed(_joined)(*scoring.data.blocks) if held is None else constant(held)
    return rows


def _joined(*blocks: Block) -> Block:
    X, weights, _, labels = zip(*blocks, strict=True)
    return Block(
        np.vstack(X), None if weights[0] is None else np.hstack(weights), 0, np.hstack(labels)
    )
