"""A job that runs again and again: the gate, its ids, its name, and drift at prediction."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from support.clusters import CENTERS, blob_table
from support.platform import ROOT

from prefect_kscout.flows.cli.commands import main
from prefect_kscout.tasks import pipelines, select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import InputError, load_run
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.storing import list_runs, use_run

QUICK = {"clusters": "2:6", "algorithm": "kmeans", "indices": "nni"}
FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture(autouse=True)
def no_figures(monkeypatch, stages):
    """Drawing takes most of a small run's time."""
    monkeypatch.setattr(report, "to_html", lambda run: "")


@pytest.fixture
def night(tmp_path):
    def run(frame, name="data", **options):
        frame.to_parquet(source := tmp_path / f"{name}.parquet")
        return select_table(source, **{"out": tmp_path / "out"} | QUICK | options)

    return run


def predicted(run_folder, frame, out):
    result = pipelines.predict(build_job(frame, run=run_folder, out=out))
    return result, pd.read_parquet(result["labels"])


def codes(result):
    return {each.partition(":")[0] for each in result["warnings"]}


@pytest.mark.parametrize("options", [{}, {"columns": "a,b,c"}])
@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda frame: frame[::60], "3 usable rows, under half of the 180"),
        (lambda frame: frame.assign(b=0.0, c=0.0), "constant: b, c"),
        (lambda frame: frame * 0, "constant: a, b, c"),
        (lambda frame: frame.assign(c=frame.c[::5]), "mostly missing: c"),
        (lambda frame: frame.assign(c=frame.c.where(frame.index % 20 == 0, 0)), "constant: c"),
    ],
)
def test_broken_input_is_held_and_the_good_model_stays(night, tmp_path, broken, reason, options):
    good = night(blob_table(), **options)
    held = night(broken(blob_table(seed=1)), clusters=None, **options)
    assert reason in held.held[0]
    assert load_run(tmp_path / "out").id == good.id
    assert load_run(held.result["files"]["result"].removesuffix("result.json")).id == held.id
    assert night(blob_table(seed=2), **options).comparison["previous_run_id"] == good.id


def test_a_held_run_exits_3_and_names_the_command_that_accepts_it(night, tmp_path, capsys):
    good, out = night(blob_table()), str(tmp_path / "out")
    blob_table().drop(columns="c").to_parquet(source := tmp_path / "data.parquet")
    command = ["run", str(source), "--out", out, "--clusters", "2:4", "--no-prefect"]
    assert main(command) == 3
    message = capsys.readouterr().err
    assert "gone: c" in message
    assert main(["history", out, "--json"]) == 0
    held, current = json.loads(capsys.readouterr().out)
    assert (held["status"], current["status"], current["run_id"]) == ("held", "current", good.id)

    assert main(shlex.split(message.partition("with: kscout ")[2])) == 0
    assert (load_run(out).id, load_run(out).held) == (held["run_id"], [])
    assert "held" not in codes(load_run(out).result)
    assert main(["use", out, good.id]) == 0
    assert main(["use", out, "../out"]) == main(["history", str(tmp_path)]) == 2
    assert main([*command, "--force", "--keep", "2"]) == 0
    capsys.readouterr()
    assert main(["history", out]) == 0
    assert f"{load_run(out).id} data-parquet" in " ".join(capsys.readouterr().out.split())
    assert [run["status"] for run in list_runs(out)] == ["current", "earlier"]


def test_a_damaged_run_does_not_open_the_gate(night, tmp_path):
    first, second, out = night(blob_table()), night(blob_table(seed=1)), tmp_path / "out"
    (out / "_kscout-history" / second.id / "model.npz").unlink()
    assert night(blob_table()[::60]).comparison["previous_run_id"] == second.id
    (out / "model.npz").unlink()
    held = night(blob_table()[::60])
    assert (bool(held.held), held.comparison["previous_run_id"]) == (True, first.id)


def test_a_least_share_asks_anew_and_describing_does_not(night):
    def frame(seed):
        return blob_table(seed=seed).assign(kind=["new", "old"] * 90)

    night(frame(0))
    assert night(frame(1), describe="kind").result["previous"] == "kept"
    assert night(frame(2), min_share=0.1).result["previous"] is None


@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c"]])
def test_many_more_rows_with_missing_values_are_drift(night, tmp_path, columns):
    night(blob_table())
    (frame := blob_table(seed=1)).loc[::3, columns] = np.nan
    result = predicted(tmp_path / "out", frame, tmp_path / "labels.parquet")[0]
    assert (result["drifted"], "drift_missing" in codes(result)) == (True, True)


def test_sound_changes_and_other_jobs_are_not_held(night):
    rare = np.where(np.arange(180) < 3, np.arange(180) + 0.5, 0.0)
    night(blob_table().assign(d=rare), columns="a,b,c,d")
    assert not night(blob_table().assign(d=0.0), columns="a,b,c,d").held
    assert not night(blob_table((3, 4)).assign(d=0.0), exclude="c").held
    assert not night(blob_table(each=5), name="other").held
    assert not night(blob_table(), filter="a > 20").held
    # The first job's last good run is still what it is judged against.
    assert night(blob_table(each=5)).held


def test_a_job_is_named_by_its_rows_unless_a_name_is_given(night, tmp_path, monkeypatch):
    plain, some, others = (build_job("a.csv", filter=each).name for each in (None, "x>1", "x>2"))
    assert plain.shown == "a-csv"
    assert len({plain.shown, some.shown, others.shown}) == 3
    assert build_job("./a.csv").name.key == plain.key != build_job("b/a.csv").name.key
    night(blob_table(), name="monday", job="Shops", out=None)
    held = night(blob_table(each=5), name="tuesday", job="Shops", out=None)
    assert (held.result["job"], bool(held.held)) == ("shops", True)
    with pytest.raises(InputError, match="--job"):
        build_job("a.csv", job="../up")


@pytest.mark.parametrize(
    "wrong", [{"force": "no"}, {"by": ["a"]}, {"filter": 3}, {"seed": 1}, {"labels": "a"}]
)
def test_a_call_without_a_flow_names_a_wrong_argument(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        select_table(blob_table(), **wrong)


def test_an_id_is_never_used_again(night, tmp_path):
    first = night(blob_table((0, 1, 2, 3)))
    (retired,) = first.predict(CENTERS[3:4])
    assert night(blob_table((0, 1, 2))).comparison["gone_clusters"] == [retired]
    assert night(blob_table((0, 1, 2, 4))).comparison["new_clusters"] == [4]
    use_run(tmp_path / "out", first.id)
    swapped = night(blob_table((0, 1, 2, 4), seed=1))
    change = swapped.comparison
    assert (change["new_clusters"], change["gone_clusters"]) == ([5], [retired])
    assert (change["changed"], change["agreement"]) == (True, 0.75)
    assert [point["run_id"] for point in swapped.result["timeline"]] == [first.id, swapped.id]
    assert "![The job's count and cluster sizes" in report.to_markdown(swapped)


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"pca": 2}])
def test_the_previous_view_and_model_stay_until_the_data_moves(night, options):
    first, second = (night(blob_table(seed=seed), **options) for seed in range(2))
    assert (first.result["previous"], second.result["previous"]) == (None, "kept")
    assert second.preprocessing.has_features_of(first.preprocessing)
    assert not second.comparison["changed"]
    forced = night(blob_table(seed=1), force=True, **options)
    assert (forced.result["previous"], forced.result["resumed"]) == (None, [])
    moved = night(blob_table((0, 1, 2, 3)) * [1, 1, 100], **options)
    assert not moved.preprocessing.has_features_of(forced.preprocessing)
    assert night(blob_table((0, 1, 2, 3)), clusters="2:3", **options).result["previous"] is None


def test_a_column_that_a_few_rows_decide_stays_in_or_out(night):
    rare = np.where(np.arange(180) < 12, np.arange(180) + 0.5, 0.0) / 100
    night(blob_table().assign(d=rare, e=0.0), scale="none")
    second = night(
        blob_table(seed=1).assign(d=np.minimum(rare, 0.005), e=np.minimum(rare, 0.02)), scale="none"
    )
    assert (second.columns, second.result["previous"]) == (list("abcd"), "kept")


def test_fresh_samples_keep_the_count_and_a_new_class_shows_at_once(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from nightly import nights
    from sklearn.datasets import load_breast_cancer

    found = nights("tables", *load_breast_cancer(return_X_y=True), count=2, indices="nni")
    assert (found["count changes"], found["held"], found["new class reported"]) == (0, 0, True)


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_version_1_folder_serves_as_the_previous_run(tmp_path, request, place):
    out, options, credentials = shutil.copytree(FIXTURES / "run-v1", tmp_path / "out"), None, None
    old, rows = load_run(out), pd.read_csv(FIXTURES / "run-v1.csv")
    result, labels = predicted(out, rows, tmp_path / "labels.parquet")
    assert (result["outlier_share"], labels.outlier.isna().all()) == (None, True)
    if place == "s3":
        bucket = request.getfixturevalue("s3")
        bucket.fs.put(str(out), out := f"{bucket.url}/out", recursive=True)
        options, credentials = bucket.options, {"s3": bucket.options}

    def night(frame):
        frame.to_csv(source := old.result["source"], index=False)
        settings = QUICK | {"clusters": "2:4", "scale": "standard"}
        return pipelines.select(build_job(source, out=out, credentials=credentials, **settings))[0]

    assert night(rows[:20]).held
    new = night(rows)
    assert (new.result["previous"], new.comparison["agreement"]) == ("kept", 1)
    assert [run["status"] for run in list_runs(out, options)] == ["current", "held", "earlier"]
    use_run(out, old.id, options)
    assert load_run(out, options).id == old.id


@pytest.mark.parametrize(("algorithm", "width"), [("kmeans", 3), ("spectral", 3), ("spectral", 80)])
def test_rows_are_judged_against_their_own_clusters_spread(night, tmp_path, algorithm, width):
    def rows(seed, spreads=(0.3, 3.0)):
        noise = np.random.default_rng(seed).normal(size=(1000, width))
        wide = np.arange(1000)[:, None] % 2
        return pd.DataFrame(50 + 40 * wide + noise * np.choose(wide, spreads)).add_prefix("x")

    run = night(rows(0), algorithm=algorithm, clusters="2", scale="none")
    assert (run.model.candidate.axes is not None) == (width > 64)
    out = tmp_path / "labels.parquet"
    result, labels = predicted(tmp_path / "out", rows(1), out)
    assert (result["drifted"], codes(result)) == (False, set())
    assert result["outlier_share"] == labels.outlier.mean() < 0.02
    assert labels.outlier.equals(labels.distance > 1)
    assert labels.margin.between(0.5, 1).all()

    result, labels = predicted(tmp_path / "out", rows(2, spreads=(3.0, 3.0)), out)
    assert labels.outlier[::2].mean() > 0.9 > 0.05 > labels.outlier[1::2].mean()
    assert codes(result) == {"drift_outliers"}
    assert predicted(tmp_path / "out", rows(3) * 0, out)[1].outlier.all()
    assert codes(predicted(tmp_path / "out", rows(4)[::2], out)[0]) == {"drift_shares"}


def test_training_labels_mark_far_rows_and_leave_unusable_ones_null(night, tmp_path):
    frame = blob_table(each=200)
    frame.loc[:11] = np.random.default_rng(0).uniform(-90, -20, (12, 3))
    frame.loc[20] = np.nan
    warnings = night(frame, clusters="3", scale="none").warnings
    assert any(each.startswith("outliers: ") and "`outlier`" in each for each in warnings)
    labels = pd.read_parquet(tmp_path / "out" / "labels")
    assert labels.outlier[:12].all()
    assert labels.loc[20, ["cluster", "distance", "margin", "outlier"]].isna().all()
    assert labels.outlier[21:].sum() < 6
