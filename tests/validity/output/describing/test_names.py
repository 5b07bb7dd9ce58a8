import numpy as np
import pandas as pd
import pytest
from support.clusters import blob_table
from support.outputs import run_of

from prefect_kscout.validity import load_run, select
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.names import name_clusters
from prefect_kscout.validity.output.describing.summaries import Shares, Words
from prefect_kscout.validity.output.storing import save_run


def shoppers(seed=0, income=(20e3, 80e3, 80e3), age=(25, 25, 65)):
    rng = np.random.default_rng(seed)
    means = np.repeat(np.c_[income, age, np.zeros(3)], [90, 70, 50], axis=0)
    return pd.DataFrame(rng.normal(means, [2e3, 2, 1]), columns=["income", "age", "noise"])


def run_on(frame, c=3, previous=None):
    scaled = Preprocessing(dict.fromkeys(frame, 1), spread=np.array([2e3, 2, 1]))
    return run_of(frame, c, scaled, previous)


def test_a_name_states_the_means_that_set_a_cluster_apart():
    run = run_on(shoppers())
    assert [set(name.split(", ")) for name in run.names] == [
        {"low income (20,000)", "low age (25)"},
        {"high income (80,000)", "low age (25)"},
        {"high income (80,000)", "high age (65)"},
    ]
    assert set(run.public_names[2].split(", ")) == {"high income", "high age"}


def test_a_name_is_kept_while_it_is_true(tmp_path):
    save_run(first := run_on(shoppers()), None, tmp_path)
    later = shoppers(1, income=(22e3, 83e3, 83e3), age=(25, 25, 67))[::-1]
    assert run_on(later).names != first.names
    assert run_on(later, previous=load_run(tmp_path)).names == first.names

    older = run_on(shoppers(2, age=(25, 25, 95)), previous=first)
    assert older.names[:2] == first.names[:2]
    assert older.names[2] == first.names[2].replace("(65)", "(95)")


@pytest.mark.parametrize(("before", "after"), [(80e3, 92e3), (80e3, 70e3)])
def test_a_kept_name_corrects_a_figure_that_has_moved(before, after):
    first = run_on(shoppers(income=(20e3, before, 80e3)))
    second = run_on(shoppers(income=(20e3, after, 80e3)), previous=first)
    assert second.names[1] == first.names[1].replace(f"{before:,.0f}", f"{after:,.0f}")
    assert second.names[1] != first.names[1]


def names_of(*summaries, previous=()):
    return name_clusters(summaries, [0, 1], dict(enumerate(previous)), complete=True)


def answers(column, first, second=0.0):
    """Two clusters of one size, with these shares of "yes"."""
    shares = np.array([[first], [second]])
    return Shares(column, ["yes"], shares, shares.mean(axis=0), np.ones(2))


def test_a_category_of_a_minority_is_named_with_its_share():
    most = names_of(answers("member", 0.9))
    assert most[0].text == names_of(answers("member", 0.7), previous=most)[0].text == "member: yes"
    for previous in ((), most):
        assert names_of(answers("member", 0.4), previous=previous)[0].text == "member: yes (40%)"


def test_long_questions_are_named_by_the_words_that_differ():
    question = "Would you say that our {} is good value for the money?".format
    names = names_of(answers(question("delivery"), 1), answers(question("support"), 0, 1))
    assert [name.text for name in names] == ["delivery: yes", "support: yes"]


def test_a_name_prefers_another_word_to_a_plural():
    words = [(each, 0.5, 0.0) for each in ("ticks", "tick", "minor", "major")]
    assert names_of(Words("text", [words, []], 100))[0].text == "ticks/minor/major"


def test_a_cluster_that_was_split_is_named_anew():
    frame = shoppers()
    assert {*run_on(frame, 3, previous=run_on(frame, 2)).names} == {*run_on(frame).names}


def test_a_skewed_column_names_its_low_cluster():
    rng = np.random.default_rng(0)
    spend = np.exp(rng.normal(np.repeat([3, 6, 12], [200, 200, 10]), 0.1))
    logs = Preprocessing({"spend": 1}, pivot=np.zeros(1), knee=np.ones(1))
    run = run_of(pd.DataFrame({"spend": spend}), 3, logs)
    assert "low spend (20)" in run.names[run.profile.means.argmin()]


@pytest.mark.parametrize("inputs", [{"embedding": 6}, {f"dim_{i}": 1 for i in range(48)}])
def test_the_coordinates_of_a_vector_name_nothing(inputs):
    plain = Preprocessing(inputs)
    X = np.repeat(np.eye(3, len(plain.columns)), 20, axis=0)
    run = run_of(pd.DataFrame(X, columns=plain.columns), 3, plain, rule="auto")
    assert run.names == run.public_names == ["cluster 0", "cluster 1", "cluster 2"]


def test_many_clusters_in_one_long_column_have_short_distinct_names():
    frame = pd.DataFrame({"a very long name\n" * 9: np.repeat(np.arange(30.0), 6)})
    run = run_of(frame, 30, rule="auto")
    for names in (run.names, run.public_names):
        assert len(set(names)) == 30
        assert all(len(name) < 60 and name.isprintable() for name in names)


def test_a_saved_selection_is_named_from_its_centres(tmp_path):
    select(blob_table((0, 1)), clusters=[2], indices=[]).save(tmp_path)
    names = sorted(name.partition(" (")[0] for name in load_run(tmp_path).result["names"])
    assert names == ["high a", "low a"]
