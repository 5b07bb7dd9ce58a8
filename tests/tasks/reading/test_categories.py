"""Text columns with few values as features."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support.tables import measurements, read, refusal, saved

from prefect_kscout.flows import predict_clusters, select_clusters
from prefect_kscout.tasks import pipelines, select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import load_run

pytestmark = pytest.mark.usefixtures("stages")
ANSWERS = np.array(["Never", "Once in 2 years", "Now and then", "Often", "Always", "None", "Daily"])


def survey(n_rows, n_answers, noise):
    """Ten questions, each row's group, and with chance `noise` a random answer for the group's."""
    rng = np.random.default_rng(n_rows)
    groups, shape = rng.integers(0, 4, n_rows), (n_rows, 10)
    typical = rng.integers(0, n_answers, (4, 10))[groups]
    chosen = np.where(rng.random(shape) < noise, rng.integers(0, n_answers, shape), typical)
    return pd.DataFrame(ANSWERS[chosen]).add_prefix("q"), groups


@pytest.mark.parametrize(
    ("name", "n_answers", "noise"), [("t.csv", 3, 0.15), ("t.xlsx", 5, 0.25), ("t.parquet", 7, 0.3)]
)
def test_a_survey_gives_its_groups(tmp_path, name, n_answers, noise):
    frame, groups = survey(600, n_answers, noise)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.03)
    run = select_table(saved(frame, tmp_path / name), out=tmp_path / "run")
    labels = pd.read_parquet(tmp_path / "run" / "labels")
    assert run.n_clusters == 4
    assert adjusted_rand_score(groups, labels.cluster) > 0.9
    assert_array_equal(labels.n_missing, frame.isna().sum(axis=1))
    assert_array_equal(load_run(tmp_path / "run").predict(frame), labels.cluster)


@pytest.mark.parametrize("n_answers", [2, 3, [2, 2, 3, 3, 4, 4, 5, 6, 7, 7]])
def test_independent_answers_are_one_cluster(n_answers):
    assert select_table(survey(1_000, n_answers, 1.0)[0]).n_clusters == 1


def test_an_unseen_value_counts_as_missing_and_is_never_quoted(tmp_path):
    frame, _ = survey(400, 5, 0.1)
    run = select_table(frame, out=tmp_path / "run")
    new = frame.assign(q3="Twice a week")
    path = saved(new, tmp_path / "new.csv")
    done = pipelines.predict(build_job(path, run=tmp_path / "run", out=tmp_path / "p.parquet"))
    labels = pd.read_parquet(done["labels"])
    assert set(labels.n_missing) == {1}
    assert np.mean(labels.cluster == run.predict(frame)) > 0.98
    assert_array_equal(run.predict(new), labels.cluster)
    assert any(
        each.startswith("unseen_categories") and "'q3' (400)" in each for each in done["warnings"]
    )
    shown = [
        done,
        *(run.result[key] for key in ("columns", "warnings", "scaling_note", "left_out")),
    ]
    assert not any(value in json.dumps(shown) for value in ("Twice", "Never", "Often"))


def test_text_joins_numbers_only_when_it_is_named(tmp_path, small_parts):
    frame = measurements().assign(region=["EU", "NA", " APAC", None] * 30)
    path = saved(frame, tmp_path / "t.csv")
    assert read(path).left_out == {"region": "text"}
    table = read(path, columns="region,income", scale="auto")
    assert table.preprocessing.categories == {"region": ("APAC", "EU", "NA")}
    first = [[0, 1, 0], [0, 0, 1], [1, 0, 0], [np.nan] * 3]
    assert_array_equal(table.originals[:4, :3], first)
    variances = table.features.compute().var(axis=0)
    assert 0.5 < variances[:3].sum() / variances[3] < 2


def test_identifiers_constants_and_free_text_do_not_stand_in_the_way(tmp_path):
    frame = survey(200, 7, 0.5)[0].replace("Daily", "N/A")
    others = {"n": range(200), "wave": 3, "remark": [f"remark {i % 90}" for i in range(200)]}
    table = read(saved(frame.assign(**others, member=["yes", "no"] * 100), tmp_path / "t.csv"))
    assert list(table.preprocessing.inputs) == [*frame, "member"]
    assert list(table.left_out) == list(others)
    assert table.preprocessing.categories["q0"] == tuple(sorted(ANSWERS[:6]))


def test_free_text_alone_is_refused(tmp_path):
    frame = pd.DataFrame({"remark": [f"remark {i}" for i in range(60)]})
    assert "no text with few values" in str(refusal(saved(frame, tmp_path / "t.parquet")))


def test_a_new_value_leaves_the_others_in_their_places(tmp_path):
    frame, _ = survey(400, 3, 0.1)
    before = select_table(frame, out=tmp_path / "run", job="survey")
    frame.loc[:2, "q0"] = "Always"
    after = select_table(frame, out=tmp_path / "run", job="survey")
    assert after.preprocessing.categories["q0"] == (
        *before.preprocessing.categories["q0"],
        "Always",
    )
    assert not after.comparison["changed"]


def test_rows_that_are_near_copies_give_only_their_groups():
    frame, groups = survey(5_000, 7, 0.05)
    assert adjusted_rand_score(groups, select_table(frame).predict(frame)) > 0.99


def test_a_first_row_of_answers_is_not_taken_for_names(tmp_path):
    table = read(saved(survey(100, 3, 0.5)[0], tmp_path / "t.csv", header=False))
    assert (table.n_rows, list(table.preprocessing.inputs)) == (100, [f"x{j}" for j in range(10)])


def test_named_numbers_with_a_worded_answer_are_a_category(tmp_path):
    path = saved(measurements().assign(pets=["0", "1", "2", "3 or more"] * 30), tmp_path / "t.csv")
    assert read(path, columns="age,pets").preprocessing.inputs == {"age": 1, "pets": 4}


def test_no_value_reaches_the_prefect_server(server, tmp_path):
    frame = survey(300, 4, 0.1)[0].replace({"Often": "Llanfair", "Never": "Zyxville"})
    path, run = saved(frame, tmp_path / "t.csv"), tmp_path / "run"
    select_clusters(path, out=run)
    saved(frame.assign(q0="Quuxton"), path)
    state = predict_clusters(run, path, tmp_path / "p.csv", return_state=True)
    assert "Llanfair" in (tmp_path / "p.csv").read_text()
    stored = server.everything(state.state_details.flow_run_id)
    assert b"unseen_categories" in stored
    assert not any(value in stored for value in (b"Llanfair", b"Zyxville", b"Quuxton"))


def test_a_number_that_few_rows_have_does_not_displace_the_answers(tmp_path):
    frame = survey(200, 4, 0.2)[0]
    hours = measurements(200).score.where(np.arange(200) % 5 == 0)
    table = read(saved(frame.assign(hours=hours), tmp_path / "t.csv"))
    assert (table.n_rows, list(table.preprocessing.inputs)) == (200, list(frame))
    assert table.left_out == {"hours": "mostly missing"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("n_values", [2, 7])
@pytest.mark.parametrize("frame", [measurements(), survey(120, 3, 0.2)[0].assign(member=True)])
def test_text_that_one_file_lacks_is_left_out_in_either_order(tmp_path, suffix, n_values, frame):
    wider = frame.assign(extra=ANSWERS[np.arange(120) % n_values])
    for order, frames in enumerate([(frame, wider), (wider, frame)]):
        for i, each in enumerate(frames):
            saved(each, tmp_path / str(order) / f"{i}.{suffix}")
        table = read(tmp_path / str(order))
        assert (table.n_rows, "extra" in table.preprocessing.inputs) == (240, False)
        assert "columns_differ" in [each.code for each in table.warnings]


@pytest.mark.parametrize("spelling", [("no", "yes"), (0, 1), (1, 2)])
def test_a_flag_joins_the_answers_however_it_is_written(tmp_path, spelling):
    frame = survey(200, 4, 0.2)[0].assign(member=spelling * 100)
    assert list(read(saved(frame, tmp_path / "t.csv")).preprocessing.inputs) == list(frame)
