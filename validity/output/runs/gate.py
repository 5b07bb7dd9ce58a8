"""Whether a run's input looks broken beside that of the job's last good run."""

from collections.abc import Collection

from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run

_FEWEST_ROWS = 0.5  # as a share of the last good run's
# A column that should differ from its usual value in fewer rows may be constant by chance.
_FEWEST_VARIED = 10
# Shares of rows that differ from the median. From the one to the other, a filler has taken over.
_CONTINUOUS, _NEARLY_CONSTANT = 0.9, 0.1


def reasons_to_hold(
    good: Run | GroupedRun, run: Run | GroupedRun, unusable: Collection[str]
) -> list[str]:
    """Return a phrase for each sign of broken input. Other clusters are no such sign.

    `unusable` are the reasons for leaving a column out that speak of its values, not of a choice.
    """
    now = run.n_rows
    reasons = too_few_rows(good, now)
    faults: dict[str, list[str]] = {}
    left_out, constant = run.result.get("left_out", {}), _constant(run)
    used, varied, filled = _inputs(run), _varied(good, now), _filled(good, run)
    for name in _inputs(good):
        if name in used:
            fault = "constant" if name in constant else "nearly constant" if name in filled else ""
        elif name in left_out:
            fault = left_out[name] if left_out[name] in unusable else ""
        else:
            fault = "gone"
        if fault and ("constant" not in fault or name in varied):
            faults.setdefault(fault, []).append(name)
    return reasons + [f"used columns are now {k}: {listing(v)}" for k, v in faults.items()]


def too_few_rows(good: Run | GroupedRun, n_rows: int) -> list[str]:
    """Return the reason to hold a run of so many rows, if there is one."""
    if n_rows >= _FEWEST_ROWS * (before := good.n_rows):
        return []
    return [f"there are {n_rows:,} usable rows, under half of the {before:,} before"]


def _inputs(run: Run | GroupedRun) -> dict[str, slice]:
    """Each input column's place among the run's columns."""
    return (run.preprocessing or Preprocessing(dict.fromkeys(run.columns, 1))).places


def _constant(run: Run | GroupedRun) -> set[str]:
    if (spread := run.profile.spread) is None:
        return set()
    return {name for name, place in _inputs(run).items() if not spread[place].any()}


def _filled(good: Run | GroupedRun, run: Run | GroupedRun) -> set[str]:
    """The columns whose values nearly all differed, and are now nearly all one."""
    before, now, places = good.profile.varied, run.profile.varied, _inputs(run)
    if before is None or now is None:
        return set()
    continuous = (name for name, at in _inputs(good).items() if before[at].max() >= _CONTINUOUS)
    return {n for n in continuous if n in places and now[places[n]].max() <= _NEARLY_CONSTANT}


def _varied(good: Run | GroupedRun, n_rows: int) -> set[str]:
    """The columns that chance would not leave constant in so many rows."""
    if (shares := good.profile.varied) is None:
        return _inputs(good).keys() - _constant(good)
    return {n for n, at in _inputs(good).items() if shares[at].max() * n_rows >= _FEWEST_VARIED}
