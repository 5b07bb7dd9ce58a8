"""One answer for each value of a column."""

import numpy as np
import pandas as pd
import pytest
from support.clusters import blob_table

from prefect_kscout.tasks import grouping, pipelines, resume, select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import InputError, load_run, selection
from prefect_kscout.validity.output import report

QUICK = {"clusters": "2:5", "algorithm": "kmeans", "indices": "nni"}
NORTH, SOUTH = "<b>north</b>", "-1"


def shops(seed=0, **more):
    """Two groups in other units and with other counts, and one of two rows, shuffled."""
    groups = {NORTH: blob_table((0, 1), seed=seed), SOUTH: blob_table(seed=seed) * [1, 1e3, 1]}
    groups |= {"tiny": blob_table()[:2], **more}
    frame = pd.concat([rows.assign(region=name) for name, rows in groups.items()])
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def answers(run):
    return {
        name: (each["n_clusters"], each.get("centers"))
        for name, each in run.result["groups"].items()
    }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    shops().to_csv(folder / "shops.csv", index=False)
    return select_table(folder / "shops.csv", by="region", out=folder / "out", **QUICK), folder


def test_each_group_gets_the_answer_that_it_would_get_alone(saved):
    (run, folder), frame = saved, shops()
    labels, groups = pd.read_parquet(folder / "out" / "labels"), run.result["groups"]
    assert labels.region.tolist() == frame.region.tolist()
    for name, count in ((NORTH, 2), (SOUTH, 3)):
        rows = frame[frame.region == name]
        alone = select_table(rows, resume=False, **QUICK)
        assert groups[name]["n_clusters"] == count
        np.testing.assert_allclose(groups[name]["centers"], alone.result["centers"])
        assert labels.cluster[rows.index].tolist() == alone.predict(rows).tolist()
    assert (groups["tiny"]["n_rows"], groups["tiny"]["n_clusters"]) == (2, None)
    assert "Too few rows" in groups["tiny"]["error"]
    assert labels.cluster.isna().equals(frame.region == "tiny")
    assert run.warnings[0].startswith("groups_skipped: 1 of 3")


def test_each_group_is_described_on_its_own_rows():
    frame = shops().assign(kind=lambda frame: np.where(frame.a > 15, "east", "west"))
    run = select_table(frame, by="region", describe="kind", resume=False, **QUICK)
    assert [each.column for each in run.groups[SOUTH].described] == ["kind"]
    assert len(run.result["groups"][NORTH]["typical_rows"]) == 2


def test_only_the_saved_page_names_the_groups(saved):
    run, folder = saved
    assert "&lt;b&gt;north" in (folder / "out" / "report.html").read_text()
    assert "north" not in report.to_markdown(run)


def test_predict_sends_each_row_to_its_groups_model(saved, tmp_path):
    out, frame = saved[1] / "out", shops(seed=1, west=blob_table(each=2))
    result = pipelines.predict(build_job(frame, run=out, out=tmp_path / "new.parquet"))
    labels, run = pd.read_parquet(result["labels"]), load_run(out)
    assert labels.cluster.fillna(-1).tolist() == run.predict(frame).tolist()
    south = frame[frame.region == SOUTH]
    assert labels.cluster[south.index].tolist() == run.groups[SOUTH].predict(south).tolist()
    assert labels.cluster.isna().equals(frame.region.isin(["tiny", "west"]))
    assert (result["drifted"], result["warnings"][0][:22]) == (False, "unknown_groups: 8 rows")
    with pytest.raises(InputError, match="no column 'region'"):
        pipelines.predict(build_job(blob_table(), run=out, out=tmp_path / "new.parquet"))


def test_groups_have_a_past_and_a_gate(tmp_path):
    def night(frame):
        return select_table(frame, by="region", out=tmp_path, **QUICK)

    night(shops(west=blob_table((0, 1))))
    second = night(shops(seed=1))
    assert second.result["groups"][SOUTH]["previous"] == "kept"
    assert (second.comparison["n_changed_groups"], second.comparison["n_gone_groups"]) == (0, 1)
    assert night(shops(west=blob_table((0, 1)))).groups["west"].cluster_ids == [2, 3]
    assert night(shops()[:100]).held
    with pytest.raises(InputError, match="No group of 'region' can be clustered"):
        night(shops().assign(region=lambda frame: frame.index // 2))


def test_a_group_whose_input_breaks_keeps_its_model_and_the_rest_go_on(tmp_path):
    def night(west, seed, **options):
        frame = shops(seed, west=west, east=blob_table())
        return select_table(frame, by="region", out=tmp_path, **QUICK, **options), frame

    good = night(blob_table(), 0)[0].groups["west"]
    for seed, broken in enumerate(
        [blob_table()[::60], blob_table()[::90], blob_table().assign(b=0.0)], 1
    ):
        run, frame = night(broken, seed)
        west = load_run(tmp_path).groups["west"]
        assert (run.held, west.result["centers"]) == ([], good.result["centers"])
        assert [each.partition(":")[0] for each in west.warnings].count("held") == 1
        assert any(each.startswith("groups_held: The input of 1 of 5") for each in run.warnings)
        assert (run.comparison["changed"], run.groups[SOUTH].held) == (False, [])
        labels = pd.read_parquet(tmp_path / "labels").cluster[frame.region == "west"]
        assert labels.tolist() == good.predict(frame[frame.region == "west"]).tolist()
    assert not night(blob_table(seed=4), 4)[0].groups["west"].held
    assert night(blob_table(each=9), 5, force=True)[0].groups["west"].result["n_rows"] == 27


@pytest.mark.parametrize("values", [[1.0, 2.0], [True, False], pd.date_range("2024", periods=2)])
def test_a_group_is_the_same_in_another_file_format(values, tmp_path):
    frame = pd.concat([blob_table(seed=i).assign(key=value) for i, value in enumerate(values)])
    frame.to_csv(text := tmp_path / "a.csv", index=False)
    options = {"by": "key", "job": "keys", "out": tmp_path / "out"} | QUICK
    run = select_table(frame, **options)
    result = pipelines.predict(build_job(text, run=options["out"], out=tmp_path / "a.parquet"))
    assert result["warnings"] == []
    assert pd.read_parquet(result["labels"]).cluster.tolist() == run.predict(frame).tolist()
    change = select_table(text, **options).comparison
    assert (change["changed"], change["agreement"]) == (False, 1)


def test_a_rerun_fits_only_the_groups_that_were_not_finished(saved, stages, monkeypatch):
    monkeypatch.setattr(resume, "MAX_ENTRIES", 2)  # fewer than the run's tasks
    source, fitted, fit = saved[1] / "shops.csv", [], selection.fit
    assert select_table(source, by="region", **QUICK).result["resumed"] == []
    max(stages.iterdir(), key=lambda entry: entry.stat().st_size).unlink()
    monkeypatch.setattr(selection, "fit", lambda *args: fitted.append(1) or fit(*args))
    again = select_table(source, by="region", **QUICK)
    assert (again.result["resumed"], len(fitted)) == (["groups"], 1)
    assert answers(again) == answers(saved[0])
    assert again.predict(shops()).tolist() == saved[0].predict(shops()).tolist()


def test_one_group_among_many_that_needs_another_view_gets_it(monkeypatch):
    """Its units suggest the raw view, where wide noise hides all but two of its clusters."""
    monkeypatch.setattr(grouping, "CPU_COUNT", 1)  # spares starting processes
    rng = np.random.default_rng(0)
    corners = np.repeat([[0, 0], [0, 9], [30, 0], [30, 9]], 100, axis=0)
    X = np.c_[corners + rng.normal(0, 0.3, (400, 2)), rng.uniform(-20, 20, (400, 3))]
    odd = pd.DataFrame(X).add_prefix("x")
    plain = blob_table((0, 1), each=50).to_numpy()[:, [0, 1, 2, 1, 2]]
    usual = [pd.DataFrame(plain).add_prefix("x").assign(region=f"shop {i}") for i in range(33)]
    frame = pd.concat([*usual, odd.assign(region="the odd one")])
    found = select_table(frame, by="region", resume=False, **QUICK).groups["the odd one"]
    alone = select_table(odd, resume=False, **QUICK)
    assert (found.n_clusters, found.result["scaling"]) == (4, "standard")
    assert found.predict(odd).tolist() == alone.predict(odd).tolist()


def test_workers_give_the_same_answers(saved, process_client):
    run = select_table(saved[1] / "shops.csv", by="region", resume=False, **QUICK)
    assert answers(run) == answers(saved[0])


def test_local_processes_give_the_same_answers(saved, monkeypatch):
    monkeypatch.setattr(grouping, "_GROUPS_PER_PROCESS", 1)
    monkeypatch.setattr(grouping, "CPU_COUNT", 2)
    run = select_table(saved[1] / "shops.csv", by="region", resume=False, **QUICK)
    assert answers(run) == answers(saved[0])
