from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.clusters import boxed_blobs
from support.neighbors import KINDS, brute_knn, brute_query

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.search.neighbors import knn, nearest_neighbors, query
from prefect_kscout.validity.search.neighbors.dense import beats_a_tree, dense_knn
from prefect_kscout.validity.search.neighbors.graph import build_graph, collect
from prefect_kscout.validity.search.neighbors.partition import gather, partition
from prefect_kscout.validity.search.neighbors.tree import build_tree


def assert_same(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0], rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [2, 9, 40])
def test_one_tree_and_many_regions_match_brute_force(kind, d):
    rng = np.random.default_rng([d, len(kind)])
    X, k = KINDS[kind](rng, rng.integers(530, 650), d), int(rng.integers(1, 25))
    expected = brute_knn(X, k)
    assert_same(knn(X, k), expected)
    assert_same(collect(as_dataset(X, block_rows=170), k, region_rows=250), expected)
    assert_same(query(X[100:], X[:150], k), brute_query(X[100:], X[:150], k))


@pytest.mark.parametrize("kind", KINDS)
def test_all_pairs_of_wide_rows_match_brute_force(kind):
    rng = np.random.default_rng(len(kind))
    X, k = KINDS[kind](rng, rng.integers(256, 500), 50), int(rng.integers(1, 33))
    assert beats_a_tree(*X.shape, k)
    assert_same(knn(X, k, parallel=True), brute_knn(X, k))


def test_the_float32_shortlists_settle_ordinary_rows_over_many_strips():
    X, _ = boxed_blobs(1700, 48)
    distances, ids, unsettled = dense_knn(X, 10, parallel=True)
    assert not len(unsettled)
    assert_same((distances, ids), [each[:, 1:] for each in query(X, X, 11)])


def test_wide_rows_whose_squared_distances_all_underflow():
    X = np.random.default_rng(0).random((300, 50)) * 2e-162
    assert_same(knn(X, 5), brute_knn(X, 5))


def test_a_pool_of_processes_in_dasks_settings_loses_no_result():
    X, _ = boxed_blobs(400, 50)
    with ProcessPoolExecutor(1) as pool, dask.config.set(pool=pool):
        assert_same(nearest_neighbors(X, 3), brute_knn(X, 3))


@pytest.mark.parametrize("kind", ["grid", "duplicates", "blobs"])
def test_regions_smaller_than_k_after_a_shuffle_in_stages(kind):
    X = KINDS[kind](np.random.default_rng(0), 150, 2)
    assert_same(collect(as_dataset(X, block_rows=11), 12, region_rows=12), brute_knn(X, 12))


def test_every_other_row_can_be_a_neighbour():
    X, _ = boxed_blobs(300, 1)
    assert_same(knn(X, 299), brute_knn(X, 299))


def test_queries_far_from_the_points_and_none_at_all():
    X, _ = boxed_blobs(400, 3)
    assert_same(query(X * 1e-60, X * 1e60, 2), brute_query(X * 1e-60, X * 1e60, 2))
    assert query(X, X[:0], 2).ids.shape == (0, 2)


def test_twins_are_each_others_neighbour():
    distances, indices = nearest_neighbors([[1, 1], [1, 1], [4, 5]], 1)
    assert indices.tolist() == [[1], [0], [0]]
    assert distances.tolist() == [[0], [0], [5]]


def test_any_input_gives_the_same_arrays():
    X, _ = boxed_blobs(90, 3)
    X.flags.writeable = False
    for given in X, np.asfortranarray(X), pd.DataFrame(X), da.from_array(X, ((0, 5, 0, 85), 2)):
        assert_same(nearest_neighbors(given, 4), brute_knn(X, 4))


def test_cosine_distances():
    X, _ = boxed_blobs(200, 5)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    distances, indices = nearest_neighbors(X, 3, metric="cosine")
    assert_array_equal(indices, brute_knn(unit, 3)[1])
    assert_allclose(distances, 1 - np.take_along_axis(unit @ unit.T, indices, 1), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 5}, "only 4 others"),
        ({"n_neighbors": 0}, "n_neighbors is 0"),
        ({"n_neighbors": 2.5}, "n_neighbors is 2.5"),
        ({"metric": "manhattan"}, "manhattan"),
    ],
)
def test_bad_requests_name_the_value(options, message):
    with pytest.raises(InputError, match=message):
        nearest_neighbors(np.eye(5), **options)


def test_a_graph_past_the_limits_is_refused_unread():
    with pytest.raises(InputError, match="CPU-hours"):
        nearest_neighbors(da.zeros((10**7, 768), chunks=(10**6, -1)))


def test_identical_rows_are_screened_only_while_they_can_win():
    X = KINDS["duplicates"](np.random.default_rng(0), 50_000, 3)
    tree = build_tree(X, 10)
    assert tree.tiles[:, 0].size < 2 * len(np.unique(X, axis=0))
    assert tree.splits.depth < 40


@pytest.mark.parametrize("kind", ["duplicates", "sorted", "heavy_tails"])
def test_no_region_holds_much_more_than_its_share(kind):
    data = as_dataset(KINDS[kind](np.random.default_rng(0), 20_000, 2), block_rows=2000)
    (regions,) = dask.compute(partition(data, 2000))
    rows = [gather(pieces).rows for pieces in regions]
    assert max(map(len, rows)) < 3000
    assert_array_equal(np.sort(np.concatenate(rows)), np.arange(20_000))


def test_tasks_and_visits_grow_about_linearly():
    def work(blocks):
        tasks = []

        def counting(graph, keys, **_):
            tasks.append(len(graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph))
            return dask.get(graph, keys)

        X = np.random.default_rng(0).random((400 * blocks, 2))
        with dask.config.set(scheduler=counting):
            stretches = build_graph(as_dataset(X, block_rows=400), 5, region_rows=800)
        return np.array([sum(tasks), sum(len(each.regions) for each in stretches)])

    assert (work(80) < 7 * work(20)).all()
