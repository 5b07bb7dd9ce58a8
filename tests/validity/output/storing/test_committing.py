"""A run appears whole or not at all, and touches nothing but its own files."""

import itertools
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from threading import Barrier

import pytest

from prefect_kscout.validity import InputError
from prefect_kscout.validity.output.storing import check_output, swap
from prefect_kscout.validity.output.storing.committing import commit, make_current
from prefect_kscout.validity.output.storing.history import kept_runs
from prefect_kscout.validity.output.storing.layout import SIGNATURES
from prefect_kscout.validity.output.storing.places import Place
from prefect_kscout.validity.record import new_id


def put(folder, tag, meanwhile=lambda: None, keep=1, held=()):
    """Publish a stand-in for a run, with `tag` in every file, and return its id."""
    run_id = new_id()

    def write(target):
        (target / "labels").make_folder()
        for i in range(2):
            (target / f"labels/part-{i}-{tag}.kscout.parquet").write(tag.encode())
        for name in ("model.npz", "report.html"):
            (target / name).write(SIGNATURES[name] + tag.encode())
        meanwhile()
        files = {"model": "model.npz", "labels": "labels", "report": "report.html"}
        facts = {"run_id": run_id, "created": datetime.now(UTC).isoformat(), "held": held}
        return {"generator": "kscout", "tag": tag, "files": files, **facts}

    commit(folder, run_id, write, keep)
    return run_id


def kept(folder):
    """The tag and status of each run in the history, all of which must be whole."""
    return [(whole(run.place), run.status) for run in kept_runs(folder)]


def use(folder, run_id):
    make_current(folder, next(run for run in kept_runs(folder) if run.id == run_id))


def whole(folder):
    """The tag of the run that a reader finds, which must be all of one run."""
    try:
        result = json.loads((folder / "result.json").read())
    except FileNotFoundError:
        assert not any(os.path.exists(f"{folder}/{name}") for name in ("labels", "model.npz"))
        return None
    home = (folder / result["files"]["model"]).parent
    parts = [f"labels/{name}" for name in (home / "labels").names() if name.startswith("part")]
    assert len(parts) == 2
    for name in ("model.npz", "report.html", *parts):
        assert (home / name).read().endswith(result["tag"].encode())
    return result["tag"]


def files_in(folder):
    return [path for path in folder.fs.find(folder.path) if not path.endswith(".lock")]


@pytest.fixture(params=["local", "no exchange", "memory", "s3"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "s3":
        bucket = request.getfixturevalue("s3")
        return Place.at(f"{bucket.url}/out", bucket.options)
    if request.param == "memory":
        return Place.at(f"memory://{tmp_path.name}")
    if request.param == "no exchange":
        monkeypatch.setattr(swap, "_can_exchange", lambda scratch: False)
    return Place.at(tmp_path / "out")


def killed_at(step, action):
    """Run `action` in a child that is killed before its step-th file operation, if it has one."""
    if not (child := os.fork()):
        steps = itertools.count()
        changes = (
            "os.rename",
            "os.symlink",
            "os.remove",
            "os.rmdir",
            "os.mkdir",
            "os.link",
            "ctypes.dlopen",
        )

        def hook(event, _):
            if event in changes and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


@pytest.mark.parametrize("before", ["old", None])
def test_a_kill_at_any_step_leaves_one_whole_run(tmp_path, before):
    seen = []
    for step in itertools.count():
        folder = Place.at(tmp_path / str(step))
        if before:
            put(folder, before)
        killed = killed_at(step, lambda folder=folder: put(folder, "new"))
        seen.append(whole(folder))
        assert [tag for tag, status in kept(folder) if status == "current"] == [
            *filter(None, seen[-1:])
        ]
        check_output(folder.path)
        put(folder, "next")
        assert whole(folder) == "next"
        assert len(files_in(folder)) == 10  # the run, and its copy in the history
        if not killed:
            break
    assert [tag for tag, _ in itertools.groupby(seen)] == [before, "new"]
    assert seen.count("new") > 4  # kills fell on both sides of the switch


def test_a_kill_at_any_step_of_a_rollback_leaves_one_whole_run(tmp_path):
    seen = []
    for step in itertools.count():
        folder = Place.at(tmp_path / str(step))
        old, new = (put(folder, tag, keep=2) for tag in ("old", "new"))
        killed = killed_at(step, partial(use, folder, old))
        seen.append(whole(folder))
        assert dict(kept(folder)) == {"new": "earlier", "old": "earlier", seen[-1]: "current"}
        use(folder, new)
        assert (whole(folder), len(files_in(folder))) == ("new", 15)
        if not killed:
            break
    assert [tag for tag, _ in itertools.groupby(seen)] == ["new", "old"]


def test_the_history_keeps_the_last_runs_and_always_the_good_one(folder):
    ids = {tag: put(folder, tag, keep=2) for tag in "abc"}
    assert kept(folder) == [("c", "current"), ("b", "earlier")]
    use(folder, ids["b"])
    ids |= {tag: put(folder, tag, keep=2, held=["broken"]) for tag in "xyz"}
    assert (whole(folder), kept(folder)) == ("b", [("z", "held"), ("y", "held"), ("b", "current")])
    use(folder, ids["y"])
    assert whole(folder) == "y"
    use(folder, ids["b"])
    assert kept(folder) == [("z", "held"), ("y", "earlier"), ("b", "current")]


def test_an_object_store_shows_one_whole_run_after_every_request(s3, monkeypatch):
    folder, seen = Place.at(f"{s3.url}/out", s3.options), []
    put(folder, "old")

    def watched(change):
        return lambda *args: (change(*args), kept(folder), seen.append(whole(folder)))

    for name in ("pipe_file", "rm_file"):
        monkeypatch.setattr(folder.fs, name, watched(getattr(folder.fs, name)))
    put(folder, "new")
    assert seen == ["old"] * 5 + ["new"] * (len(seen) - 5)
    assert kept(folder) == [("new", "current")]


def test_runs_replace_each_other_and_spare_other_files(folder):
    put(folder, "first")
    mine = [folder / "notes.txt", folder / "_kscout-notes"]
    if folder.is_local:
        mine.append(folder / "labels/.DS_Store")
    for file in mine:
        file.write(b"mine")
    count = len(files_in(folder))
    for tag in ("second", "third"):
        put(folder, tag)
        assert whole(folder) == tag
    assert len(files_in(folder)) == count
    assert all(file.read() == b"mine" for file in mine)


def test_a_failed_run_leaves_the_last_one_and_no_litter(folder):
    put(folder, "old")
    before = files_in(folder)
    with pytest.raises(ZeroDivisionError):
        put(folder, "new", meanwhile=lambda: 1 / 0)
    assert (whole(folder), files_in(folder)) == ("old", before)


def test_a_run_that_overtakes_another_spares_it(folder):
    put(folder, "slow", meanwhile=lambda: put(folder, "quick"))
    assert whole(folder) == "slow"
    assert kept(folder) == [("slow", "current")]


@pytest.mark.parametrize("folder", ["local", "no exchange", "s3"], indirect=True)
def test_runs_at_once_leave_one_whole_result(folder):
    together = Barrier(3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda tag: put(folder, tag, together.wait), "xyz"))
    assert whole(folder) in "xyz"
    put(folder, "last")
    assert len(files_in(folder)) == (10 if folder.is_local else 7)


def test_a_dead_writer_on_an_object_store_is_cleared_after_a_day(s3):
    folder = Place.at(f"{s3.url}/out", s3.options)
    dead = folder / "_kscout-run-20200101T000000Z-0123abcd"
    for name in ("model.npz", "mine.txt"):
        (dead / name).write(b"x")
    put(folder, "new")
    assert dead.names() == ["mine.txt"]


@pytest.mark.parametrize(
    "name", ["result.json", "report.html", "model.npz", "labels", "labels/part-0.parquet"]
)
def test_a_foreign_file_is_refused_before_and_after_the_work(tmp_path, name):
    def intrude():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")

    with pytest.raises(InputError, match="not written by kscout"):
        put(Place.at(tmp_path), "new", meanwhile=intrude)
    with pytest.raises(InputError, match=name):
        check_output(tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_a_users_link_is_not_replaced(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "labels").symlink_to("elsewhere")
    with pytest.raises(InputError, match="labels was not written"):
        check_output(tmp_path)


def test_impossible_outputs_are_refused(tmp_path, s3):
    (tmp_path / "file").touch()
    for url in (tmp_path / "file", tmp_path / "file/below", "", "nosuch://x"):
        with pytest.raises(InputError):
            check_output(url)
    with pytest.raises(InputError, match="Cannot write"):
        check_output("s3://no-such-bucket/out", s3.options)
    s3.fs.pipe(f"{s3.url}/out/result.json", b"{}")
    with pytest.raises(InputError, match="not written by kscout"):
        check_output(f"{s3.url}/out", s3.options)


def test_the_working_folder_and_odd_names_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in (".", "a [1]*/ü?"):
        for tag in ("old", "new"):
            put(Place.at(url), tag)
        assert json.loads((tmp_path / url / "result.json").read_text())["tag"] == "new"
