"""What to tell the user about missing values, and about the rows that are left out."""

from prefect_kscout.tasks.reading.choice import listed
from prefect_kscout.tasks.reading.reader import Reader
from prefect_kscout.tasks.reading.scanning import Scan
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.text import listing

MAX_UNASSIGNED = 0.1  # the share of rows that may lack their weight, label or group


def missing_counts(reader: Reader, found: Scan) -> dict[str, int]:
    """For each feature column and the weight, the rows in which it is missing or holds a code."""
    return {
        column.name: (tally := found.tallies[column.name]).n_missing
        + sum(tally.nines[code] for code in reader.missing_codes.get(column.name, ()))
        for column in reader.numeric
    }


def check_rows(reader: Reader, found: Scan) -> None:
    """Stop if there is nothing to cluster or score, or too many rows lack a weight or a label."""
    lacking = {reader.labels.name: found.rows.n_unlabelled} if reader.labels else {}
    if reader.weight:
        lacking[reader.weight.name] = found.tallies[reader.weight.name].n_missing
    for name, n_rows in lacking.items():
        if n_rows > MAX_UNASSIGNED * found.rows.n_rows:
            raise InputError(
                f"{name!r} is missing in {n_rows:,} of {found.rows.n_rows:,} rows. That is over a "
                "tenth. Fill it in, or leave those rows out with --filter 'COLUMN is not null'."
            )
    if sum(found.rows.lengths):
        return
    if found.rows.n_noise:
        raise InputError("Every row has the label -1, which marks noise: nothing to score.")
    if found.rows.n_zero:
        raise InputError("Every row is all zeros, which has no direction. Use --metric euclidean.")
    raise InputError(
        f"No row has enough values. {_where(reader, found)} Leave those columns out with --exclude."
    )


def row_warnings(reader: Reader, found: Scan) -> list[Notice]:
    """Return a warning for each kind of row that is incomplete or left out."""
    n_dropped = found.rows.n_rows - sum(found.rows.lengths) - found.rows.n_zero - found.rows.n_noise
    lacks = "over half of their features" if reader.keeps_incomplete else "a feature"
    lacks += "".join(f" or {each.name!r}" for each in (reader.weight, reader.labels) if each)
    where = _where(reader, found)
    kinds = {
        "rows_dropped": (n_dropped, f"lack {lacks}. They were left out. {where}"),
        "missing_values": (
            found.rows.n_incomplete,
            "lack some features. Each is labelled from those that it has, and marked in the "
            f"labels' column `n_missing`. {where}",
        ),
        "noise_rows": (
            found.rows.n_noise,
            "have the label -1, which marks noise. They were left out.",
        ),
        "zero_rows": (
            found.rows.n_zero,
            "are all zeros and have no direction for the cosine metric. They were left out.",
        ),
    }
    warnings = [
        Notice(code, f"{n_rows:,} of {found.rows.n_rows:,} rows {text}")
        for code, (n_rows, text) in kinds.items()
        if n_rows
    ]
    if codes := _codes(reader, found):
        text = f"These values lie far outside their columns, and count as missing: {codes}."
        warnings.append(Notice("missing_codes", text))
    unseen = {name: found.tallies[name].n_unreadable for name in reader.unscaled.categories}
    if any(unseen.values()):
        text = f"Values that the model has not seen count as missing, in {_most(unseen)}."
        warnings.append(Notice("unseen_categories", text))
    return warnings


def _where(reader: Reader, found: Scan) -> str:
    counts = missing_counts(reader, found)
    if reader.labels:
        counts[reader.labels.name] = found.rows.n_unlabelled
    return f"Values are missing or infinite in {_most(counts)}."


def _most(counts: dict[str, int]) -> str:
    """Text such as "'age' (12), 'income' (3)"."""
    names = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__, reverse=True)
    return listing([f"{name!r} ({counts[name]:,})" for name in names])


def _codes(reader: Reader, found: Scan) -> str:
    """Text such as "-999 in 'age', 'income'"."""
    columns: dict[float, list[str]] = {}
    for name, codes in reader.missing_codes.items():
        for code in filter(found.tallies[name].nines.get, codes):
            columns.setdefault(code, []).append(name)
    return "; ".join(f"{code:.15g} in {listed(names)}" for code, names in sorted(columns.items()))
