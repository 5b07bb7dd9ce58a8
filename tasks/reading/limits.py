"""The largest inputs that are read. Past these, a run would seem to hang or run out of memory."""

from prefect_kscout.validity.core.errors import InputError

MAX_COLUMNS = 100_000
MAX_ROW_BYTES = 2**24
MAX_EXPANSION = 500  # ordinary tables shrink 3 to 20 times, and nearly empty ones about 200
FREE_BYTES = 2**27  # so much may come out of a compressed file of any size


def check_columns(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}. If its rows and "
            "columns are swapped, transpose it. Otherwise save fewer columns."
        )


def check_row(n_bytes: int, name: str) -> None:
    if n_bytes > MAX_ROW_BYTES:
        raise InputError(
            f"{name} has a line, or a quote that never closes, of over {MAX_ROW_BYTES >> 20} MiB, "
            "which is the limit. Check its line ends and quotes, or save it as Parquet."
        )


def check_expansion(packed: int, unpacked: int, name: str) -> None:
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{name} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is a table, unpack it first."
        )
