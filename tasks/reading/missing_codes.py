"""Values such as -999 that stand for "missing", recognised from the tallies of all the rows."""

from collections import Counter
from collections.abc import Mapping

from prefect_kscout.tasks.reading.tallies import FEW_VALUES, Tally

_RANGES_AWAY = 5  # from the other values, in multiples of their range
_TIMES_LARGER = 4  # than any of them, so that 999 is not far from 950 to 955


def find_codes(tallies: Mapping[str, Tally]) -> dict[str, tuple[float, ...]]:
    """Return the codes of each column that has any.

    A code must occur twice in the table. It is then a code in every column that it lies far
    outside of, also where it has not occurred yet, since new rows may bring it.
    """
    counts: Counter[float] = Counter()
    for tally in tallies.values():
        counts.update({value: n for value, n in tally.nines.items() if _is_code(value, tally)})
    repeated = sorted(value for value, n in counts.items() if n > 1)
    codes = {
        name: tuple(value for value in repeated if _is_code(value, tally))
        for name, tally in tallies.items()
    }
    return {name: values for name, values in codes.items() if values}


def _is_code(value: float, tally: Tally) -> bool:
    low, high = tally.low, tally.high
    if low >= high or 2 * tally.nines[value] >= tally.n_numbers:
        return False
    if value < 0 <= low:
        return True
    # A few uneven values, such as the prices 9, 29 and 999, have no range to be far from.
    n_others = sum(low <= other <= high for other in tally.values)
    if value > 0 and n_others <= FEW_VALUES and not (tally.whole and high - low < n_others):
        return False
    is_apart = max(low - value, value - high) >= _RANGES_AWAY * (high - low)
    return is_apart and abs(value) >= _TIMES_LARGER * max(abs(low), abs(high))
