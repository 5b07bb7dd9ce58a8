import io
import json
import shutil
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from support.clusters import blob_table
from support.outputs import parts_of, run_of, write_labels

from prefect_kscout.validity import InputError, load_run, select
from prefect_kscout.validity.core.packing import pack, unpack
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.storing import list_runs, save_run, use_run
from prefect_kscout.validity.output.storing.folder import open_previous
from prefect_kscout.validity.output.storing.layout import is_output
from prefect_kscout.validity.output.storing.places import Place

FIXTURE = Path(__file__).parents[3] / "fixtures" / "run-v1"
FRAME = blob_table()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    scaling = Preprocessing(
        dict.fromkeys("abc", 1), center=np.array([1.0, 2, 3]), spread=np.array([2.0, 3, 4])
    )
    run, folder = run_of(FRAME, 3, scaling), tmp_path_factory.mktemp("saved")
    save_run(run, parts_of(run.predict(FRAME), 12), folder)
    return run, folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "copy")


def test_the_folder_holds_plain_files_and_strict_json(saved):
    run, folder = saved
    visible = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    assert visible == {"result.json", "labels", "model.npz", "report.html", "_kscout-history"}
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert all(is_output(path.as_posix()) for path in folder.rglob("[!.]*") if path.is_file())
    result = json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)
    assert {"format_version", "algorithm", "rule", "picks", "scores", "warnings"} < set(result)
    assert (result["n_clusters"], result["n_rows"], result["columns"]) == (3, 180, list("abc"))
    assert pd.read_parquet(folder / "labels").cluster.tolist() == run.predict(FRAME).tolist()
    with np.load(folder / "model.npz", allow_pickle=False) as archive:
        assert all(array.dtype != object for array in archive.values())


def test_a_moved_folder_predicts_from_columns_in_any_order(saved, copy):
    moved = copy.rename(copy.with_name("moved"))
    shuffled = FRAME.assign(extra="text")[["c", "extra", "a", "b"]]
    assert load_run(moved).predict(shuffled).tolist() == saved[0].predict(FRAME).tolist()
    with pytest.raises(InputError, match=r"lacks the columns \['b'\]"):
        load_run(moved).predict(FRAME[["a", "c"]])


@pytest.mark.parametrize("folder", [FIXTURE, FIXTURE.with_name("run-v2")], ids=["v1", "v2"])
def test_the_committed_folders_always_open(folder):
    run = load_run(folder)
    rows = pd.read_csv(FIXTURE.with_suffix(".csv"))
    assert run.predict(rows).tolist() == pd.read_parquet(folder / "labels").cluster.tolist()
    new = pd.DataFrame({"income": [30e3, 90e3, 60e3], "age": [25, 45, 70], "visits": [30, 5, 18]})
    assert run.predict(new).tolist() == [1, 2, 0]
    assert "3 clusters" in report.to_markdown(run)


def test_the_committed_history_rolls_back(tmp_path):
    folder = shutil.copytree(FIXTURE.with_name("run-v2"), tmp_path / "out")
    current, earlier = list_runs(folder)
    assert (current["status"], current["agreement"], earlier["status"]) == ("current", 1, "earlier")
    assert load_run(folder).extent.radii.shape == (3,)
    assert use_run(folder, earlier["run_id"]).id == load_run(folder).id == load_run(FIXTURE).id


@pytest.mark.parametrize("name", ["result.json", "model.npz"])
def test_a_newer_format_asks_for_an_upgrade(copy, name):
    parse, dump = (unpack, pack) if name == "model.npz" else (json.loads, json.dumps)
    content = dump(parse((copy / name).read_bytes()) | {"format_version": 99})
    (copy / name).write_bytes(content if name == "model.npz" else content.encode())
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        load_run(copy)


@pytest.mark.parametrize("name", ["result.json", "model.npz"])
@pytest.mark.parametrize("damage", [lambda b: b[:600], lambda b: b"", lambda b: b"[1]"])
def test_a_damaged_folder_says_so(copy, name, damage):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_run(copy)
    assert open_previous(Place.at(copy)) is None


def test_a_result_that_lacks_a_key_is_damaged(copy):
    result = json.loads((copy / "result.json").read_text())
    del result["sizes"]
    (copy / "result.json").write_text(json.dumps(result))
    with pytest.raises(InputError, match="damaged"):
        load_run(copy)


def test_a_missing_or_mismatched_part_is_noticed(copy, tmp_path):
    with pytest.raises(InputError, match="no kscout run"):
        load_run(tmp_path)
    shutil.copy(FIXTURE / "model.npz", copy)
    with pytest.raises(InputError, match="different runs"):
        load_run(copy)
    (copy / "model.npz").unlink()
    with pytest.raises(InputError, match=r"model\.npz"):
        load_run(copy)


def test_a_failed_report_loses_nothing_else(copy, monkeypatch):
    monkeypatch.setattr(report, "to_html", lambda run: 1 / 0)
    run = run_of(FRAME, 2)
    files = save_run(run, parts_of(run.predict(FRAME)), copy)
    assert set(files) == {"result", "labels", "model"}
    assert not (copy / "report.html").exists()  # the old one would describe another run
    assert load_run(copy).warnings[-1].startswith("report_failed")


@pytest.mark.parametrize("X", [FRAME, da.from_array(FRAME.to_numpy(), (50, 3))])
def test_a_library_result_saves_as_a_run(X, tmp_path):
    result = select(X, clusters="2:4", indices=[])
    result.save(tmp_path)
    labels = np.asarray(result.labels).tolist()
    assert pd.read_parquet(tmp_path / "labels").cluster.tolist() == labels
    assert np.asarray(load_run(tmp_path).predict(X)).tolist() == labels
    assert load_run(tmp_path).warnings == result.warnings


def test_workers_write_the_parts(process_client, tmp_path):
    write_labels(parts_of(np.arange(100), 12), tmp_path / "new")
    assert pd.read_parquet(tmp_path / "new").cluster.tolist() == list(range(100))


@pytest.mark.parametrize("name", ["folder", "deep/file.parquet"])
def test_predicted_labels_replace_only_earlier_labels(tmp_path, name):
    for n in (50, 20):
        file = Path(write_labels(parts_of(np.arange(n)), tmp_path / name))
        assert pd.read_parquet(tmp_path / name).cluster.tolist() == list(range(n))
    assert list(file.parent.iterdir()) == [file]
    FRAME.to_parquet(file)
    with pytest.raises(InputError, match="not a labels file"):
        write_labels(parts_of([1, 2, 3]), tmp_path / name)
    assert pd.read_parquet(file).equals(FRAME)


def test_predicted_labels_do_not_join_other_parquet_files(copy):
    with pytest.raises(InputError, match="read together"):
        write_labels(parts_of([1, 2, 3]), copy / "labels")


def test_runs_and_labels_on_an_object_store(s3, saved):
    run, url = saved[0], f"{s3.url}/job"
    assert open_previous(Place.at(url, s3.options)) is None
    labels = run.predict(FRAME)
    files = save_run(run, parts_of(labels), url, s3.options)
    assert load_run(url, s3.options).predict(FRAME).tolist() == labels.tolist()
    read = pd.read_parquet(files["labels"], storage_options=s3.options)
    assert read.cluster.tolist() == labels.tolist()

    for n in (9, 6):
        file = write_labels(parts_of(np.arange(n)), f"{s3.url}/new", s3.options)
    assert pd.read_parquet(io.BytesIO(s3.fs.cat(file))).cluster.tolist() == list(range(6))
    assert len(s3.fs.find(f"{s3.url}/new")) == 1
