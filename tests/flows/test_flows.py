"""The flows on a real Prefect server."""

import json
import runpy
import sys

import pandas as pd
import pytest
from prefect import flow
from support.clusters import circle_table
from support.platform import ROOT, eventually, write_blobs

from prefect_kscout import tasks
from prefect_kscout.flows import Choice, RunHeld, predict_clusters, score_clusters, select_clusters
from prefect_kscout.flows.cli.commands import main
from prefect_kscout.tasks import reading
from prefect_kscout.tasks.failures import StepError
from prefect_kscout.validity import InputError, selection
from prefect_kscout.validity.core.progress import SPANS, watch
from prefect_kscout.validity.output import report


def run_id(state):
    return state.state_details.flow_run_id


def test_artifacts_and_events_are_on_the_server(server, tmp_path):
    source, out = tmp_path / "stores.parquet", tmp_path / "out"
    write_blobs(source, 3)
    options = {"clusters": "2:6", "algorithm": "kmeans", "out": out}
    state = select_clusters(source, **options, return_state=True)
    choice, found = state.result(), server.artifacts(run_id(state))

    assert (choice.n_clusters, choice.picks["silhouette"], choice.sizes) == (3, 3, [100] * 3)
    assert found["markdown"]["key"] == "kscout-stores-parquet-summary"
    assert found["markdown"]["data"].startswith("# 3 clusters")
    assert "](data:image/png;base64," in found["markdown"]["data"]
    rows = json.loads(found["table"]["data"], parse_constant=pytest.fail)
    assert [(row["c"], row["chosen"]) for row in rows] == [(c, c == 3) for c in range(2, 7)]
    assert all(row["dunn"] > 0 and "nni" in row for row in rows)
    assert (found["progress"]["data"], found["progress"]["description"]) == (100, "Done")
    assert server.result(run_id(state)) == choice.model_dump()
    assert len(pd.read_parquet(choice.files["labels"])) == 300

    assert select_clusters(source, **options).resumed == ["fit", "score"]
    write_blobs(source, 5)
    assert select_clusters(source, **options).previous_n_clusters == 3
    eventually(lambda: len(server.events("kscout.clusters.chosen", "stores-parquet")) == 3)
    (change,) = eventually(lambda: server.events("kscout.clusters.changed", "stores-parquet"))
    assert (change["previous_n_clusters"], change["n_clusters"]) == (3, 5)


def test_a_flow_passes_its_progress_on_to_its_caller(server, tmp_path):
    first = {}
    with watch(first.setdefault):
        select_clusters(write_blobs(tmp_path / "a.parquet"), "2:4")
    assert first == pytest.approx({stage: SPANS[stage][0] for stage in first})
    assert {"reading", "fitting candidates", "describing the clusters"} < first.keys()


def test_a_held_run_and_drift_have_their_events(server, tmp_path):
    source, out = write_blobs(tmp_path / "a.parquet"), tmp_path / "out"
    options = {"clusters": "2:4", "out": out, "job": "gated"}
    tasks.select_table(source, **options)
    (circle_table() * 3).to_parquet(source)
    assert predict_clusters(out, source, tmp_path / "new.parquet").drifted
    (drift,) = eventually(lambda: server.events("kscout.prediction.drifted", "gated"))
    assert (drift["outlier_share"], drift["warning_codes"]) == (1, ["drift_outliers"])

    select_clusters(source, **options)
    (change,) = eventually(lambda: server.events("kscout.clusters.changed", "gated"))
    assert (change["new_clusters"], change["gone_clusters"]) == ([3, 4, 5], [0, 1, 2])

    write_blobs(source, n_rows=30)
    with pytest.raises(RunHeld, match="kscout use") as raised:
        select_clusters(source, **options)
    assert raised.value.result.n_rows == 30
    assert main(["run", source, "--out", str(out), "--job", "gated"]) == 3


def test_a_night_that_cannot_be_clustered_has_the_held_event(server, tmp_path, capsys):
    source, out = tmp_path / "a.csv", str(tmp_path / "out")
    command = ["run", str(source), "--out", out, "--job", "refused", "--columns", "x,y"]
    source.write_text("")
    with pytest.raises(InputError):  # no event yet: there is no good run
        select_clusters(source, out=out, job="refused")
    circle_table().to_csv(source, index=False)
    good = tasks.select_table(source, clusters="2:4", out=out, job="refused")

    source.write_text("")
    with pytest.raises(InputError, match="empty"):
        select_clusters(source, out=out, job="refused")
    (event,) = eventually(lambda: server.events("kscout.run.held", "refused"))
    assert (event["run_id"], event["source"]) == (None, str(source))
    assert (event["previous_n_rows"], good.id in event["message"]) == (300, True)

    circle_table().rename(columns={"y": "z"}).to_csv(source, index=False)
    assert main(command) == 2
    assert "'y'" in capsys.readouterr().err
    eventually(lambda: len(server.events("kscout.run.held", "refused")) == 2)


def test_groups_have_one_summary_and_no_name_on_the_server(server, tmp_path):
    frame = circle_table().assign(town=["Llanfair", "Zyxville"] * 150)
    state = select_clusters(frame, "2:4", by="town", out=tmp_path, return_state=True)
    choice, found = state.result(), server.artifacts(run_id(state))
    assert (choice.n_groups, choice.details["groups"]["Llanfair"]["n_clusters"]) == (2, 3)
    assert found["markdown"]["data"].startswith("# 2 groups by town")
    assert b"Llanfair" not in server.everything(run_id(state))


def test_score_and_predict_are_flows(server, tmp_path):
    from sklearn.metrics import silhouette_score

    table = circle_table().assign(segment=["a", "b", "c"] * 100)
    table.to_parquet(source := tmp_path / "labelled.parquet")
    state = score_clusters(source, "segment", return_state=True)
    expected = silhouette_score(table[["x", "y"]], table.segment)
    assert state.result().scores["silhouette"] == pytest.approx(expected, rel=1e-9)
    assert "Silhouette" in server.artifacts(run_id(state))["markdown"]["data"]

    choice = select_clusters(source, clusters=[2, 3, 4], out=tmp_path / "run")
    predicted = predict_clusters(tmp_path / "run", source, tmp_path / "new.parquet")
    assert predicted.n_rows == 300
    assert pd.read_parquet(predicted.labels).cluster.equals(
        pd.read_parquet(choice.files["labels"]).cluster
    )


def test_the_training_example_takes_its_count_from_a_subflow(server):
    example = runpy.run_path(str(ROOT / "examples" / "train_with_kscout.py"))
    state = example["train_segments"](str(ROOT / "examples" / "customers.csv"), return_state=True)
    assert state.result().n_components == 4
    children = {"parent_flow_run_id": {"any_": [str(run_id(state))]}}
    assert eventually(lambda: server.find("flow_runs", flow_runs=children))


def test_the_tasks_work_in_a_users_own_flow(server, tmp_path):
    @flow
    def own(source):
        data = tasks.read_table.submit(tasks.plan_job(tasks.make_job(source, clusters="2:6")))
        chosen = tasks.score_candidates(data, tasks.fit_candidates(data))
        return tasks.publish_run(tasks.describe_clusters(data, chosen)).n_clusters

    assert own(write_blobs(tmp_path / "a.parquet", 4)) == 4


def test_a_failure_to_publish_keeps_the_result(server, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "to_markdown", lambda run: 1 / 0)
    source = write_blobs(tmp_path / "a.parquet")
    state = select_clusters(source, clusters="2:4", out=tmp_path / "out", return_state=True)
    assert state.result().n_clusters == 3
    assert any(text.startswith("publish_failed") for text in state.result().warnings)
    assert "table" in server.artifacts(run_id(state))
    assert json.loads((tmp_path / "out" / "result.json").read_text())["n_clusters"] == 3


@pytest.mark.parametrize(
    ("fault", "attempts", "raised"),
    [
        (ConnectionResetError(), 2, None),
        (InputError("no"), 1, InputError),
        (KeyError(), 1, StepError),
    ],
)
def test_only_transient_faults_are_retried(server, tmp_path, monkeypatch, fault, attempts, raised):
    calls, real = [], selection.fit

    def fails_once(*args):
        calls.append(args)
        if len(calls) == 1:
            raise fault
        return real(*args)

    monkeypatch.setattr(selection, "fit", fails_once)
    monkeypatch.setattr(tasks.fit_candidates, "retry_delay_seconds", 0.01)
    state = select_clusters(write_blobs(tmp_path / "a.parquet"), "2:4", return_state=True)
    assert len(calls) == attempts
    assert isinstance(state.result(raise_on_failure=False), raised or Choice)


def test_no_failure_takes_a_cell_to_the_server(server, tmp_path, monkeypatch):
    table = circle_table().astype(object)
    table.loc[7, "x"] = "Ada-Lovelace"
    table.to_csv(tmp_path / "typo.csv", index=False)
    state = select_clusters(tmp_path / "typo.csv", return_state=True)
    assert state.is_failed()
    assert "'x'" in state.message
    assert "Ada-Lovelace" in state.result(raise_on_failure=False).private
    assert b"Ada-Lovelace" not in server.everything(run_id(state))

    monkeypatch.setattr(selection, "fit", lambda *args: float(table.x[7]))
    state = select_clusters(write_blobs(tmp_path / "a.parquet"), return_state=True)
    assert "ValueError" in state.message
    assert b"Ada-Lovelace" not in server.everything(run_id(state))


def test_a_wrong_argument_is_logged_as_one_sentence_with_no_secret_or_cell(server, caplog):
    renamed = select_clusters.with_options(name="renamed")
    source = f"s3://key:{'hunter' + '2'}@bucket/a.csv"
    state = renamed(source, weight=["Ada" + "-King"], return_state=True)
    sentence = "weight is of the type list, but it must be text."
    assert (state.is_failed(), sentence in state.message) == (True, True)
    stored = caplog.text + server.http.get(f"/flow_runs/{run_id(state)}").text
    assert "s3://bucket/a.csv" in stored
    assert not any(each in stored for each in ("hunter2", "Ada-King", "Traceback", "pydantic"))


@pytest.mark.parametrize("wrong", [{"clusters": "9:2"}, {"columns": "x,z"}, {"pca": "few"}])
def test_bad_input_is_logged_without_a_traceback(server, tmp_path, caplog, wrong):
    with pytest.raises(InputError) as raised:
        select_clusters(write_blobs(tmp_path / "a.parquet"), **wrong)
    assert (str(raised.value) in caplog.text, "Traceback" in caplog.text) == (True, False)


@pytest.mark.parametrize(
    ("args", "kwargs", "sentence"),
    [
        ((), {}, "select_clusters needs the argument 'source'."),
        (("a",), {"min_shares": 0}, "called 'min_shares'; did you mean 'min_share'?"),
        (("a", 3), {"clusters": 3}, "given clusters twice, by position and by name."),
        (("a",), {"n_neighbors": "many"}, "n_neighbors is 'many', but it must be a whole number."),
        (("a",), {"force": 7}, "force is 7, but it must be True or False."),
        (("a",), {"id": 1.5}, "id is 1.5, but it must be a list of names or text."),
        (("a", range(9, 2)), {}, "give a range from low to high, such as 2:20."),
        ((5,), {}, "For an array, use prefect_kscout.validity.select."),
    ],
)
def test_a_wrong_argument_gets_one_sentence_before_any_server(monkeypatch, args, kwargs, sentence):
    monkeypatch.setattr(sys, "executable", "no-server-can-start")
    with pytest.raises(InputError) as raised:
        select_clusters(*args, **kwargs)
    assert str(raised.value).endswith(sentence)
    assert "\n" not in str(raised.value)


def test_the_command_prepares_its_input_once(server, tmp_path, monkeypatch):
    calls, source = [], write_blobs(tmp_path / "a.parquet")
    for name in ("plan_table", "load_table"):
        real = getattr(reading, name)
        monkeypatch.setattr(reading, name, lambda *a, f=real: calls.append(f.__name__) or f(*a))
    for _ in ("with the variable", "without, as if it had to start a server"):
        assert main(["run", source, "--clusters", "2:4", "--json"]) == 0
        monkeypatch.delenv("PREFECT_API_URL", raising=False)
    assert calls == ["plan_table", "load_table"] * 2


def test_a_missing_block_is_named(server, tmp_path):
    with pytest.raises(InputError, match="no DaskCluster block called 'absent'"):
        select_clusters(write_blobs(tmp_path / "a.parquet"), cluster="absent")
