import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from prefect_kscout.validity import InputError
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.sample import distinct, draw_sample

X = np.random.default_rng(0).normal(size=(50, 3))
FRAME = pd.DataFrame(X, columns=list("abc"))


def everything(data):
    return data.take(np.arange(data.n_rows))


@pytest.mark.parametrize(
    "source",
    [
        X,
        np.asfortranarray(X),
        X.tolist(),
        FRAME,
        FRAME.astype("Float64"),
        pa.Table.from_pandas(FRAME),
        scipy.sparse.csr_array(X),
        da.from_array(X, chunks=((0, 1, 30, 0, 19, 0), (2, 1))),
        da.from_array(X, chunks=7)[da.ones(50, dtype=bool, chunks=7)],
        dd.from_pandas(FRAME, npartitions=4),
    ],
    ids=lambda source: type(source).__name__,
)
@pytest.mark.parametrize("block_rows", [None, 1, 8])
def test_every_input_gives_the_same_rows(source, block_rows):
    assert np.array_equal(everything(as_dataset(source, block_rows=block_rows)).X, X)


def test_the_shift_keeps_every_difference_to_the_last_bit():
    far = X + np.array([1e8, -1e8, 0])
    data = as_dataset(far)
    rows = everything(data).X
    assert np.abs(rows).max() < 10
    assert np.array_equal(rows[:, None] - rows, far[:, None] - far)


def test_rows_of_zero_weight_are_gone():
    weights = np.arange(50) % 3 * (np.arange(50) > 20)
    block = everything(as_dataset(X, weights, labels=np.arange(50) // 10, block_rows=6))
    assert np.array_equal(block.X, X[weights > 0])
    assert np.array_equal(block.weights, weights[weights > 0])
    assert np.array_equal(block.labels[0], (np.arange(50) // 10 - 2)[weights > 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, 0]}, "Reshape"),
        ({"X": X[:0]}, "no rows"),
        ({"X": np.where(np.arange(150).reshape(50, 3) == 64, np.nan, X)}, "row 21, column 1"),
        ({"X": X * 1e200}, "beyond"),
        ({"X": X * 1e-200}, "Scale them up"),
        ({"X": X.astype(complex)}, "real numbers"),
        ({"X": FRAME.assign(day=pd.Timestamp(0))}, "day"),
        ({"X": FRAME.assign(name="x")}, "name"),
        ({"X": X * (np.arange(50) != 4)[:, None], "metric": "cosine"}, "Row 4"),
        ({"X": X, "sample_weight": np.ones(49)}, "49 values"),
        ({"X": X, "sample_weight": -np.ones(50)}, "negative"),
        ({"X": X, "sample_weight": np.zeros(50)}, "zero"),
        ({"X": X, "labels": [None, *range(49)]}, "missing"),
        ({"X": scipy.sparse.csr_array((10**6, 10**5))}, "745.1 GiB.*TruncatedSVD"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        as_dataset(**arguments, block_rows=9)


@pytest.mark.parametrize("seed", range(5))
def test_distinct_rows_match_numpy(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, [200, 2, 2], size=(300, 3)).astype(float)
    expected, counts = np.unique(rows, axis=0, return_counts=True)
    found, weights = distinct(rows, np.ones(300))
    assert np.array_equal(found, expected)
    assert np.array_equal(weights, counts)


def test_a_sample_of_duplicates_keeps_the_rarest_row():
    rows = (np.arange(300_000) % 3.0)[:, None]
    rows[123_456] = 50
    sample = draw_sample(as_dataset(rows), seed=0)
    assert sample.X.ravel().tolist() == [0, 1, 2, 50]
    assert sample.weights.sum() == 300_000
