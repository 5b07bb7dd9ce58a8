"""No file and no row goes missing without a word, and no input is without a limit."""

import gzip
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from support.clusters import circle_table
from support.platform import PATIENCE
from support.tables import labels, measurements, read, refusal, rows, saved

from prefect_kscout.tasks import pipelines, select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.tasks.reading import load_table, open_source, plan_table
from prefect_kscout.validity import InputError, dunn_score

FRAME = measurements(300)
X = FRAME.to_numpy()


def with_notes(separator, notes, n=300, place=3):
    """A text table whose notes are written as they are, with no quoting."""
    lines = [[*map(str, row)] for row in [[*FRAME], *measurements(n).to_numpy().tolist()]]
    for i, line in enumerate(lines):
        line.insert(place, notes.get(i - 1, "plain") if i else "note")
    return "".join(separator.join(line) + "\n" for line in lines)


def test_links_and_files_with_no_extension_are_read_and_the_rest_is_named(tmp_path, stages):
    folder, frame = tmp_path / "in", circle_table()
    saved(frame[:100], folder / "day=1" / "a.parquet")
    frame[100:200].to_parquet(folder / "day=1" / "000000_0", index=False)
    saved(frame[200:], tmp_path / "elsewhere" / "b.parquet")
    (folder / "day=2").symlink_to(tmp_path / "elsewhere")
    (folder / "current").symlink_to("day=1")
    (folder / "day=1" / "loop").symlink_to(folder)
    (folder / "README.md").write_text("About")
    (folder / "_SUCCESS").touch()
    assert_array_equal(rows(folder, filter="day = 2"), frame[200:])
    assert len(rows(folder / "day=*" / "*.parquet")) == 200
    result = select_table(folder, clusters="2:4").result
    assert (result["n_files"], result["n_rows_read"], result["n_rows"]) == (3, 300, 300)
    skipped = {os.path.relpath(name, folder) for name in result["skipped_files"]}
    assert skipped == {"README.md", "_SUCCESS", "current/a.parquet", "current/000000_0"}
    assert "files_skipped" in result["warnings"][0] and "README.md" in result["warnings"][0]
    (folder / "day=3").symlink_to("gone")
    assert "day=3 does not exist" in str(refusal(folder))


@pytest.mark.parametrize("pattern", ["", "*/*.csv", "**/*.csv"])
def test_a_subfolder_that_cannot_be_listed_is_an_error(pattern):
    with tempfile.TemporaryDirectory() as name:  # pytest's own are closed to other users
        (folder := Path(name)).chmod(0o755)
        for part in ("open", "closed"):
            saved(FRAME, folder / part / "t.csv")
        assert len(open_source(folder / pattern).files) == 2
        (folder / "closed").chmod(0)
        user = os.geteuid()
        os.seteuid(user or 65534)  # nothing is closed to root
        try:
            with pytest.raises(InputError, match="closed was denied"):
                open_source(folder / pattern)
        finally:
            os.seteuid(user)


def test_a_question_mark_in_an_s3_url_is_kept(s3):
    for month in (1, 10, 11):
        s3.fs.pipe_file(f"{s3.url}/month={month}/day=1/t.parquet", FRAME[:month].to_parquet())
    assert len(rows(f"{s3.url}/month=1?/day=1/*.parquet", storage_options=s3.options)) == 21
    bucket = s3.url.removeprefix("s3://")
    s3.fs.call_s3(
        "put_bucket_versioning", Bucket=bucket, VersioningConfiguration={"Status": "Enabled"}
    )
    first, _ = (
        s3.fs.call_s3("put_object", Bucket=bucket, Key="x.parquet", Body=part.to_parquet())
        for part in (FRAME[:100], FRAME[100:])
    )
    job = build_job(
        f"{s3.url}/x.parquet?versionId={first['VersionId']}", credentials={"s3": s3.options}
    )
    assert_array_equal(rows(job.source.url, storage_options=job.source.options), X[:100])


def test_a_zip_gives_its_only_table_or_lists_them(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.mkdir("export")
        archive.writestr("__MACOSX/export/._a.csv", "junk")
        archive.writestr("export/a.csv", FRAME[:100].to_csv(index=False))
    assert_array_equal(rows(path), X[:100])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("export/b.csv", FRAME[100:].to_csv(index=False))
    message = str(refusal(path))
    assert "export/a.csv, export/b.csv" in message
    assert_array_equal(rows(message.split("'")[1]), X)


@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize(
    "notes",
    [{5: '"open', 200: 'size 5"'}, {0: '"open'}, {2_900: '"open', 2_901: '5"'}, {2_990: '"open'}],
)
def test_a_stray_quote_swallows_no_rows(tmp_path, small_parts, notes, place):
    (path := tmp_path / "t.tsv").write_text(with_notes("\t", notes, 3_000, place))
    assert_array_equal(rows(path), measurements(3_000))
    (path := tmp_path / "t.csv").write_text(with_notes(",", notes, 3_000, place))
    assert "quote opens" in str(refusal(path))


@pytest.mark.parametrize(
    ("header", "line"), [("x,note", "{}.5,{}"), ("note,x", "{1},{0}.5"), ("a,b,c", "u,{1},v")]
)
def test_stray_quotes_in_adjacent_rows_of_few_numbers(tmp_path, header, line):
    def written(notes):
        lines = [line.format(i, notes.get(i, "ab"[i % 2])) for i in range(40)]
        (path := tmp_path / "t.csv").write_text("\n".join([header, *lines]))
        return path

    assert "quote opens in data row 6" in str(refusal(written({5: '"open', 6: 'size 5"'})))
    assert read(written({5: '"Flat, 3\n5, rue Neuve"'})).n_rows == 40


def test_a_stray_quote_does_not_hide_a_short_row(tmp_path):
    lines = with_notes("\t", {50: '"open', 200: 'size 5"'}).splitlines(keepends=True)
    lines[100] = lines[100].replace("\tplain", "")
    (path := tmp_path / "t.tsv").write_text("".join(lines))
    assert "there are 3 in data row 100" in str(refusal(path))


@pytest.mark.parametrize("at", [[0], [2_900], range(3_000)])
@pytest.mark.parametrize(
    "cell", [r'"say \"hi\", ok"', r'"5\""', r'"{\"a\": 1, \"b\": \"c\"}"', r'"C:\dir\"']
)
def test_backslashes_before_quotes(tmp_path, small_parts, at, cell):
    (path := tmp_path / "t.csv").write_text(with_notes(",", dict.fromkeys(at, cell), 3_000, 1))
    assert_array_equal(rows(path), measurements(3_000))


@pytest.mark.parametrize(
    ("place", "cell"),
    [
        (0, '"Flat 2, Elm Road, Ely, UK\nback door"'),
        (2, '"a, b\nc, 2, e"'),
        (3, '"[1, 2, 3, 4,\n 5, 6, 7, 8]x"'),
    ],
)
def test_a_cell_of_several_lines_is_not_taken_for_rows(tmp_path, place, cell):
    (path := tmp_path / "t.csv").write_text(with_notes(",", {4: cell, 200: cell}, place=place))
    assert_array_equal(rows(path), X)


def test_a_long_cell_in_the_first_rows(tmp_path):
    (path := tmp_path / "t.csv").write_text(with_notes(",", {2: '"' + "word " * 400_000 + '"'}))
    assert_array_equal(rows(path), X)


def test_json_lines_whose_keys_come_and_go(tmp_path, small_parts):
    lines = [f'{{"a": {i * i % 140}, "b": {i / 2}, "v": [1, {i}]}}' for i in range(300)]
    lines[250] = '{"b": 1, "late": true}'
    (path := tmp_path / "part-0").write_text("\n".join(lines))
    table = read(path)
    assert table.originals.compute()[-1].tolist() == [81, 149.5, 1, 299]
    assert list(np.flatnonzero(labels(table).cluster.isna())) == [250]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_the_encoding_is_asked_for_and_used(tmp_path, name):
    frame = FRAME.assign(id="Zoë")
    text = (
        frame.to_csv(index=False)
        if "csv" in name
        else frame.to_json(orient="records", lines=True, force_ascii=False)
    )
    (path := tmp_path / name).write_text(text, "cp1252")
    assert "not UTF-8 text. Name its encoding, as in --encoding" in str(refusal(path))
    assert set(labels(load_table(plan_table(open_source(path, encoding="latin-1")))).id) == {"Zoë"}
    with pytest.raises(InputError, match="not ASCII text"):
        plan_table(open_source(path, encoding="ascii"))
    with pytest.raises(InputError, match="--encoding is 'zip'"):
        build_job(path, encoding="zip")


@pytest.mark.parametrize(("name", "dtype"), [("t.csv", float), ("t.parquet", int)])
def test_score_leaves_noise_out_and_counts_it(tmp_path, name, dtype):
    frame = circle_table().assign(group=np.arange(300) % 3)
    noise = pd.DataFrame({"x": frame.x[:20] + 0.01, "y": frame.y[:20], "group": -1})
    path = saved(pd.concat([noise, frame]).astype({"group": dtype}), tmp_path / name)
    _, result = pipelines.score(build_job(path, labels="group", scale="none"))
    assert result["scores"]["dunn"] == pytest.approx(dunn_score(frame[["x", "y"]], frame.group))
    assert (result["n_rows"], result["n_noise"]) == (300, 20)
    assert result["warnings"][0].startswith("noise_rows: 20 of 320")


CAPPED = """
import resource, sys
from prefect_kscout.flows.cli.commands import main
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
print(*(main(["run", path]) for path in sys.argv[1:]))
"""


def test_inputs_over_a_limit_exit_with_2_in_2_gb(tmp_path):
    wide = [f"c{i}" for i in range(200_000)]
    contents = {
        "line.csv": (b"1," * 20_000_000, "16 MiB"),
        "late.csv": (b"a,b\n" + b"1,2\n" * 50_000 + b"3" * 40_000_000, "16 MiB"),
        "line.jsonl": (b'{"a": "' + b"x" * 40_000_000, "16 MiB"),
        # Gzip members follow one another, so these hold 8 GB.
        "line.csv.gz": (gzip.compress(b"1" * 8_000_000) * 1_000, "16 MiB"),
        "rows.csv.gz": (gzip.compress(b"1.25,2.25\n" * 800_000) * 1_000, "500 times"),
        "wide.csv": (
            "\n".join([",".join(wide), *[",".join(["1.5"] * len(wide))] * 10]).encode(),
            "200,000 columns",
        ),
    }
    for name, (content, _) in contents.items():
        (tmp_path / name).write_bytes(content)
    np.save(tmp_path / "wide.npy", np.ones((10, len(wide)), np.float32))
    table = pa.table(dict.fromkeys(wide[:100_001], pa.array([1.5] * 10)))
    pq.write_table(
        table,
        tmp_path / "wide.parquet",
        compression="none",
        write_statistics=False,
        use_dictionary=False,
        store_schema=False,
    )
    causes = {name: cause for name, (_, cause) in contents.items()}
    causes |= {"wide.npy": "200,000 columns", "wide.parquet": "100,001 columns"}
    command = [sys.executable, "-c", CAPPED, *causes]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert ran.stdout.split() == ["2"] * len(causes), ran.stderr
    for line, cause in zip(ran.stderr.splitlines(), causes.values(), strict=True):
        assert cause in line
