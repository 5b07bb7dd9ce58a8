"""Delta and Iceberg tables, written by their own libraries, give their current rows."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_array_equal
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.transforms import MonthTransform
from pyiceberg.types import DoubleType
from support.clusters import circle_table
from support.lakes import Lake
from support.tables import labels, measurements, read, refusal, saved

from prefect_kscout.tasks import select_table
from prefect_kscout.tasks.reading import open_source

FRAME = measurements().assign(
    id=range(120),
    region=np.resize(["EU", "a b/c%", None], 120),
    day=pd.date_range("2024-01-01", periods=120, unit="us"),
)
TABLE = pa.table(FRAME).replace_schema_metadata()
FEATURES = ["income", "age", "score"]


def assert_holds(lake, expected, columns=FEATURES, **options):
    table = read(lake.url, lake.options, **options)
    assert table.preprocessing.columns == columns
    order = np.argsort(labels(table).dropna(subset="cluster").id.to_numpy())
    assert_array_equal(table.originals.compute()[order], expected.sort_values("id")[columns])
    return table


@pytest.fixture
def local(tmp_path):
    return Lake(str(tmp_path / "table"))


def test_delta_through_its_life(lake):
    def write(rows, mode, **options):
        write_deltalake(lake.url, rows, mode=mode, storage_options=lake.delta, **options)

    write(TABLE[:50], "error", partition_by=["region"])
    write(TABLE[50:90], "overwrite")
    assert_holds(lake, FRAME[50:90])
    before = open_source(lake.url, lake.options)
    DeltaTable(lake.url, storage_options=lake.delta).create_checkpoint()
    assert open_source(lake.url, lake.options).fingerprint == before.fingerprint

    write(TABLE[90:], "append")
    table = DeltaTable(lake.url, storage_options=lake.delta)
    table.delete("age < 30")
    table.update({"score": "score + 100"}, predicate="id > 100")
    expected = FRAME[50:].query("age >= 30")
    expected = expected.assign(score=expected.score + 100 * (expected.id > 100))
    assert_holds(lake, expected)
    table.optimize.compact()
    assert assert_holds(lake, expected).left_out["region"] == "a partition"
    before.verify()  # a commit during a run does not disturb it
    after = open_source(lake.url, lake.options)
    assert (after.snapshot["version"], len(after.files)) == (table.version(), 3)
    assert after.fingerprint != before.fingerprint
    for condition, kept in [("= 'a b/c%'", "region == 'a b/c%'"), ("is null", "region.isna()")]:
        found = assert_holds(lake, expected.query(kept), filter=f"region {condition}")
        assert labels(found).source_file.nunique() == 1


def test_iceberg_through_its_life(lake):
    table = lake.iceberg(TABLE.schema)
    table.append(TABLE[:50])
    table.overwrite(TABLE[50:90])
    assert_holds(lake, FRAME[50:90])
    before = open_source(lake.url, lake.options)
    with table.update_spec() as spec:
        spec.add_identity("region")
    table.append(TABLE[90:])
    table.delete("age < 30")
    expected = FRAME[50:].query("age >= 30")
    expected = expected.assign(score=expected.score + 100 * (expected.id > 100))
    table.upsert(pa.Table.from_pandas(expected.query("id > 100"), TABLE.schema), ["id"])
    assert_holds(lake, expected)
    assert_holds(lake, expected.query("region == 'EU'"), filter="region = 'EU'")
    table.overwrite(table.scan().to_arrow())  # all that pyiceberg offers for compaction
    assert_holds(lake, expected)
    after = open_source(lake.url, lake.options)
    assert after.snapshot["version"] == str(table.current_snapshot().snapshot_id)
    assert after.fingerprint != before.fingerprint


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_workers_read_the_partitions_that_the_filter_leaves(local, process_client, kind):
    if kind == "delta":
        write_deltalake(
            local.url, TABLE.append_column("month", [FRAME.day.dt.month]), partition_by=["month"]
        )
        condition = "month = 1 or month = 2"
    else:
        table = local.iceberg(TABLE.schema)
        with table.update_spec() as spec:
            spec.add_field("day", MonthTransform())
        table.append(TABLE)
        condition = "day between '2024-01-01' and '2024-02-29'"
    first = open_source(local.url).files[0].path  # gives the columns' kinds
    for file in open_source(local.url).files:
        if file.path != first and pd.read_parquet(file.path).id.min() >= 60:
            Path(file.path).unlink()
    assert len(assert_holds(local, FRAME[:60], filter=condition).parts[0].slices) == 2


def test_delta_with_an_added_column_and_mapped_names(local):
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake(local.url, TABLE, partition_by=["region"], configuration=mapped)
    assert_holds(local, FRAME.query("region == 'EU'"), filter="region = 'EU'")
    shutil.rmtree(local.url)
    write_deltalake(local.url, TABLE[:5].drop_columns("score"))
    write_deltalake(local.url, TABLE[5:], mode="append", schema_mode="merge")
    moved = Lake(shutil.move(local.url, f"{local.url} [1]"))
    assert assert_holds(moved, FRAME.assign(score=FRAME.score[5:])).n_incomplete == 5


def test_iceberg_columns_go_by_id_and_a_copy_reads_its_own_files(local, tmp_path):
    table = local.iceberg(TABLE.schema)
    table.append(TABLE[:5])
    table.update_schema().rename_column("income", "pay").delete_column("score").commit()
    table.update_schema().add_column("score", DoubleType()).commit()  # not the earlier score
    table.append(TABLE[5:].rename_columns({"income": "pay"}))
    moved = Lake(shutil.move(local.url, str(tmp_path / "moved")))
    expected = FRAME.assign(score=FRAME.score[5:]).rename(columns={"income": "pay"})
    assert assert_holds(moved, expected, ["pay", "age", "score"]).n_incomplete == 5


def test_an_iceberg_folder_that_was_used_twice_needs_its_metadata_file(local):
    local.iceberg(TABLE.schema).append(TABLE[:50])
    (table := local.iceberg(TABLE.schema)).append(TABLE[50:])
    assert ".metadata.json" in str(refusal(local.url))
    assert_holds(Lake(table.metadata_location), FRAME[50:])


def test_deletion_vectors_are_refused_only_once_there_are_some(local):
    write_deltalake(local.url, TABLE, configuration={"delta.enableDeletionVectors": "true"})
    assert_holds(local, FRAME)
    # deltalake cannot write one, so this is the commit of the protocol's own example.
    log = Path(local.url, "_delta_log")
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    added = next(action["add"] for action in actions if "add" in action)
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 4}
    commit = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector | {"sizeInBytes": 40, "cardinality": 6}}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert "deletion vectors" in str(refusal(local.url))


@pytest.mark.parametrize(
    "content", [DataFileContent.POSITION_DELETES, DataFileContent.EQUALITY_DELETES]
)
def test_delete_files_are_refused(local, content):
    (table := local.iceberg(TABLE.schema)).append(TABLE)
    file = DataFile.from_args(
        content=content,
        file_path=f"{local.url}/data/deletes.parquet",
        file_format=FileFormat.PARQUET,
        partition=next(iter(table.scan().plan_files())).file.partition,
        record_count=1,
        file_size_in_bytes=1,
    )
    with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)
    assert "delete files" in str(refusal(local.url))


@pytest.mark.parametrize("kind", ["Delta", "Iceberg"])
def test_a_tables_files_are_never_read_as_plain_parquet(lake, kind, monkeypatch):
    if kind == "Delta":
        write_deltalake(lake.url, TABLE, partition_by=["region"], storage_options=lake.delta)
    else:
        lake.iceberg(TABLE.schema).append(TABLE)
    inside = f"{lake.url}/{'region=EU' if kind == 'Delta' else 'data'}"
    for url in (f"{lake.url}/**/*.parquet", inside, lake.url.rpartition("/")[0]):
        message = str(refusal(url, storage_options=lake.options))
        assert f"{kind} table" in message and f"itself, {lake.url}," in message
    monkeypatch.setitem(sys.modules, "deltalake" if kind == "Delta" else "pyiceberg", None)
    assert f"`{kind.lower()}` extra" in str(refusal(lake.url, storage_options=lake.options))


def test_a_table_named_like_a_partition_or_at_the_top_of_a_zip_is_noticed(tmp_path):
    write_deltalake(root := tmp_path / "land=eu", TABLE, partition_by=["region"])
    archive = shutil.make_archive(tmp_path / "table", "zip", root)
    for url in (f"{root}/*/*.parquet", f"{root}/region=EU", f"zip://**/*.parquet::{archive}"):
        assert "Delta table" in str(refusal(url))


def test_hudi_is_refused(tmp_path):
    saved(FRAME, tmp_path / "eu" / "a.parquet")
    (tmp_path / ".hoodie").mkdir()
    assert all("Hudi" in str(refusal(path)) for path in (tmp_path, tmp_path / "eu"))


def test_a_run_records_its_snapshot_and_resumes_on_it(local, stages):
    write_deltalake(local.url, circle_table(5))
    write_deltalake(local.url, circle_table(3), mode="overwrite")
    first, again = (select_table(local.url, clusters="2:6").result for _ in range(2))
    assert (first["n_clusters"], first["n_rows_read"], first["n_files"]) == (3, 300, 1)
    assert (first["snapshot"]["version"], again["resumed"]) == (1, ["fit", "score"])
    DeltaTable(local.url).delete("x > 20")
    later = select_table(local.url, clusters="2:6").result
    assert (later["n_clusters"], later["resumed"]) == (2, [])
