"""A small, far cluster spoils neither the description of the others nor its own."""

import numpy as np
import pandas as pd
import pytest
from support.outputs import run_of

from prefect_kscout.validity import InputError, select
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.describing import profiling
from prefect_kscout.validity.output.runs import build_run


def table(centers, sizes, widths=1.0):
    labels = np.repeat(range(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(labels), 3))
    rows = np.array(centers)[labels] + noise * np.broadcast_to(widths, len(sizes))[labels, None]
    return pd.DataFrame(rows, columns=list("abc"))


def test_the_others_keep_their_names_their_digits_and_their_picture():
    centers = [[0, 0, 0], [10, 0, 0], [0, 10, 0], [10, 10, 10], [50_000] * 3]
    X = table(centers, [400] * 4 + [25]) / 100
    run = run_of(X, 5)
    highest, far = run.predict(X.iloc[[1599, 1600]]).tolist()
    assert run.names[highest].startswith("high c (0.10")
    assert run.density.far_clusters == [far]
    assert len(run.density.peaks) == 4
    page = report.to_markdown(run)
    assert f"Cluster {far} lies far outside the picture." in page
    assert "| 0.100 |" in page


def test_the_report_says_why_the_chosen_count_has_no_score():
    X = table([[0] * 3, [40] * 3], [1500, 25])
    run = build_run(select(X, clusters="2:4", indices=[]), X)
    assert run.n_clusters == len(run.density.peaks) == 2
    assert "The default rule has no score at 2, where only small" in report.to_markdown(run)


@pytest.mark.parametrize("width", [0.1, 1, 5])
def test_a_cluster_that_the_sample_misses_has_a_radius_of_its_own(monkeypatch, width):
    monkeypatch.setattr(profiling, "_SAMPLE_ROWS", (100, 100))
    run = run_of(table([[0] * 3, [300] * 3], [3000, 40], [1, width]), 2)
    new = 300 + width * np.random.default_rng(1).normal(size=(2000, 3))
    assert run.assign_features(new).outlier.mean() < 0.03
    assert run.assign_features(new + 5 * width).outlier.mean() > 0.97
    with pytest.raises(InputError, match="3"):
        run.assign_features(np.ones((5, 7)))
