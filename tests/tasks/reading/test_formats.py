"""Every way of saving a table gives the clean table's numbers, or a message with the cause."""

import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.tables import labels, measurements, read, refusal, rows, saved

from prefect_kscout.validity.core.cells import is_number, to_numbers

FRAME = measurements()
X = FRAME.to_numpy()
CSV = FRAME.to_csv(index=False)
NAMED = FRAME.assign(street=[f"Flat {i} Elm Road" for i in range(len(X))])


def text(**options):
    return FRAME.to_csv(**{"index": False} | options)


TEXTS = {
    "clean": CSV,
    "semicolons": text(sep=";"),
    "tabs": NAMED.to_csv(index=False, sep="\t"),
    "pipes": text(sep="|"),
    "decimal commas": text(sep=";", decimal=","),
    "decimal commas, tabs": text(sep="\t", decimal=","),
    "decimal commas, quoted": text(decimal=","),
    "decimal commas, no header": text(sep=";", decimal=",", header=False),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no header": text(header=False),
    "numbered header": text(header=[0, 1, 2]),
    "years as header": text(header=[2021, 2022, 2023]),
    "saved index": text(index=True),
    "row names": text(index=True, index_label=False, sep=" "),
    "blank lines": "\n\n" + CSV.replace("\n", "\n  \n", 5) + "\n\n",
    "title": "Customers, 2024\nExported by Ann\n\n" + CSV,
    "padded title": "Customers,,\nYear,2024,\n,,\n" + CSV,
    "title as wide as the header": "Customers, North, 2024\n" + CSV,
    "units": CSV.replace("\n", "\nEUR,years,points\n", 1),
    "excel hint": "sep=;\n" + text(sep=";"),
    "comments": "# made by a script\n# " + CSV,
    "spaces after commas": CSV.replace(",", ", "),
    "aligned": FRAME.to_string(index=False),
    "whitespace, no header": "\n".join("  " + "\t ".join(map(str, row)) for row in X.tolist()),
    "trailing separators": CSV.replace("\n", ",\n"),
    "padding": CSV + ",,\n" * 40,
    "footnote": CSV + "\nSource: the survey\n",
    "total": NAMED.iloc[:, [3, 0, 1, 2]].to_csv(index=False) + "Total,1,2,3\n",
    "money": FRAME.assign(income=FRAME.income.map("${:,.2f}".format)).to_csv(index=False),
    "lines in cells": FRAME.assign(note='a, "b"\n1,2,3,4\n').to_csv(index=False),
    "numbers in text": FRAME.assign(note="call " + "123456789 " * 9 + "now").to_csv(index=False),
    "inches": CSV.replace("\n", ',5" pipe\n').replace('5" pipe', "part", 1),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_tables(tmp_path, small_parts, name):
    (path := tmp_path / "t.csv").write_bytes(TEXTS[name].encode())
    assert_array_equal(rows(path), X)


@pytest.mark.parametrize(
    "name", ["t.parquet", "t.arrow", "t.xlsx", "t.csv.gz", "t.csv.bz2", "t.csv.zip", "t"]
)
def test_formats_keep_rows_and_their_numbers(tmp_path, small_parts, name):
    frame = measurements(1_000)
    table = read(saved(frame, tmp_path / name))
    assert table.features.numblocks[0] > 5
    assert_array_equal(table.features.compute(), frame.to_numpy())
    found = labels(table)
    assert_array_equal(found.row_number, np.arange(1_000))
    assert_array_equal(found.cluster, frame.income > 50_000)


def test_a_huge_row_group_is_decoded_once(tmp_path, small_parts, monkeypatch):
    from prefect_kscout.tasks.reading import parquet

    calls, original = [], parquet.read
    monkeypatch.setattr(parquet, "read", lambda *args: calls.append(1) or original(*args))
    assert len(rows(saved(measurements(2_000), tmp_path / "t.parquet"))) == 2_000
    assert len(calls) == 1


def test_without_room_for_a_spool_the_rows_are_the_same(tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr("prefect_kscout.tasks.reading.spool._DISK_SHARE", 0)
    frame = measurements(1_000)
    assert_array_equal(rows(saved(frame, tmp_path / "t.parquet")), frame.to_numpy())


def test_small_files_and_row_groups_share_a_task(tmp_path):
    for i in range(12):
        saved(FRAME[i * 10 : i * 10 + 10], tmp_path / f"part.{i}.parquet", row_group_size=3)
    saved(FRAME[:0], tmp_path / "empty.parquet")
    table = read(tmp_path)
    assert table.features.chunks == ((120,), (3,))
    assert_array_equal(table.features.compute(), X)


def test_whitespace_numbers_in_gzip(tmp_path):
    with gzip.open(path := tmp_path / "set.data.gz", "wb") as stream:
        np.savetxt(stream, X)
    assert_array_equal(rows(path), X)


def test_arrow_stream(tmp_path, small_parts):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(path := tmp_path / "t.arrows", table.schema) as writer:
        writer.write_table(table, 7)
    assert_array_equal(rows(path), X)


@pytest.mark.parametrize("width", [1, 3, 70])
@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), (">f8", "F"), ("i2", "C")])
def test_npy(tmp_path, small_parts, width, dtype, order):
    array = np.random.default_rng(0).normal(0, 3_000, (200, width)).astype(dtype, order)
    np.save(tmp_path / "t.npy", array.squeeze())
    found = rows(tmp_path / "t.npy")
    assert found.dtype == (np.float32 if dtype == "f4" else np.float64)
    assert_array_equal(found, array)


def test_workbook_with_a_cover_a_title_and_a_total(tmp_path):
    total = pd.DataFrame([["Total", 1, 2, 3]], columns=["street", *FRAME])
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Made in", 2024, "by Ann"]}).to_excel(book, sheet_name="Cover")
        pd.concat([NAMED, total])[total.columns].to_excel(
            book, sheet_name="Data", index=False, startrow=3, startcol=1
        )
        book.sheets["Data"]["B1"] = "Customers"
        book.sheets["Cover"].delete_cols(1)
    table = read(path)
    assert_array_equal(table.originals.compute(), X)
    assert table.warnings[0].startswith("footer_skipped")


def test_parquet_types_and_column_order(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(120, 4))
    table = pa.table(
        {
            "income": [Decimal(str(value)) for value in FRAME.income],
            "age": pa.array([None, *FRAME.age[1:]], pa.int16()),
            "score": pa.array(FRAME.score.astype(str)).dictionary_encode(),
            "vector": [*vectors.tolist()[:-1], None],
        }
    )
    pq.write_table(table[:50], tmp_path / "a.parquet")
    pq.write_table(table[50:].select([3, 1, 0, 2]), tmp_path / "b.parquet")
    found = read(tmp_path)
    expected = np.hstack([X, vectors])[:-1]
    expected[0, 1] = np.nan
    assert_array_equal(found.originals.compute(), expected)
    assert found.preprocessing.columns[2:5] == ["score", "vector[0]", "vector[1]"]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_embeddings(tmp_path, name):
    vectors = np.random.default_rng(0).normal(size=(50, 5)) * [1, 10, 100, 1, 1]
    path = saved(pd.DataFrame({"vector": vectors.tolist()}), tmp_path / name)
    for scale in ("auto", "standard"):
        assert_array_equal(read(path, scale=scale).features.compute(), vectors)


def test_a_list_of_another_length_is_named(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(1_200, 2)).tolist()
    vectors[1_100] = [1.0]
    message = str(refusal(saved(pd.DataFrame({"v": vectors}), tmp_path / "t.parquet")))
    assert "'v'" in message and "row_number 1100" in message


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1,250", ".", 1250),
        ("1,250", ",", 1.25),
        ("1.250", ",", 1250),
        ("1.250", ".?", 1.25),
        ("1,250", ".?", np.nan),
        ("1.250", ",?", np.nan),
        ("1,5", ".", 1.5),
        ("1.234,5 €", ".", 1234.5),
        ("1\xa0234,5", ".", 1234.5),
        ("1'234.5", ",", 1234.5),
        ("12,34,567", ".", 1234567),
        ("-$3.5", ".", -3.5),
        ("($3.50)", ".", -3.5),
        ("3.5-", ".", -3.5),
        ("\N{MINUS SIGN}2E3", ".", -2000),
        ("12.5%", ".", 0.125),
        ("1.2.3", ".", np.nan),
        ("2024-01-31", ".", np.nan),
        ("12 kg", ".", np.nan),
    ],
)
def test_numbers_as_people_write_them(cell, decimal, value):
    assert_allclose(to_numbers(pa.array([cell, None, "NA"]), decimal), [value, np.nan, np.nan])
    assert is_number(cell) == (not np.isnan(value) or "?" in decimal)


def test_three_decimals_everywhere_are_not_thousands(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n1.250;13.500\n2.125;11.000\n")
    assert_array_equal(rows(path), [[1.25, 13.5], [2.125, 11]])


@pytest.mark.parametrize("names", [["price, EUR"], ["weight, kg", "height, cm"]])
def test_a_comma_within_a_quoted_name_separates_nothing(tmp_path, names):
    lines = [[f'"{name}"' for name in names], *([f"{i % 7},5"] * len(names) for i in range(40))]
    (tmp_path / "t.csv").write_text("\n".join(map(" ".join, lines)))
    table = read(tmp_path / "t.csv")
    assert table.preprocessing.columns == names
    assert (np.arange(40) % 7 + 0.5 == table.originals.compute().T).all()


def test_one_column_of_decimal_commas(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        FRAME[["score"]].to_csv(index=False, sep=";", decimal=",")
    )
    assert_array_equal(rows(path), X[:, 2:])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"a,b\n", "no data rows"),
        ("t.csv", b"a,b\nx,y\nz,w\n", "no numeric column"),
        ("t.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("t.csv", (CSV + "1,2,3,4\n1,2,3\n").encode(), "there are 4 in data row 121"),
        ("t.tsv", b"a\tb\n1,250\t3\n2,500\t4\n980\t9\n", "ambiguous"),
        ("t.csv", b'a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote opens in data row 2"),
        ("t.json", b'[{"a": 1}, {"a": 2}]', "not JSON Lines"),
        ("t.csv.gz", gzip.compress(CSV.encode())[:-50], "Could not read"),
        ("t.parquet", CSV.encode(), "Could not read"),
        ("t.xlsx", CSV.encode(), "Could not read"),
        ("t.npy", CSV.encode(), "Could not read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in str(refusal(tmp_path / name))


def test_a_wide_array_of_bits_is_an_embedding(tmp_path):
    bits = np.random.default_rng(0).random((30, 70)) < 0.5
    np.save(tmp_path / "t.npy", bits)
    assert_array_equal(read(tmp_path / "t.npy").originals, bits)


def test_the_first_rows_of_an_arrow_file_span_its_batches(tmp_path):
    frame = measurements().assign(order_no=np.arange(120) ** 2)
    table = read(saved(frame, tmp_path / "t.arrow", chunksize=1))
    assert table.left_out == {"order_no": "an identifier"}


def test_double_quotes_on_both_sides_of_a_filter_name_columns(tmp_path):
    frame = measurements().assign(home=list("ab") * 60, work=list("aab") * 40)
    path = saved(frame, tmp_path / "t.csv")
    assert read(path, filter='"home" = "work"').n_rows == (frame.home == frame.work).sum()
    assert read(path, filter='"home" = "a"').n_rows == 60
