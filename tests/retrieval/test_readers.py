"""A file as people save it gives the records that a clean one gives."""

import gzip
import json
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import retr
from retr.exporting import write_records
from retr.readers import streams
from retr.readers.options import ReadOptions
from retr.readers.sources import read_records
from support import ROOT

RECORDS = [
    {"id": "007", "text": "Crème brûlée, “très” bon;\nfor €5", "price": 1234.5, "sold": "2025-03-25", "new": True},
    {"id": "8", "text": 'A 12" pan', "price": 2, "sold": "2025-04-03", "new": None},
]
CSV = (
    "id,text,price,sold,new\n"
    '007,"Crème brûlée, “très” bon;\nfor €5",1234.5,2025-03-25,true\n'
    '8,"A 12"" pan",2,2025-04-03,\n'
)
GERMAN_CSV = (
    "id;text;price;sold;new\n"
    '007;"Crème brûlée, “très” bon;\nfor €5";1.234,50;25.03.2025;TRUE\n'
    '8;"A 12"" pan";2,00;03.04.2025;\n'
)
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
KEYED = {record["id"]: {name: value for name, value in record.items() if name != "id"} for record in RECORDS}
DATA = ROOT.parent / "shared" / "data"


def read(data, **options):
    return [row.record for row in read_records(data, ReadOptions(**options))]


@pytest.fixture
def saved(tmp_path):
    def save(name, contents, encoding="utf-8"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("name", "text"), [("a.csv", CSV), ("a.jsonl", LINES), ("no suffix", LINES), ("b", CSV)])
def test_encodings_and_line_ends(saved, name, text, encoding, newline):
    contents = text.replace("\n", newline).encode(encoding)
    assert read(saved(name, contents)) == read(saved(f"{name}.gz", gzip.compress(contents))) == RECORDS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("冲泡绿茶的水温不宜过高", "gb18030"),
        ("도서관에서 책을 빌렸다", "cp949"),
        ("梅雨が明けました", "cp932"),
        ("Вода замерзает зимой", "cp1251"),
        ("café crème", "cp1252"),
        ("£5", "cp1252"),
        ("Müller", "cp1252"),
        ("naÃ¯ve stays as saved", "utf-8"),
    ],
)
def test_a_little_text_is_enough_to_decode_even_far_into_a_file(saved, text, encoding):
    for filler in ("", "0,plain words\n" * 30_000):
        assert read(saved("a.csv", f"id,text\n{filler}1,{text}\n", encoding))[-1]["text"] == text


def test_a_named_encoding_wins_and_a_wrong_one_is_explained(saved):
    path = saved("a.csv", "text\nŁódź\n", "cp1250")
    assert read(path, encoding="cp1250") == [{"text": "Łódź"}]
    with pytest.raises(retr.InputError, match=r"line 2: .*--encoding"):
        read(path, encoding="utf-8")
    with pytest.raises(retr.UsageError, match="no encoding"):
        read(path, encoding="klingon")


@pytest.mark.parametrize(
    "text",
    [
        GERMAN_CSV,
        "sep=;\n" + GERMAN_CSV,
        "Kitchen stock\n\n" + CSV,
        "Kitchen stock,,,,\nExported,2025-05-01,,,\n,,,,\n" + CSV + ",,,,\n\n",
        "Stock, as of May; draft\n" + GERMAN_CSV,
        CSV.replace("id,text,price", " id , text ,price"),
        CSV.replace("\n8,", "\n\nid,text,price,sold,new\n8,"),
        CSV.replace("1234.5,2025-03-25", '"1,234.50",3/25/2025').replace("2025-04-03", "4/3/2025"),
        CSV.replace("2025-03-25", "25/03/25").replace("2025-04-03", "03/04/25"),
        CSV.replace("2025-03-25", "25 Mar 2025").replace("2025-04-03", '"April 3, 2025"'),
        CSV.replace("1234.5", '"$1,234.50"').replace(",2,", ",$2.00,"),
        GERMAN_CSV.replace(",50;", ",50\xa0€;"),
        CSV.replace("1234.5", "１２３４．５"),
        CSV.replace('""', '\\"'),
        CSV.replace("new\n", "new,\n").replace("true\n", "true,\n"),
    ],
)
def test_tables_as_spreadsheets_save_them(saved, text):
    assert read(saved("a.csv", text)) == RECORDS


def test_tabs_with_and_without_quoting(saved):
    assert read(saved("a.tsv", 'id\ttext\n1\t"Hi," she said\n'))[0]["text"] == '"Hi," she said'
    assert len(read(saved("a.tsv", 'id\ttext\n1\t"Hi he said\n2\tplain\n3\ta pipe of 5"\n'))) == 3
    assert read(saved("a.csv", 'id\ttext\n1\t"a,\tb"\n'))[0]["text"] == "a,\tb"


def test_one_column_is_not_split_at_its_punctuation(saved):
    assert read(saved("a.csv", "My list\ntext\none; two\nthree; four\n")) == [
        {"text": "one; two"},
        {"text": "three; four"},
    ]


def test_codes_stay_text_and_a_stray_word_does_not_change_a_column(saved):
    text = "id,title,zip,card,phone,version,price\n1.10,1984,01234,1234567890123456789,+4930123456,1.10,5\n"
    text += "1.1,1985,90210,1,+4930123457,1.2,69.71 gbp\n"
    first, second = (list(record.values()) for record in read(saved("a.csv", text)))
    assert first == ["1.10", "1984", "01234", "1234567890123456789", "+4930123456", "1.10", 5]
    assert second == ["1.1", "1985", "90210", "1", "+4930123457", "1.2", "69.71 gbp"]


def test_what_is_ambiguous_is_said_and_not_guessed(saved, caplog):
    path = saved("a.csv", "text;sold;weight\nx;03/04/2025;1.234\n")
    assert read(path) == [{"text": "x", "sold": "03/04/2025", "weight": "1.234"}]
    assert all(part in caplog.text for part in ("03/04/2025 at", "line 2", "--date-order", "mark in 1.234"))
    assert [read(path, date_order=order)[0]["sold"] for order in ("dmy", "mdy")] == ["2025-04-03", "2025-03-04"]


def test_labels_that_look_like_numbers_stay_text_and_a_guessed_century_is_said(saved, caplog):
    rows = "".join(f"x,1.{n},555 123 456,25/03/65\n" for n in (1, 9, 10))
    last = read(saved("a.csv", f"text,section,phone,born\n{rows}"))[-1]
    assert (last["section"], last["phone"]) == ("1.10", "555 123 456")
    assert "25/03/65 at" in caplog.text


def test_one_columns_commas_do_not_change_anothers_numbers(saved):
    [first, _] = read(saved("a.csv", 'text,sizes,weight,price\nx,"1,2",1.234,$5\ny,3,2.500,€5\n'))
    assert (first["weight"], first["price"]) == ("1.234", "$5")


def test_repeated_and_missing_column_names_lose_no_value(saved):
    assert read(saved("a.csv", ",text,note,Note\n0,x,a,b\n")) == [
        {"column_1": 0, "text": "x", "note": "a", "Note_2": "b"}
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'id,text\n1,"open\n2,"closed"\n3,x\n', "lines 2 to 3: a quote is missing"),
        ("a.csv", "id,text\n1,one, two\n2,three, four\n", "line 2: it has 3 cells and the header has 2"),
        ("a.csv", "id,text,year\n1,one,2020\n2,tw", "line 3: the file is cut off"),
        ("a.csv", "sku,text\n1,one\n2,two,x\n3,three,y\n", "line 3: it has 3 cells"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"', "line 3: not valid JSON"),
        ("a.json", '{"cats": [{"text": "a"}], "dogs": [{"text": "b"}]}', "several arrays of records: cats, dogs"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 99, mtime=0)[:-9], "ended before"),
        ("a.xlsx", "not a workbook", "as an xlsx workbook"),
        ("a.parquet", "PAR1 and no more", "as Parquet"),
        ("a.pdf", "not a PDF", "as PDF"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "old Office format"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(saved, name, text, message):
    with pytest.raises(retr.InputError, match=message) as raised:
        read(saved(name, text))
    assert name in str(raised.value)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "b"])
@pytest.mark.parametrize(
    "value",
    [
        RECORDS,
        {"name": "Export", "description": "All of it", "items": RECORDS, "errors": [{"code": 1}]},
        {"response": {"products": RECORDS}, "meta": {"total": 2}},
        KEYED,
        {"id": "e1", "name": "Catalogue", "products": RECORDS},
        json.loads(pd.DataFrame(RECORDS).to_json()),
        {"data": KEYED},
    ],
)
def test_shapes_of_json(saved, value, name, indent):
    assert read(saved(name, json.dumps(value, indent=indent))) == RECORDS


def test_json_and_json_lines_under_each_others_names(saved):
    pretty = "\n".join(json.dumps(record, indent=2) for record in RECORDS)
    for name, text in [("a.json", LINES), ("a.jsonl", json.dumps(RECORDS)), ("a.jsonl", pretty), ("a.json", pretty)]:
        assert read(saved(name, text)) == RECORDS


def test_small_json_objects(saved):
    one = {"id": 1, "text": "a", "replies": [{"text": "b"}]}
    assert read(saved("a.json", json.dumps(one))) == [one]
    assert read(saved("a.json", '{"a": "x", "b": "y"}')) == [{"id": "a", "text": "x"}, {"id": "b", "text": "y"}]
    assert len(read(saved("a.json", '{"a": {"text": "x"}, "a": {"text": "y"}}'))) == 2
    assert read(saved("b", '{"sku": "x", "blurb": "y"}'), verbatim=("blurb",)) == [{"sku": "x", "blurb": "y"}]
    assert read(saved("a.json", '{"items": [], "total": 0}')) == []


def test_a_workbook(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.title, workbook.active["A1"] = "Cover", "Read me first"
    sheet = workbook.create_sheet("Stock")
    for row in (["Kitchen stock"], [], list(RECORDS[0])):
        sheet.append(row)
    sheet.append([7, RECORDS[0]["text"], 1234.5, datetime(2025, 3, 25), True])
    sheet.append([8.0, RECORDS[1]["text"], "2", date(2025, 4, 3)])
    sheet["A4"].number_format = "000"
    workbook.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == RECORDS
    assert "leaving out Cover" in caplog.text
    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "a.xlsx")
    assert [record["sheet"] for record in read(tmp_path / "a.xlsx")] == ["Stock"] * 2 + ["Stock Copy"] * 2
    assert read(tmp_path / "a.xlsx", sheet="Stock Copy") == RECORDS
    with pytest.raises(retr.InputError, match="It has: Cover, Stock"):
        read(tmp_path / "a.xlsx", sheet="Sales")


def test_parquet_frames_and_data_sets(tmp_path):
    import datasets

    table = pa.Table.from_pylist([record | {"sold": date.fromisoformat(record["sold"])} for record in RECORDS])
    (tmp_path / "set").mkdir()
    pyarrow.parquet.write_table(table, tmp_path / "set" / "train.parquet")
    frame = pd.DataFrame(RECORDS)
    for data in (
        *(table, table.to_batches()[0], table.to_reader(), frame, frame.set_index("id"), frame.convert_dtypes()),
        *(
            pl.from_arrow(table),
            datasets.Dataset(table),
            tmp_path / "set" / "train.parquet",
            f"hf://{tmp_path / 'set'}",
        ),
    ):
        assert read(data) == RECORDS
    with pytest.raises(retr.InputError, match="It has: train"):
        read(f"hf://{tmp_path / 'set'}?split=test")
    with pytest.raises(retr.InputError, match="one split"):
        read(datasets.DatasetDict(train=datasets.Dataset(table)))


def test_a_missing_file_or_text_in_place_of_records_is_explained():
    with pytest.raises(retr.InputError, match="no file or folder"):
        read(Path("missing.csv"))
    with pytest.raises(retr.InputError, match="give a record"):
        read(["Is this some text?", "And more."])


def test_limits_are_refused_quickly(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "FREELY_UNPACKED_BYTES", 1 << 20)
    monkeypatch.setattr(streams, "MAX_RECORD_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(8 << 20))
    pyarrow.parquet.write_table(pa.table({"text": ["x" * 10_000] * 1000}), tmp_path / "a.parquet", compression="zstd")
    for path in (saved("a.jsonl.gz", gzip.compress(bytes(8 << 20))), tmp_path / "a.xlsx", tmp_path / "a.parquet"):
        with pytest.raises(retr.InputError, match="unpacks to over"):
            read(path)
    with pytest.raises(retr.InputError, match="line 1: it is longer than the limit"):
        read(saved("a.jsonl", b"x" * (2 << 20)))


CELLS = st.text("=+-@'\t ,;\"a1_x\x1b", min_size=1).map(str.strip).filter(bool) | st.just("_x0041_")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_ids_and_text_survive_our_output_and_our_reader(tmp_path, suffix):
    @given(
        st.lists(st.fixed_dictionaries({"id": CELLS, "text": CELLS, "=n": st.integers(-9, 9)}), min_size=1, max_size=4)
    )
    def check(records):
        write_records(tmp_path / f"out{suffix}", lambda: records)
        assert read(tmp_path / f"out{suffix}") == records

    check()


def test_output_holds_no_formula(tmp_path):
    records = [{"=name": "=1+1", "text": "\t@SUM(A1)", "n": -1, "more": "a;=2"}]
    write_records(tmp_path / "out.csv", lambda: records)
    assert (tmp_path / "out.csv").read_text(
        "utf-8-sig"
    ) == '"\'=name","text","n","more"\n"\'=1+1","\'\t@SUM(A1)",-1,"a;=2"\n'
    write_records(tmp_path / "out.xlsx", lambda: records)
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(retr.InputError, match="does not fit in Excel"):
        write_records(tmp_path / "out.xlsx", lambda: [{"text": "x" * 40_000}])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data sets")
@pytest.mark.parametrize(
    ("name", "rows", "encoding"),
    [
        ("abt-buy/Abt.csv", 1081, "cp1252"),
        ("abt-buy/Buy.csv", 1092, "ascii"),
        ("amazon-google/Amazon.csv", 1363, "cp1252"),
        ("amazon-google/GoogleProducts.csv", 3226, "cp1252"),
        ("dblp-scholar/DBLP1.csv", 2616, "cp1252"),
        ("dblp-scholar/Scholar.csv", 64263, "utf-8-sig"),
    ],
)
def test_real_tables_load_and_survive_a_round_trip(tmp_path, name, rows, encoding):
    records = read(DATA / name)
    expected = pd.read_csv(DATA / name, encoding=encoding, dtype=str, keep_default_na=False)
    assert len(records) == rows
    for column in expected.columns[:2]:
        assert [record[column] or "" for record in records] == [cell.strip() for cell in expected[column]]
    write_records(tmp_path / "out.csv", lambda: records)
    assert [record["id"] for record in read(tmp_path / "out.csv")] == list(expected["id"])
