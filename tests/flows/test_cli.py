"""The command line."""

import json
import os
import pty
import socket
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from support.clusters import circle_table
from support.platform import (
    KSCOUT,
    PATIENCE,
    ROOT,
    eventually,
    listening_hosts,
    running,
    write_blobs,
)

from prefect_kscout.flows.cli.commands import main
from prefect_kscout.validity import select

EXAMPLE = str(ROOT / "examples" / "customers.csv")
IMPORTED = """
import sys
from prefect_kscout.flows.cli.commands import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules, file=sys.stderr)
"""


@pytest.fixture
def kscout(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def run(*arguments):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


def imported_by(*arguments):
    ran = subprocess.run(
        [sys.executable, "-c", IMPORTED, *arguments], capture_output=True, text=True
    )
    return set(ran.stderr.split())


def test_the_example_runs_on_the_embedded_server_with_only_json_on_stdout(tmp_path):
    command = [*KSCOUT, "run", EXAMPLE, "--json", "--out", "out"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout, parse_constant=pytest.fail)
    assert (result["n_clusters"], result["n_rows"], result["format_version"]) == (4, 400, 2)
    assert result["columns"] == ["age", "visits_per_year", "basket_value"]
    assert {"algorithm", "rule", "picks", "scores", "warnings"} < set(result)
    assert {"result.json", "labels", "model.npz", "report.html"} <= set(
        os.listdir(tmp_path / "out")
    )


def test_a_killed_run_leaves_no_server_behind(tmp_path):
    with running([*KSCOUT, "run", EXAMPLE], tmp_path / "log") as process:
        assert eventually(lambda: listening_hosts(process.pid)) == {"127.0.0.1"}
        (server,) = psutil.Process(process.pid).children()
        process.kill()
        eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_run_prints_a_table_and_the_answer(kscout):
    circle_table(4).assign(**{"[red]note\x1b[2J": "text"}).to_parquet("a.parquet")
    code, out, _ = kscout("run", "a.parquet", "--no-prefect", "--clusters", "2:6")
    assert code == 0
    assert "4 clusters" in out
    assert [line.split()[0] for line in out.splitlines()[:12] if line.strip()[:1].isdigit()][
        :5
    ] == list("23456")
    assert "[red]note" in out
    assert "\x1b" not in out


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*KSCOUT, "run", EXAMPLE, "--no-prefect", "--json"]
    variables = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=variables) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert json.load(process.stdout)["n_clusters"] == 4
    os.close(ours)
    assert "━" in shown.decode()


def test_score_and_predict(kscout):
    circle_table().assign(segment=[7, 8, 9] * 100).to_csv("a.csv", index=False)
    code, out, _ = kscout("score", "a.csv", "--labels", "segment", "--json", "--no-prefect")
    scores = json.loads(out)
    assert (code, scores["columns"], scores["scores"]["nni"]) == (0, ["x", "y"], 0)
    assert scores["scores"]["silhouette"] > 0.9
    assert "Silhouette" in kscout("score", "a.csv", "--labels", "segment", "--no-prefect")[1]

    assert kscout("run", "a.csv", "--out", "run", "--exclude", "segment", "--no-prefect")[0] == 0
    circle_table(seed=1)[["y", "x"]].to_csv("new.csv", index=False)
    code, out, _ = kscout("predict", "run", "new.csv", "--out", "new.parquet", "--no-prefect")
    assert (code, "Labelled 300 rows" in out) == (0, True)
    assert pd.read_parquet("new.parquet").cluster.equals(pd.read_parquet("run/labels").cluster)


def test_what_the_output_folder_held_does_not_change_the_answer(kscout):
    run = "run", "a.parquet", "--clusters", "2:5", "--out", "run", "--json", "--no-prefect"
    circle_table(4).assign(y=1.0).to_parquet("a.parquet")
    assert json.loads(kscout(*run)[1])["columns"] == ["x"]
    circle_table(4).to_parquet("a.parquet")
    result = json.loads(kscout(*run)[1])
    assert (result["n_clusters"], result["comparison"]["columns_added"]) == (4, ["y"])
    code, _, err = kscout("predict", "run", "a.parquet", "--out", "labels.xlsx")
    assert (code, "written as Parquet" in err) == (2, True)


def test_predict_takes_a_run_saved_from_an_array(kscout):
    rows = circle_table().to_numpy()
    (chosen := select(rows, "2:4")).save("run")
    np.save("a.npy", rows)
    np.save("narrow.npy", rows[:, :1])
    assert kscout("predict", "run", "a.npy", "--out", "a.parquet", "--no-prefect")[0] == 0
    assert pd.read_parquet("a.parquet").cluster.tolist() == chosen.labels.tolist()
    code, _, err = kscout("predict", "run", "narrow.npy", "--out", "b.parquet")
    assert (code, "needs 2 feature columns" in err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run absent.csv", "absent.csv does not exist"),
        ("run words.csv", "numeric"),
        ("run two.csv", "Too few rows"),
        ("run typo.csv", "oops"),
        ("run a.parquet --clusters 9:2", "9:2"),
        ("run a.parquet --clusters 2:1000000", "limit"),
        ("run a.parquet --clusters 400:410", "Too few rows"),
        ("run a.parquet --rule best", "'best'"),
        ("run a.parquet --neighbors many", "'many'"),
        ("run a.parquet --columns x,z", "'z'"),
        ("run a.parquet --out words.csv", "is a file"),
        ("run a.parquet --cluster big --no-prefect", "block"),
        ("run a.parquet s3://key:hunter2@bucket/b.csv", "unrecognized"),
        ("score a.parquet --labels segment", "'segment'"),
        ("predict nowhere a.parquet --out b.parquet", "no kscout run"),
        ("serve a.parquet", "--cron"),
        ("serve --cron @daily", "DATA"),
        ("serve a.parquet --cron often", "'often'"),
        ("serve absent.csv --cron @daily", "absent.csv"),
    ],
)
def test_bad_input_gets_one_message_before_any_server(kscout, monkeypatch, arguments, cause):
    write_blobs("a.parquet")
    circle_table()[:2].to_csv("two.csv", index=False)
    circle_table().astype(object).replace({circle_table().x[5]: "oops"}).to_csv(
        "typo.csv", index=False
    )
    pd.DataFrame({"name": ["ann", "bob", "cy", "di"], "town": "Ely"}).to_csv(
        "words.csv", index=False
    )
    monkeypatch.setattr(sys, "executable", "no-server-can-start")
    code, out, err = kscout(*arguments.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert "hunter2" not in err


def test_an_unreachable_prefect_server_gets_one_message():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = "http://{}:{}/api".format(*reserved.getsockname())
        variables = os.environ | {"PREFECT_API_URL": url}
        ran = subprocess.run(
            [*KSCOUT, "run", EXAMPLE], env=variables, capture_output=True, text=True
        )
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert url in ran.stderr
    assert "--no-prefect" in ran.stderr


def test_quick_commands_leave_slow_imports_alone():
    modules = imported_by("--help")
    assert "argparse" in modules
    assert not {"numpy", "prefect", "dask", "rich"} & modules
    modules = imported_by("run", EXAMPLE, "--no-prefect")
    assert "numba" in modules
    assert not {"prefect", "sklearn", "dask_ml", "dask.dataframe", "matplotlib"} & modules
