"""Which columns are features, decided on the tallies of all their rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.scanning import Scan
from prefect_kscout.tasks.reading.tallies import FEW_VALUES, MANY_VALUES, Tally
from prefect_kscout.validity.core.cells import is_number
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.text import listing

LONG_LIST = 16
_SAME_SCALE = 3  # so many few-valued columns with one range are ratings,
_ANY_SCALE = 6  # and so many with any small ranges
_TOP_RATING = 10
_COUNT_MATRIX = 32  # so many columns of counts are pixels, words or the like
REASONS = {
    "text": "text",
    "date": "dates or times",
    "identifier": "an identifier",
    "counter": "an identifier (a running counter)",
    "code": "a code",
    "flag": "a flag",
    "few": "a code with few values",
    "still": "few values, as in the previous run",
    "beside": "beside an embedding",
    "constant": "constant",
    "empty": "empty",
    "missing": "mostly missing",
    "absent": "not in every file",
    "partition": "a Hive partition",
    "ragged": "lists of varying length",
    "other": "nested or binary values",
}
# A few rows decide these, so they could come and go between samples of the same data.
FEW_VALUED = {REASONS[kind] for kind in ("constant", "flag", "few", "still")}
# The reasons that mean a fault in a column that used to be a feature.
UNUSABLE = {
    REASONS[kind]
    for kind in ("text", "date", "constant", "empty", "missing", "absent", "ragged", "other")
}


def choose(
    candidates: Sequence[Column],
    found: Scan,
    codes: Mapping[str, Sequence[float]],
    mostly_missing: Collection[str],
) -> dict[str, str]:
    """The candidates to leave out, each with its reason. `codes` stand for missing values.

    The `mostly_missing` ones are left out later, so no other column is left out because of them.
    """
    kinds = {}
    for column in candidates:
        tally = found.tallies[column.name]
        if holds_words(column, tally):
            kinds[column.name] = "ragged" if column.kind == "list" else "text"
            continue
        check_readable(column, tally)
        if not tally.n_numbers:
            kinds[column.name] = "empty"
        elif column.name in found.counters:
            kinds[column.name] = "counter"
    tallies = {
        each: found.tallies[each.name].without(codes.get(each.name, ()))
        for each in candidates
        if each.name not in kinds
    }
    by_values = _by_values(tallies)
    others = {each: tally for each, tally in tallies.items() if each.name not in mostly_missing}
    if len(others) < len(tallies) and any(len(tally.values) != 1 for tally in others.values()):
        by_values = {name: kind for name, kind in by_values.items() if name in mostly_missing}
        by_values |= _by_values(others)
    return {name: REASONS[kind] for name, kind in (kinds | by_values).items()}


def _by_values(tallies: Mapping[Column, Tally]) -> dict[str, str]:
    """The columns of numbers to leave out beside the others, each with its key in REASONS."""
    kinds = {}
    # If every column is constant they all stay: identical rows are one cluster.
    if any(len(tally.values) != 1 for tally in tallies.values()):
        kinds = {each.name: "constant" for each in tallies if len(tallies[each].values) == 1}
    continuous = any(_is_continuous(column, tally) for column, tally in tallies.items())
    # A flag splits every cluster in two also beside whole numbers, such as ages.
    varied = continuous or any(len(tally.values) > FEW_VALUES for tally in tallies.values())
    # One column in other units, such as a text's length, would outweigh a whole embedding.
    embedded = any(column.width >= LONG_LIST for column in tallies)
    singles = {
        column.name: tally
        for column, tally in tallies.items()
        if column.name not in kinds and column.kind != "list"
    }
    block = _ratings(singles) | _rare_counts(singles)
    for name, tally in singles.items():
        if (varied or block) and len(tally.values) == 2 and name not in block:
            kinds[name] = "flag"
        elif continuous and _is_code(tally) and name not in block:
            kinds[name] = "few"
        elif embedded:
            kinds[name] = "beside"
    return kinds


def holds_words(column: Column, tally: Tally, is_mixed: bool = False) -> bool:
    """Whether a column is text, and not numbers with bad cells. If `is_mixed`, any word does."""
    is_wordy = is_mixed or column.kind == "flag" or tally.n_unreadable >= tally.n_numbers
    return is_wordy and tally.example is not None and not is_number(tally.example[1])


def as_before(
    left_out: Mapping[str, str], found: Scan, was_used: Mapping[str, bool]
) -> dict[str, str]:
    """Return `left_out`, with each few-valued column in or out as it was in the previous run."""
    steady = {k: why for k, why in left_out.items() if not (was_used.get(k) and why in FEW_VALUED)}
    for name, used in was_used.items():
        if not used and name in found.tallies and len(found.tallies[name].values) <= FEW_VALUES:
            steady.setdefault(name, REASONS["still"])
    return steady


def check_readable(column: Column, tally: Tally, is_weight: bool = False) -> None:
    """Stop at a cell that is neither a number nor missing: to drop it would hide a fault."""
    if tally.example is None:
        return
    where, cell = tally.example
    remedy = "Correct it, empty the cell, or use --exclude on the column."
    if is_weight:
        remedy = "--weight needs a column of numbers."
    if column.kind == "list":
        fault = f"a list whose length is not {column.width}"
    elif is_number(cell):
        fault = "an ambiguous number"
        remedy = (
            "Its mark could be a decimal mark or a thousands separator. Save the table as "
            "comma-separated text with decimal points and no thousands separators."
        )
    else:
        fault = "a value that is not a number"
    more = f" and in {tally.n_unreadable - 1:,} more" if tally.n_unreadable > 1 else ""
    raise InputError(
        f"Column {column.name!r} has {fault} in {where}{more}. {remedy}",
        private=f"The value is {cell!r}.",
    )


def no_features(url: str, left_out: Mapping[str, str]) -> InputError:
    reasons = ", ".join(f"{name!r} ({reason})" for name, reason in list(left_out.items())[:12])
    return InputError(
        f"{url} has no numeric column to cluster on, and no text with few values. "
        f"Left out: {reasons or 'nothing'}. Add such columns, or name some in --columns."
    )


def listed(names: Collection[str]) -> str:
    return listing([repr(name) for name in names])


def _ratings(tallies: Mapping[str, Tally]) -> set[str]:
    """The columns that form a block of ratings or small counts. Flags are never among them."""
    ranges = {
        name: (min(tally.values), max(tally.values))
        for name, tally in tallies.items()
        if 2 < len(tally.values) < MANY_VALUES
        and _is_whole(tally)
        and max(map(abs, tally.values)) <= _TOP_RATING
    }
    if len(ranges) >= _ANY_SCALE:
        return set(ranges)
    scales = [scale for scale, n in Counter(ranges.values()).items() if n >= _SAME_SCALE]
    return {
        name
        for name, (low, high) in ranges.items()
        if any(bottom <= low and high <= top for bottom, top in scales)
    }


def _rare_counts(tallies: Mapping[str, Tally]) -> set[str]:
    """In a wide table of counts, the columns that are seldom above 0, such as an image's edge."""
    counts = {name: tally for name, tally in tallies.items() if tally.whole and tally.low == 0}
    rare = {name for name, tally in counts.items() if len(tally.values) <= FEW_VALUES}
    return rare if len(counts) - len(rare) >= _COUNT_MATRIX else set()


def _is_whole(tally: Tally) -> bool:
    return all(value.is_integer() for value in tally.values)


def _is_continuous(column: Column, tally: Tally) -> bool:
    """Small counts are not: a table of nothing else keeps them all."""
    if column.kind == "list" or len(tally.values) >= MANY_VALUES:
        return True
    return len(tally.values) > FEW_VALUES and not _is_whole(tally)


def _is_code(tally: Tally) -> bool:
    n_values = len(tally.values)
    return n_values <= FEW_VALUES and _is_whole(tally) and tally.n_numbers >= 4 * n_values
