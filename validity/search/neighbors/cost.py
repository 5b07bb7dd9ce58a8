"""What an exact search may cost, judged from the data's shape alone."""

from prefect_kscout.validity.core.errors import InputError

MAX_EDGES = 500_000_000
MAX_HOURS = 10


def query_seconds(n_rows: int, n_columns: int, k: int) -> float:
    """Nominal CPU time for one query among rows with no clusters, which is the slow case."""
    screened = min(n_rows, 2.0 ** min(n_columns, 64) * n_rows**0.4)
    return float(3e-11 * screened * (n_columns + 6) + 6e-8 * k * (1 + k / 50))


def check_graph(n_rows: int, n_columns: int, k: int, way_forward: str) -> None:
    """Refuse at once a whole neighbour graph that is past the limits."""
    edges, hours = n_rows * k, n_rows * query_seconds(n_rows, n_columns, k) / 3600
    if edges > MAX_EDGES or hours > MAX_HOURS:
        raise InputError(
            f"The exact {k} nearest neighbours of {n_rows:,} rows in {n_columns:,} columns are "
            f"{edges:,} edges ({16 * edges / 2**30:,.1f} GiB) and may take {hours:,.1f} CPU-hours; "
            f"the limits are {MAX_EDGES:,} edges and {MAX_HOURS} CPU-hours. {way_forward}"
        )
