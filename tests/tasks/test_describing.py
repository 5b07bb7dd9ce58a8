"""Described columns, typical rows, and what of them the Prefect server may see."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.clusters import circle_table

from prefect_kscout.flows import select_clusters
from prefect_kscout.flows.cli.commands import main
from prefect_kscout.tasks import select_table
from prefect_kscout.tasks.reading import parts, table
from prefect_kscout.validity import load_run
from prefect_kscout.validity.output import report
from prefect_kscout.validity.output.runs import described_rows
from prefect_kscout.validity.output.storing import use_run

TOPICS = ["quokkix", "narwhix", "pangolix"]  # none is a word in the names of Prefect's runs
PLANS = ["Zyxbasic", "Zyxplus", "<b>Zyxpro</b>"]
QUICK = {"clusters": 3, "algorithm": "kmeans", "indices": "dunn", "scale": "none"}


def tickets(n_rows=300, seed=0):
    """Row i is in cluster i % 3, which its note, and mostly its plan, give away."""
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 3
    filler = [" ".join(f"w{j}" for j in rng.integers(60, size=5)) for _ in truth]
    plans = np.where(rng.random(n_rows) < 0.8, truth, rng.integers(3, size=n_rows))
    return circle_table(3, n_rows, seed).assign(
        ticket_id=[f"Qident{i:04}" for i in range(n_rows)],
        note=[f"The {TOPICS[k].upper()}'s {text}!" for k, text in zip(truth, filler, strict=True)],
        chatter=filler,
        plan=pd.Series(np.take(PLANS, plans)).mask(rng.random(n_rows) < 0.1),
        spend=np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(100 * truth, 5)),
        joined=[f"{2020 + k}-0{1 + i % 9}-1{i % 7}" for i, k in enumerate(truth)],
        weight=rng.integers(1, 3, n_rows),
    )


def embedded(frame):
    return frame.assign(embedding=frame[["x", "y"]].to_numpy().tolist()).drop(columns=["x", "y"])


def test_descriptions_and_typical_rows_match_brute_force(tmp_path):
    frame = tickets()
    (source := tmp_path / "parts").mkdir()
    for i in range(3):
        frame[100 * i : 100 * i + 100].to_parquet(source / f"{i}.parquet")
    described = "spend,plan,note,chatter,joined"
    select_table(source, describe=described, weight="weight", out=tmp_path / "out", **QUICK)
    run = load_run(tmp_path / "out")
    assert run.columns == ["x", "y"]
    spend, plan, note, chatter, joined = run.described
    for i, rows in frame.groupby(run.predict(frame)):
        paid = rows.dropna(subset="spend")
        assert spend.means[i] == pytest.approx(np.average(paid.spend, weights=paid.weight))
        masses = rows.groupby("plan").weight.sum()
        assert plan.shares[i] == pytest.approx((masses / masses.sum())[plan.values].to_numpy())
        assert note.words[i] == [[TOPICS[rows.index[0] % 3], 1.0, 0.0]]
        assert joined.values[joined.shares[i].argmax()] == str(2020 + rows.index[0] % 3)
        distances = ((rows[["x", "y"]] - run.result["centers"][i]) ** 2).sum(axis=1)
        nearest = rows.ticket_id[distances.nsmallest(5).index]
        assert run.typical_rows[i] == [{"ticket_id": each} for each in nearest]
    assert not any(chatter.words)
    plain = select_table(source, columns="x,y", weight="weight", out=tmp_path / "plain", **QUICK)
    assert plain.typical_rows == run.typical_rows
    page = (tmp_path / "out" / "report.html").read_text()
    assert "plan: &lt;b&gt;Zyxpro" in page and "quokkix (100%)" in page
    assert run.typical_rows[0][0]["ticket_id"] in page


@pytest.mark.parametrize("ids", [[], ["ticket_id"]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_typical_rows_need_features_only_from_parts_that_lost_rows(
    tmp_path, monkeypatch, ids, suffix
):
    frame = tickets()[["x", "y", "spend", *ids]]
    frame.loc[[3, 4], ["x", "y"]] = np.nan
    (source := tmp_path / "parts").mkdir()
    for i in range(3):
        getattr(frame[100 * i : 100 * i + 100], f"to_{suffix}")(
            source / f"{i}.{suffix}", index=False
        )
    monkeypatch.setattr(parts, "PART_CELLS", 120)
    options = QUICK | {"columns": "x,y"}
    expected = select_table(source, describe="spend", **options).typical_rows

    read, rows_read = table._clustered, []

    def counted(*args):
        rows = read(*args)
        rows_read.append(len(rows.originals) * (rows.originals.size > 0))
        return rows

    monkeypatch.setattr(table, "_clustered", counted)
    assert select_table(source, out=tmp_path / "out", **options).typical_rows == expected
    assert sum(rows_read) < 100


def test_words_name_the_clusters_of_embeddings_from_a_bounded_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(described_rows, "_TEXTS", 90)
    options = QUICK | {"columns": "embedding", "job": "notes", "out": tmp_path}
    assert select_table(embedded(tickets()), **options).names[0] == "cluster 0"
    run = select_table(embedded(tickets()), describe="note", **options)
    assert sorted(run.names) == sorted(TOPICS)
    assert run.described[0].n_rows == pytest.approx(90, abs=9)

    later = embedded(tickets(seed=1)[::-1])
    later["note"] += " zebra" * (later.index.to_series() % 3 == 0).astype(object)
    again = select_table(later, describe="note", **options)
    assert again.names == run.names
    assert "zebra" in json.dumps(again.result["described"])


def test_each_group_has_its_own_names_and_typical_rows(tmp_path, capsys):
    frame = embedded(tickets(360)).assign(town=np.repeat(["a", "b", "c"], [180, 179, 1]))
    frame.loc[180:, "note"] = frame.note[180:].str.replace("QUOKKIX", "wombat")
    frame.to_parquet(source := tmp_path / "a.parquet")
    options = "--by town --describe note --columns embedding --clusters 3 --no-prefect --out"
    assert main(["run", str(source), *options.split(), str(tmp_path / "out")]) == 0
    assert "wombat" in capsys.readouterr().out
    run = load_run(tmp_path / "out")
    assert sorted(run.groups["a"].names) == sorted(TOPICS)
    assert sorted(run.groups["b"].names) == ["narwhix", "pangolix", "wombat"]
    typical = [row["ticket_id"] for rows in run.groups["b"].typical_rows for row in rows]
    assert len(typical) == 15 and min(typical) >= "Qident0180"
    assert "wombat" in report.to_html(run) and "wombat" not in report.to_markdown(run)


def survey(seed, answers=("Zyxno", "Zyxmaybe", "Zyxyes")):
    """Row i is in cluster i % 3. Some answers are stray, and some are missing."""
    rng = np.random.default_rng(seed)
    picks = (np.arange(300)[:, None] + np.arange(6)) % 3
    picks = np.where(
        rng.random(picks.shape) < 0.1, rng.integers(len(answers), size=picks.shape), picks
    )
    frame = pd.DataFrame(np.take(answers, picks), columns=[f"q{j}" for j in range(6)])
    return frame.mask(rng.random(picks.shape) < 0.05)


def test_categorical_features_give_shares_and_names_that_survive_a_new_value(tmp_path):
    options = {"clusters": 3, "job": "survey", "out": tmp_path}
    first = select_table(frame := survey(0), **options)
    q0 = first.feature_summaries[0]
    shares = pd.crosstab(first.predict(frame), frame.q0, normalize="index")
    np.testing.assert_allclose(q0.shares, shares[list(q0.values)], atol=1e-12)
    assert all(": Zyx" in name for name in first.names)

    second = select_table(survey(1, ("Zyxno", "Zyxmaybe", "Zyxyes", "Abstain")), **options)
    assert second.comparison["agreement"] > 0.95 and second.comparison["max_drift"] < 1
    assert second.names == first.names
    assert second.comparison["columns_added"] == []  # a new category is no new column
    assert "Zyxmaybe" in report.to_html(second)
    assert not re.search("Zyxno|Zyxmaybe|Zyxyes", report.to_markdown(second))


def test_the_mean_of_a_few_values_stays_off_the_server():
    frame = tickets().assign(bonus=np.nan)
    frame.loc[[0, 3], "bonus"], frame.loc[1::3, "bonus"] = 777, 111
    run = select_table(frame, columns="x,y", describe="bonus", **QUICK)
    page, summary = (
        re.sub(r"base64,[\w+/=]+|kscout run \w+-\w+", "", show(run))
        for show in (report.to_html, report.to_markdown)
    )
    assert ">777<" in page
    assert "| 111 |" in summary and not re.search(r"\| 777 |\(7[78]", summary)


@pytest.mark.parametrize(("n_values", "is_named"), [(3, False), (30, True)])
def test_a_column_names_no_cluster_in_which_it_is_nearly_empty(n_values, is_named):
    frame = embedded(tickets()).assign(bonus=np.nan, tier=None)
    frame.loc[1::3, ["bonus", "tier"]] = 111, "tin"
    frame.loc[: 3 * n_values - 1 : 3, ["bonus", "tier"]] = 777, "gold"
    run = select_table(frame, columns="embedding", describe="bonus,tier", **QUICK)
    name = run.names[run.predict(frame)[0]]
    assert ("bonus" in name, "gold" in name) == (is_named, is_named)


def test_no_id_category_or_word_reaches_the_server(server, tmp_path):
    embedded(tickets()).to_parquet(source := tmp_path / "a.parquet")
    options = QUICK | {
        "columns": "embedding,plan",
        "describe": "note,spend,joined",
        "out": tmp_path / "o",
    }
    select_clusters(source, **options)
    state = select_clusters(source, **options, return_state=True)  # which compares and keeps
    choice, run_id = state.result(), state.state_details.flow_run_id
    assert all(word in json.dumps(choice.details["described"]) for word in TOPICS)
    assert "Zyxplus" in json.dumps(choice.details["categories"])
    assert len(set(choice.names)) == 3 and all("distinctive" in x for x in choice.names)
    assert choice.names[0] in server.artifacts(run_id)["markdown"]["data"].replace("\\", "")
    stored = server.everything(run_id) + choice.model_dump_json().encode()
    for value in (*TOPICS, "Zyxbasic", "Zyxplus", "Zyxpro", "Qident00", "Qident01", "Qident02"):
        assert value.encode() not in stored


def test_an_accepted_run_loses_its_held_warning_and_nothing_else(tmp_path):
    options = QUICK | {"columns": "x,y", "job": "nightly", "out": tmp_path}
    select_table(tickets(), **options)
    held = select_table(tickets(60), **options)
    kept = Path(held.result["files"]["report"])
    before = kept.read_text().splitlines()
    use_run(tmp_path, held.id)
    for page in (kept, tmp_path / "report.html"):
        assert page.read_text().splitlines() == [x for x in before if "Held: " not in x] != before
