import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support.clusters import blob_table
from support.outputs import run_of

from prefect_kscout.validity import Score, select
from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.describing.density import estimate_density
from prefect_kscout.validity.output.formatting import number
from prefect_kscout.validity.output.report import figures
from prefect_kscout.validity.output.runs import build_run
from prefect_kscout.validity.record import Context

NAMES = [
    "<script>document.title='ran'</script><img src=x> &amp;",
    "a|b\n\n# **c** [d](e) `f` ~~g~~ _h_ \\",
    r"$\frac{$ www.example.com",
]


@pytest.fixture(scope="module")
def awkward():
    """A second run on awkward names, with one row in a cluster of its own."""
    frame = blob_table(columns=NAMES)
    found = select(frame, clusters=[3], indices=["dunn"])
    frame.loc[len(frame)] = 777.0
    centers = np.vstack([found.centers, [777.0] * 3])
    centers -= found.model.origin
    candidate, sizes = Candidate.from_centers("kmeans", centers), np.r_[found.sizes, 1]
    chosen = replace(found.chosen, candidate=candidate, centers=centers, sizes=sizes)
    found = replace(found, chosen=chosen, levels=[4])
    context = {
        "source": NAMES[1],
        "left_out": {NAMES[0]: "text"},
        "warnings": [Notice("odd", NAMES[1])],
    }
    return build_run(found, frame, context=context, previous=build_run(found, frame))


@pytest.fixture(scope="module")
def selection():
    return select(blob_table(), clusters="2:6", indices=["dunn"])


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def without_pictures(text):
    return re.sub(r"base64,[\w+/=]+", "", text)


def test_names_stay_text_in_markdown(awkward):
    markup = MarkdownIt().enable(["table", "strikethrough"]).render(report.to_markdown(awkward))
    cells = [text_of(cell) for cell in re.findall(r"<td[ >].*?</td>", markup)]
    assert all(" ".join(name.split()) in cells for name in NAMES)
    assert not re.search(r"<(script|a|em|s)\b", markup)
    assert (markup.count("<h1>"), markup.count("<img")) == (1, 2)
    assert "<code>www.example.com</code>" in markup  # or GitHub's dialect would link it


def test_a_phone_shows_names_as_text_every_picture_and_every_column(awkward, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    page = report.to_html(awkward)
    assert not re.search(r'(src|href)="(?!data:)', page)
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text(
        "<iframe src=report.html width=390 onload='d = this.contentDocument; "
        'd.querySelectorAll("details").forEach(each => each.open = true); '
        "document.body.textContent = "
        "JSON.stringify([d.title, d.scripts.length, [...d.images].map(i => i.naturalWidth), "
        '[...d.querySelectorAll("td")].map(c => [c.textContent, c.getBoundingClientRect()])'
        "])'></iframe>"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/p"]
    dom = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=90, check=True
    ).stdout.decode()
    title, scripts, widths, cells = json.loads(text_of(dom))
    assert (title, scripts) == ("kscout: 4 clusters", 0)
    assert len(widths) == page.count("<img") > 2 and min(widths) > 400
    assert set(NAMES) < {text for text, _ in cells}
    assert 300 < max(box["right"] for _, box in cells) <= 390
    assert all(box["width"] > 12 for text, box in cells if len(text) > 2)


def test_a_tiny_cluster_shows_no_values(awkward):
    assert awkward.profile.means[3] == pytest.approx(777)
    markdown = without_pictures(report.to_markdown(awkward)).partition("## What each index")[0]
    assert "777" not in markdown
    assert markdown.count("fewer than 5 rows") == 2  # the profile and the drift


def test_lone_rows_are_not_drawn():
    crowd = np.random.default_rng(0).normal(size=(60, 2))
    density = estimate_density(np.vstack([crowd, [[30, 30]] * 2]), np.repeat([0, 1], [60, 2]))
    assert list(density.peaks) == [0]
    assert not density.levels[density.owners == 1].any()


def test_the_traits_are_in_original_units():
    frame = blob_table((0, 1), columns=["income", "b", "c"]) * [1000, 1, 0]
    markdown = report.to_markdown(run_of(frame, 2))
    line = next(line for line in markdown.splitlines() if line.startswith("| income |"))
    assert f"| {round(frame.income[60:].mean(), -2):,.0f} |" in line
    assert not re.search("(high|low) c", markdown)


def test_every_kind_of_score_is_marked(selection):
    changes = [
        {"dunn": Score(0.5, "estimate", 0.01)},
        {"dunn": Score(0.25, "upper_bound")},
        {"dunn": Score(np.inf), "nni": Score(np.inf, "lower_bound", log=900.0)},
        {"dunn": Score.undefined("why")},
        {"dunn": Score(2.0, "lower_bound")},
    ]
    rows = [
        row._replace(scored=replace(row.scored, scores=row.scored.scores | change))
        for row, change in zip(selection.rows, changes, strict=True)
    ]
    odd = replace(selection, rows=rows, estimated_picks=["dunn"])
    table = odd.table
    legend = {text.get_text() for text in report.plot_curves(odd).legends[0].get_texts()}
    assert {"estimate ± 2 s.e.", "at least", "at most", "infinite"} < legend
    run = build_run(odd)
    markdown = report.to_markdown(run)
    for text in ("≈ 0.5000 ± 0.010", "≤ 0.2500", "≥ exp(900.0)", "undefined", "(from estimates)"):
        assert text in markdown
    assert run.warnings == selection.warnings
    rows = json.loads(json.dumps(report.candidate_rows(run.result), allow_nan=False))
    assert [row["c"] for row in rows if row["chosen"]] == [selection.n_clusters]
    assert rows[0]["inertia"] == float(f"{table[0]['inertia']:.4g}") != table[0]["inertia"]


@pytest.mark.parametrize(
    ("X", "clusters", "expected"),
    [
        (np.ones((40, 2)), None, "No clusters"),
        (np.random.default_rng(0).normal(size=(200, 1)), "2:4", "with column 0 across."),
        (np.repeat(np.eye(3), 20, axis=0), "2:5", "infeasible"),
        (np.repeat(np.eye(2, 768), 20, axis=0), [2], "coordinates mean nothing one by one"),
        (pd.DataFrame(np.repeat(np.eye(2, 31), 20, axis=0)), [2], "These 30 of 31 columns"),
    ],
)
def test_odd_data_gets_a_whole_report(X, clusters, expected):
    run = build_run(select(X, clusters=clusters, indices=[]), X)
    assert expected in report.to_markdown(run)
    assert all(run.figures.values())
    assert not any("failed" in warning for warning in run.warnings)


def test_splits_follow_the_ids_that_the_clusters_keep():
    first = run_of(blob_table((0, 1, 2)), 3)
    frame = blob_table((2, 2, 2, 1, 1, 0), seed=1)
    found = select(frame, clusters=[3], indices=[])
    assert found.sizes.tolist() == [180, 120, 60]
    splits = [
        {"coarse": 2, "fine": 3, "estimated": False, "rows": [[180, 0, 60], [0, 120, 0]]},
        {
            "coarse": 3,
            "fine": 4,
            "estimated": False,
            "rows": [[90, 90, 0, 0], [0, 0, 120, 0], [0, 0, 0, 60]],
        },
    ]
    run = build_run(found, frame, context={"splits": splits}, previous=first)
    assert run.sizes.tolist() != found.sizes.tolist()
    assert np.sum(run.splits[0]["rows"], axis=0).tolist() == run.sizes.tolist()
    assert np.sum(run.splits[1]["rows"], axis=1).tolist() == run.sizes.tolist()
    largest = f"{run.sizes.argmax()} · {run.public_names[run.sizes.argmax()]}"
    markdown = report.to_markdown(run)
    assert f"| 2a | 240 | {largest}: 75%; " in markdown
    assert f"| {largest} | 180 | 4a: 50%; 4b: 50% |" in markdown


@pytest.mark.parametrize(
    ("which", "kind"), [((0, 1, 2), "Natural clusters"), ((0,) * 3, "Cuts of one blob")]
)
def test_the_report_says_whether_the_clusters_are_natural(which, kind):
    assert f"| **{kind}** |" in report.to_markdown(run_of(blob_table(which), 3, rule="auto"))


def test_a_failed_figure_is_a_warning_and_each_is_drawn_once(monkeypatch):
    calls = []
    monkeypatch.setattr(figures, "curves", lambda result: calls.append(1) or 1 / 0)
    run = run_of(blob_table(), 3)
    assert report.to_html(run).count("<img") == 1
    assert "curves could not be drawn" in report.to_markdown(run)
    assert calls == [1]


def test_a_selection_shows_itself_in_a_notebook(selection):
    assert selection.plot()._repr_png_().startswith(b"\x89PNG")
    assert "<h1>3 clusters</h1>" in selection._repr_html_()


def test_scores_of_other_labels():
    scores = {"nni": Score(np.inf, log=800.0), "dunn": Score.undefined("one <cluster>")}
    context = Context(source="a_b.csv", n_rows=1000, columns=None, warnings=[], timings={})
    markdown = report.scores_markdown(scores, context)
    for text in ("exp(800.0)", "one &lt;cluster&gt;", "a_b.csv · 1,000 rows"):
        assert text in markdown
    assert pd.DataFrame(report.index_rows(scores)).status.tolist() == ["overflow", "undefined"]


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (81234.5, 2e4, "81,200"),
        (1e8 + 0.256, 1, "100,000,000.26"),
        (-2e-7, 1, "-2.00e-07"),
        (9.9996, 1e3, "10.0"),
        (1968.42, 12, "1968.4"),
    ],
)
def test_numbers_keep_the_digits_that_tell_clusters_apart(value, unit, text):
    assert number(value, unit=unit) == text


def test_the_label_of_a_cut_lies_away_from_its_border():
    X = np.random.default_rng(0).normal(size=(4_000, 2))
    density = estimate_density(X, (X[:, 0] > 0).astype(int))
    for cluster, (x, y) in density.peaks.items():
        assert (density.owners[y, x - 15 : x + 15] == cluster).all()


def test_indices_that_had_one_count_to_pick_are_not_said_to_agree(selection):
    assert "Indices that agree" in report.selection_html(selection)
    assert "Indices that agree" not in report.to_markdown(run_of(blob_table(), 3))
