"""Listing files, filtering rows, and keeping secrets."""

import functools
import http.server
import pickle
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from support.outputs import write_labels
from support.tables import label_parts, labels, measurements, read, refusal, rows, saved

from prefect_kscout.tasks.reading import load_table, open_source, plan_table
from prefect_kscout.tasks.reading.files import for_each
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact

FRAME = measurements()
RICH = FRAME.assign(
    **{
        "region": np.resize(["EU", "NA", "it's", None], 120),
        "sign up": pd.date_range("2024-01-01", periods=120),
        "active": np.arange(120) % 3 == 0,
    }
)


def names(url, **options):
    return [file.name.rpartition("/")[2] for file in open_source(url, **options).files]


def test_folders_and_globs(tmp_path):
    for name in ("p10.csv", "p2.csv", "sub/q.csv", "_temporary/x.csv", ".x.csv", "notes.txt"):
        saved(FRAME, tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    assert names(tmp_path) == names(tmp_path / "**") == ["p2.csv", "p10.csv", "q.csv"]
    assert names(tmp_path / "p?.csv") == ["p2.csv"]
    assert names(tmp_path / "s*") == ["q.csv"]
    assert names(saved(FRAME, tmp_path / "odd[1].parquet")) == ["odd[1].parquet"]
    assert "different formats" in str(refusal(tmp_path))
    assert "no data files" in str(refusal(tmp_path / "*.npy"))
    assert "does not exist" in str(refusal(tmp_path / "absent.csv"))
    assert "nowhere" in str(refusal("nowhere://bucket/t.csv"))


def test_our_own_output_is_not_input(tmp_path):
    table = read(saved(FRAME, tmp_path / "t.csv"))
    before = open_source(tmp_path).fingerprint
    for target in ("old/labels", "predicted.parquet", "predicted.csv"):
        write_labels(label_parts(table, lambda X: X[:, 0] > 0), tmp_path / target)
    saved(FRAME, tmp_path / "out" / "anything.csv")
    assert open_source(tmp_path, skip=[tmp_path / "out"]).fingerprint == before
    assert names(tmp_path / "out", skip=[tmp_path]) == ["anything.csv"]


def test_slow_requests_overlap_and_keep_their_order():
    both = threading.Barrier(2, timeout=10)

    def request(i):
        if i:
            both.wait()
        else:
            time.sleep(0.02)
        return i

    assert for_each(request, range(5)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_the_list_is_frozen_and_a_change_fails_the_run(tmp_path, name, small_parts):
    saved(FRAME, tmp_path / name)
    source = open_source(tmp_path)
    saved(FRAME, tmp_path / f"late-{name}")
    table = load_table(plan_table(source))
    assert table.n_rows == 120
    saved(FRAME[::-1], tmp_path / name)
    for step in (source.verify, *(piece.compute for piece in table.feature_rows.pieces)):
        with pytest.raises(InputError, match="changed during"):
            step()
    assert open_source(tmp_path / name).fingerprint != source.fingerprint


def test_parquet_reads_only_the_columns_in_use(tmp_path):
    path = saved(FRAME, tmp_path / "t.parquet", use_dictionary=False)
    start = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 100)
    for options in ({"columns": ["income", "score"]}, {"exclude": "age"}):
        assert_array_equal(rows(path, **options, filter="income > 0"), FRAME[["income", "score"]])
    assert "Could not read" in str(refusal(path))


def test_hive_partitions(tmp_path):
    for i, (year, place) in enumerate([(2023, "a%20b"), (2024, "a%20b"), (2024, "c")]):
        saved(FRAME[40 * i : 40 * i + 40], tmp_path / f"year={year}/place={place}/p.parquet")
    assert read(tmp_path).left_out == {"year": "a Hive partition", "place": "a Hive partition"}
    assert_array_equal(rows(tmp_path, columns=["year"])[:, 0], [2023] * 40 + [2024] * 80)
    (tmp_path / "year=2024/place=c/p.parquet").write_bytes(b"PAR1 ruled out, so never opened")
    found = labels(read(tmp_path, filter="year = 2024 and place = 'a b' and age > 50", id="place"))
    assert set(found.source_file) == {f"{tmp_path}/year=2024/place=a%20b/p.parquet"}
    assert_array_equal(found.row_number, np.flatnonzero(FRAME.age[40:80] > 50))
    assert set(found.place) == {"a b"}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("age >= 40 AND region = 'NA'", (RICH.age >= 40) & (RICH.region == "NA")),
        ('(age < 30) | (region == "EU")', (RICH.age < 30) | (RICH.region == "EU")),
        ("region in ('EU', 'it''s')", RICH.region.isin(["EU", "it's"])),
        ("region not in ['EU']", RICH.region.isin(["NA", "it's"])),
        ("region IS NULL", RICH.region.isna()),
        ("region is not null", RICH.region.notna()),
        ("-1 < score <= 2.5e0", (RICH.score > -1) & (RICH.score <= 2.5)),
        ("age between 30 and 50 and score <> 0", RICH.age.between(30, 50)),
        ("income / age > 1000", RICH.income / RICH.age > 1000),
        ("age > score", RICH.age > RICH.score),
        ("`sign up` >= '2024-03-01'", RICH["sign up"] >= "2024-03-01"),
        ("\"sign up\" < '2024-03-01'", RICH["sign up"] < "2024-03-01"),
        ("not active", ~RICH.active),
        ("active = true", RICH.active),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_filters(tmp_path, name, condition, expected):
    table = read(saved(RICH, tmp_path / name), filter=condition)
    assert_array_equal(table.features.compute(), FRAME[expected])
    assert_array_equal(labels(table).row_number, np.flatnonzero(expected))


@pytest.mark.parametrize(
    "condition",
    [
        "__import__('os').getcwd()",
        "age.real > 1",
        "age(1)",
        "age[0] > 1",
        "age in (select 1 from read_csv('other.csv'))",
        "age > 1; drop table t",
        "age * * 9 > 1",
        "1 = 1",
        "age >",
        "height > 1",
        "region > 3",
        "age > 'old'",
        "age > 1000",
        "(" * 500,
    ],
    ids=lambda condition: condition[:30],
)
def test_a_filter_is_only_ever_a_condition(tmp_path, condition):
    assert "--filter" in str(refusal(saved(RICH, tmp_path / "t.parquet"), filter=condition))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see s3://key:se/c+r@et@bucket/a.csv now", "see s3://bucket/a.csv now"),
        ("'https://token@host/a.csv?sig=abc&x=1' failed", "'https://host/a.csv' failed"),
        ("https://host/a.csv?abc", "https://host/a.csv"),
        ("https://ann:1234@host:80/a.csv?to=a@b", "https://host:80/a.csv"),
        ("simplecache::sftp://ann:p?w@host/a", "simplecache::sftp://host/a"),
        ("s3://key:secret@bucket/at@noon/a.csv", "s3://bucket/at@noon/a.csv"),
        ("s3://key:12/34@bucket/a.csv", "s3://bucket/a.csv"),
        ("abfs://box@account.net/part?.csv", None),
        ("http://host:8080/a@b/c.csv", None),
    ],
)
def test_redact(text, shown):
    assert redact(text) == (shown or text)


def test_s3_with_a_login_in_the_url(s3, process_client):
    s3.fs.pipe_file(f"{s3.url}/d/t.parquet", FRAME.to_parquet())
    options = s3.options
    key, secret = options.pop("key"), options.pop("secret")
    url = s3.url.replace("://", f"://{key}:{secret}@")
    source = open_source(f"{url}/d", options)
    plan = plan_table(source)
    table = load_table(plan)
    assert_array_equal(table.originals.compute(), FRAME)
    assert set(labels(table).source_file) == {f"{s3.url}/d/t.parquet"}
    error = refusal(f"{url}/absent.csv", storage_options=options)
    assert secret not in f"{plan}{table.features.dask}{traceback.format_exception(error)}"
    s3.fs.pipe_file(f"{s3.url}/d/t.parquet", FRAME[::-1].to_parquet())
    with pytest.raises(InputError, match="changed during"):
        pickle.loads(pickle.dumps(source)).verify()


def test_http_with_a_token(tmp_path):
    saved(FRAME, tmp_path / "t.csv")
    saved(FRAME, tmp_path / "t.parquet")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        for name in ("t.csv", "t.parquet"):
            table = read(f"http://ann:hush@{host}/{name}?token=hush")
            assert_array_equal(table.features.compute(), FRAME)
            assert set(labels(table).source_file) == {f"http://{host}/{name}"}
        error = refusal(f"http://ann:{'hush'}@{host}/absent.csv?token={'hush'}")
        server.shutdown()
    assert "hush" not in f"{error}{error.private}" and error.__suppress_context__


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_many_small_files_are_read_once_and_keep_their_rows_places(tmp_path, monkeypatch, suffix):
    frame = measurements(420)
    for i in range(70):
        saved(frame[6 * i : 6 * i + 6], tmp_path / f"day={i % 2}" / f"{i // 2}.{suffix}")
    table = read(tmp_path, filter="age > 30", id="day")
    monkeypatch.setattr("prefect_kscout.tasks.reading.reader.read_slice", None)
    expected = frame.iloc[np.argsort(frame.index // 6 % 2, kind="stable")].query("age > 30")
    assert_array_equal(table.originals.compute(), expected)
    found = labels(table)
    assert list(found.row_number) == list(expected.index % 6)
    assert [Path(name).stem for name in found.source_file] == [str(i // 12) for i in expected.index]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_wide_table_tells_its_columns_apart(tmp_path, name):
    X = np.random.default_rng(0).normal(size=(150, 600)).round(4)
    X[3, 7] = X[4, 7] = -999
    X[5, 300] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(x100=2.5, x200=np.arange(150))
    frame["x400"] = [f"${value}" for value in frame.x400]
    table = read(saved(frame, tmp_path / name))
    assert list(table.left_out) == ["x100", "x200"]
    expected = np.delete(np.where(X == -999, np.nan, X), [100, 200], axis=1)
    assert_array_equal(table.originals.compute(), expected)
    frame.loc[140, "x400"] = "withheld"
    assert "'x400' has a value that is not a number in data row 141" in str(
        refusal(saved(frame, tmp_path / name))
    )
