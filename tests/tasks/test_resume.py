"""Resuming: what is skipped, what is never stale, and how large the store grows."""

import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from support.clusters import circle_table
from support.platform import KSCOUT, PATIENCE, write_blobs

from prefect_kscout.flows import select_clusters
from prefect_kscout.tasks import pipelines, resume
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import InputError, selection
from prefect_kscout.validity.core.progress import watch

KILLED_AFTER_THE_FIT = """
import os, signal, sys
from prefect_kscout.flows import select_clusters
from prefect_kscout.validity.core.progress import watch

with watch(lambda stage, done: stage == "scoring" and os.kill(os.getpid(), signal.SIGKILL)):
    select_clusters(sys.argv[1], "2:6", out=sys.argv[2])
"""


@pytest.fixture
def folder(tmp_path, stages):
    (tmp_path / "in").mkdir()
    for part in range(2):
        write_blobs(tmp_path / "in" / f"{part}.parquet", 3, seed=part)
    return tmp_path / "in"


def select(source, **options):
    return pipelines.select(build_job(source, **{"clusters": "2:6"} | options))[0].result


def test_a_killed_run_resumes_without_refitting(server, folder, tmp_path, monkeypatch):
    command = [sys.executable, "-c", KILLED_AFTER_THE_FIT, folder, tmp_path / "out"]
    assert subprocess.run(command, timeout=PATIENCE).returncode == -signal.SIGKILL
    assert not (tmp_path / "out" / "result.json").exists()
    fresh = select(folder, resume=False, out=tmp_path / "fresh")

    monkeypatch.delattr(selection, "fit")
    choice = select_clusters(folder, "2:6", out=tmp_path / "out")
    assert choice.resumed == ["fit"]
    for key in ("n_clusters", "picks", "scores", "centers"):
        assert choice.details[key] == fresh[key]
    assert pd.read_parquet(tmp_path / "out/labels").equals(
        pd.read_parquet(tmp_path / "fresh/labels")
    )


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"pca": 1}])
def test_a_rerun_that_keeps_the_last_scaling_skips_both_stages(folder, tmp_path, options):
    first, second = (select(folder, out=tmp_path / "out", **options) for _ in range(2))
    assert (first["resumed"], second["resumed"]) == ([], ["fit", "score"])
    assert (second["scores"], second["warnings"]) == (first["scores"], first["warnings"])


def test_another_source_in_the_same_folder_gets_its_own_scaling(stages, tmp_path):
    (circle_table(3) * [1e6, 1]).to_parquet(tmp_path / "a.parquet")
    (circle_table(5) * [1, 1e6]).to_parquet(tmp_path / "b.parquet")
    options = {"out": tmp_path / "out", "scale": "standard"}
    select(tmp_path / "a.parquet", **options)
    second = select(tmp_path / "b.parquet", **options)
    assert (second["comparison"]["previous_n_clusters"], second["n_clusters"]) == (3, 5)


def test_other_data_settings_or_code_are_recomputed(folder, monkeypatch):
    first = select(folder)
    for changed in (
        {"random_state": 1},
        {"filter": "x < 25"},
        {"n_neighbors": 5},
        {"resume": False},
    ):
        assert select(folder, **changed)["resumed"] == []

    before = (folder / "1.parquet").stat()
    write_blobs(folder / "1.parquet", 3, seed=7)
    os.utime(folder / "1.parquet", ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does
    rewritten = select(folder)
    assert rewritten["resumed"] == []
    assert rewritten["centers"] != first["centers"]

    monkeypatch.setattr(resume, "code_version", lambda: "the next release")
    assert select(folder)["resumed"] == []


def test_a_file_rewritten_in_mid_run_fails_it(folder):
    def rewrite(stage, done):
        if stage == "fitting candidates":
            write_blobs(folder / "1.parquet", 4)

    with watch(rewrite), pytest.raises(InputError, match=r"1\.parquet changed"):
        select(folder)
    assert select(folder)["resumed"] == []


def test_a_torn_or_unwritable_store_only_costs_time(folder, stages):
    first = select(folder)
    for entry in stages.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    for again in (select(folder), select(folder, cache=folder / "0.parquet" / "x")):
        assert (again["resumed"], again["scores"]) == ([], first["scores"])


@pytest.mark.parametrize("limit", [("MAX_ENTRIES", 6), ("MAX_BYTES", 6 * 132)])
def test_the_store_evicts_its_own_oldest_entries(stages, monkeypatch, limit):
    monkeypatch.setattr(resume, *limit)
    store, names = resume.StageStore(str(stages)), [f"{i:064x}.fit" for i in range(20)]
    store.put("notes.txt", b"")
    for age, name in enumerate(names):
        store.put(name, bytes(100))
        os.utime(stages / name, (age, age))
        assert len(list(stages.glob("*.fit"))) <= 6
    assert all(store.get(name) == bytes(100) for name in names[-3:])
    assert (stages / "notes.txt").exists()
    assert stages.stat().st_mode & 0o077 == 0


def test_two_runs_at_once_leave_one_whole_result(tmp_path):
    sizes = {3: 300, 5: 500}
    sources = [write_blobs(tmp_path / f"{c}.parquet", c, n) for c, n in sizes.items()]
    options = ["--out", tmp_path / "out", "--no-prefect", "--clusters", "2:6"]
    both = [subprocess.Popen([*KSCOUT, "run", source, *options]) for source in sources]
    assert [process.wait(PATIENCE) for process in both] == [0, 0]
    c = json.loads((tmp_path / "out" / "result.json").read_text())["n_clusters"]
    labels = pd.read_parquet(tmp_path / "out" / "labels").cluster
    assert (labels.nunique(), len(labels)) == (c, sizes[c])
    assert f"{c} clusters" in (tmp_path / "out" / "report.html").read_text()
