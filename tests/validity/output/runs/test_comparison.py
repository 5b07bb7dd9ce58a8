import dask.array as da
import numpy as np
import pandas as pd
import pytest
from support.clusters import CENTERS, blob_table
from support.outputs import parts_of, run_of

from prefect_kscout.validity import load_run, select
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing import profiling
from prefect_kscout.validity.output.runs import build_run
from prefect_kscout.validity.output.storing import save_run

AT_CENTERS = pd.DataFrame(CENTERS, columns=list("abc"))


@pytest.fixture(scope="module")
def first():
    return run_of(blob_table((0, 1, 2, 3)), 4)


def ids(run, which):
    return run.predict(AT_CENTERS.iloc[list(which)]).tolist()


def test_the_profile_matches_brute_force_in_one_pass(monkeypatch):
    features = blob_table().to_numpy()
    scale, shift = np.array([[1, 1e3, 1e-3], [1e8, 0, 0]])
    originals = features * scale + shift
    weights = np.random.default_rng(0).integers(0, 4, len(features)).astype(float)
    result = select(features, clusters=[3], indices=[], rule="nni", sample_weight=weights)
    reads = []
    lazy = da.from_array(originals, ((0, 100, 80), 3)).map_blocks(
        lambda block: reads.append(len(block)) or block, meta=originals[:0]
    )
    scaling = Preprocessing(dict.fromkeys("abc", 1), center=shift, spread=scale)
    monkeypatch.setattr(profiling, "_STRETCH_CELLS", 0)
    monkeypatch.setattr(profiling, "_LEAST_STRETCH_ROWS", 9)
    found = build_run(result, lazy, weights=weights, preprocessing=scaling).profile
    assert sum(reads) == len(originals)
    overall = np.average(originals, 0, weights)
    means = [np.average(originals, 0, weights * (result.labels == r)) for r in range(3)]
    np.testing.assert_allclose(found.means, means, rtol=1e-12)
    np.testing.assert_allclose(found.overall, overall, rtol=1e-12)
    spread = np.sqrt(np.average((originals - overall) ** 2, 0, weights))
    np.testing.assert_allclose(found.spread, spread, rtol=1e-8)


def test_ids_survive_a_cluster_coming_and_going(first, tmp_path):
    frame = blob_table((4, 3, 3, 2, 1, 0), seed=1)
    more = run_of(frame, 5, previous=first)
    assert ids(more, range(5)) == [*ids(first, range(4)), 4]
    assert (more.comparison["changed"], more.comparison["new_clusters"]) == (True, [4])
    labels = more.predict(frame)
    assert more.result["sizes"] == np.bincount(labels).tolist()
    np.testing.assert_allclose(more.profile.means, frame.groupby(labels).mean())
    np.testing.assert_allclose(more.result["centers"], frame.groupby(labels).mean())

    save_run(more, None, tmp_path)
    frame = blob_table((3, 4), seed=2)
    fewer = run_of(frame, 2, previous=load_run(tmp_path))
    assert ids(fewer, (3, 4)) == ids(more, (3, 4))
    assert fewer.comparison["gone_clusters"] == sorted(ids(first, range(3)))
    save_run(fewer, parts_of(fewer.model.predict(frame.to_numpy())), tmp_path)
    assert sorted(set(pd.read_parquet(tmp_path / "labels").cluster)) == fewer.cluster_ids
    assert ids(load_run(tmp_path), (3, 4)) == ids(more, (3, 4))


def test_drift_is_in_standard_deviations(first):
    frame = blob_table((0, 1, 2, 3))
    frame.loc[:59, "b"] += 6
    change = run_of(frame, 4, previous=first).comparison
    drift = {each["cluster"]: each for each in change["clusters"]}
    moved = drift.pop(ids(first, [0])[0])
    assert moved["drift"] == change["max_drift"] == pytest.approx(6 / frame.b.std(ddof=0))
    assert (moved["column"], change["changed"], change["agreement"]) == ("b", False, 1)
    assert all(each["drift"] < 1e-9 for each in drift.values())


def test_ids_survive_other_columns_and_scaling(first):
    frame = blob_table((3, 1, 0, 2), seed=3)
    mirrored = Preprocessing(dict.fromkeys("cab", 1), center=np.zeros(3), spread=-np.arange(1.0, 4))
    run = run_of(frame[list("cab")], 4, mirrored, first)
    assert ids(run, range(4)) == ids(first, range(4))
    assert (run.comparison["previous_scaling"], run.result["scaling"]) == ("none", "standard")
    assert "scaling went from none to standard" in run.warnings[-1]

    swapped = frame.assign(z=-9 * frame.c)[list("zba")]
    run = run_of(swapped, 4, previous=first)
    assert run.predict(swapped).tolist() == first.predict(frame).tolist()
    assert run.comparison["matched_by"] == "centroids"
    assert (run.comparison["columns_added"], run.comparison["columns_removed"]) == (["z"], ["c"])
    assert "since the previous run, columns added: z; columns removed: c." in run.warnings[-1]

    unrelated = run_of(blob_table(columns="xyz"), 3, previous=first)
    assert (unrelated.comparison["matched_by"], unrelated.cluster_ids) == (None, [0, 1, 2])


def test_another_source_keeps_the_ids_only_if_its_clusters_are_alike(first):
    last = np.argsort(ids(first, range(4)))[2:]
    frame, context = blob_table(last), {"source": "other.csv"}
    assert run_of(frame, 2, previous=first, context=context).cluster_ids == [2, 3]
    assert run_of(frame * 3, 2, previous=first, context=context).cluster_ids == [0, 1]


def test_rings_with_one_centroid_keep_their_ids():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ring = np.c_[np.cos(angles), np.sin(angles)]
    # By centroids alone, each ring would take the other's id.
    before = pd.DataFrame(np.vstack([ring + 0.1, 4 * ring - 0.1]))
    after = pd.DataFrame(np.vstack([ring - 0.1, 4 * ring + 0.1]))
    old = run_of(before, 2, algorithm="spectral")
    new = run_of(after, 2, algorithm="spectral", previous=old)
    assert new.predict(after).tolist() == old.predict(before).tolist()
    assert len(set(new.predict(after)[:200])) == 1
