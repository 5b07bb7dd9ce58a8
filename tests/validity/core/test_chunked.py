"""Chunked against eager, and how often a chunked source is read."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clusters import boxed_blobs
from support.neighbors import KINDS, brute_knn, log_nni

from prefect_kscout.validity import select
from prefect_kscout.validity.core import execution, intake
from prefect_kscout.validity.core.cluster_sums import cluster_bounds, cluster_sums
from prefect_kscout.validity.core.dataset import Pass, add
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.indices.builtin import nni
from prefect_kscout.validity.indices.builtin.nni.exact import exact_logs


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    chunks=st.lists(st.integers(0, 40), min_size=1, max_size=6).filter(lambda c: sum(c) > 8),
    kind=st.sampled_from(sorted(KINDS)),
    d=st.integers(1, 5),
    block_rows=st.integers(3, 60),
    metric=st.sampled_from(["euclidean", "cosine"]),
    weighted=st.booleans(),
)
def test_any_chunks_give_the_bits_of_an_array(chunks, kind, d, block_rows, metric, weighted):
    rng, n = np.random.default_rng(chunks), sum(chunks)
    X, labels = KINDS[kind](rng, n, d), np.arange(n) % 3
    metric = metric if X.any(axis=1).all() else "euclidean"
    weights = np.where(np.arange(n) < 6, 1, rng.integers(3, size=n)) if weighted else None

    def results(X):
        data = as_dataset(X, weights, metric, labels, block_rows)
        (sums,) = data.reduce(Pass(cluster_sums, add, (cluster_bounds([3]),)))
        return data.take(np.arange(data.n_rows)), sums, exact_logs(data, [3], 2)

    with dask.config.set(scheduler="sync"):
        eager, chunked = results(X), results(da.from_array(X, (tuple(chunks), d)))
    np.testing.assert_equal(chunked, eager)
    block, _, (log,) = eager
    assert log == pytest.approx(log_nni(brute_knn(block.X, 2), block.labels[0]), abs=1e-9)


def test_the_first_read_fetches_the_same_rows_as_a_pass():
    X, weights = boxed_blobs(70_000, 2)[0] + 1000, np.arange(70_000) % 5 + 1
    fetching = as_dataset(da.from_array(X, 9000), weights, seed=3)
    rows = fetching.fetched[0][::7]
    np.testing.assert_equal(fetching.take(rows), as_dataset(X, weights).take(rows))


def test_data_that_cannot_be_kept_is_read_four_times_and_gives_the_same_scores(monkeypatch):
    X, reads = boxed_blobs(80_000, 3, box=4)[0], Counter()

    def chunk(rows, block_id):
        reads[block_id] += 1
        return rows

    monkeypatch.setattr(nni, "BUDGET_SECONDS", 0.0)
    monkeypatch.setattr("prefect_kscout.validity.clustering.kmeans.refine._ROW_BUDGET", 50_000)
    monkeypatch.setattr(intake, "can_keep", lambda n_bytes: False)
    lazy = da.from_array(X, (25_000, 3)).map_blocks(chunk, meta=X[:0])
    selecting = partial(select, clusters="2:6", algorithm="kmeans")
    scores = selecting(lazy).scores
    assert set(reads.values()) == {4}
    assert scores.equals(selecting(X).scores)


def test_blocks_beyond_memory_are_kept_if_the_disks_have_room(process_client, monkeypatch):
    monkeypatch.setattr(execution, "fits_in_memory", lambda n_bytes: False)
    rooms = process_client.run(execution._spill_room).values()
    assert execution.can_keep(10**6) == all(most for *_, most in rooms)  # none if /tmp is in memory
    assert len({disk for disk, *_ in rooms}) == 1
    assert not execution.can_keep(min(free for _, free, _ in rooms) // 2)
    with dask.config.set(scheduler="threads"):
        assert not execution.can_keep(10**6)


@pytest.mark.parametrize(("kind", "n_disks"), [("ext4", 2), ("nfs4", 1)])
def test_workers_that_share_a_disk_count_it_once(kind, n_disks, tmp_path, monkeypatch):
    memory = SimpleNamespace(memory_limit=2**30, memory_target_fraction=0.6, max_spill=False)
    worker, disks = SimpleNamespace(local_directory=tmp_path, memory_manager=memory), set()
    monkeypatch.setattr(execution, "_file_system", lambda folder: kind)
    for machine, container in "ax", "ay", "bz":
        monkeypatch.setattr(execution, "_machine", partial(str, machine))
        monkeypatch.setattr(execution.socket, "gethostname", partial(str, container))
        disks.add(execution._spill_room(worker)[0])
    assert len(disks) == n_disks


def test_weights_and_labels_count_towards_what_is_kept(monkeypatch):
    asked = []
    monkeypatch.setattr(intake, "can_keep", asked.append)
    as_dataset(da.ones((100, 1), dtype=np.float32), np.ones(100), labels=np.zeros(100))
    assert asked == [100 * (4 + 8 + 8)]
