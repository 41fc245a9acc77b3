"""A run changes only what it should, and says what it did."""

import unicodedata

import openpyxl
import pytest

import retr
from retr.ingest import building
from support import cli, ids, json_lines, write_jsonl


def records(numbers, word="river"):
    return [{"id": number, "text": f"{word} {number}"} for number in numbers]


def files_of(index):
    return {path: path.read_bytes() for path in index.path.rglob("*") if path.is_file()}


def test_another_source_cannot_overwrite_by_accident(index, tmp_path):
    monday, tuesday = (write_jsonl(tmp_path / f"{word}.jsonl", records([1, 2], word)) for word in ("river", "stone"))
    index.add(monday)
    with pytest.raises(retr.InputError, match=r"overwrite 2 .*--source .*river\.jsonl.*--overwrite"):
        index.add(tuesday)
    assert index.get(1)["text"] == "river 1"
    assert index.add(tuesday, source=str(monday)).updated == 2
    assert index.add(tuesday, id=["origin", "id"], set_fields={"origin": "b"}).added == 2
    assert index.add(write_jsonl(tmp_path / "c.jsonl", records([1], "bread")), overwrite=True).updated == 1
    assert index.add(records([2], "horse")).updated == 1


def test_two_pipes_are_two_sources_unless_named(index):
    def pipe(word, *arguments, status=0):
        line = f'{{"id": 1, "text": "{word}"}}'.encode()
        return cli("index", "-", "--index", index.path, *arguments, stdin=line, status=status).stderr

    assert "1 added" in pipe("river")
    assert "1 unchanged" in pipe("river")
    assert "--source" in pipe("stone", status=1)
    assert "--source" in pipe("stone", "--sync", status=2)
    pipe("river", "--source", "crm")
    assert "1 updated" in pipe("stone", "--source", "crm")


def test_a_repeated_run_adds_nothing_without_ids_and_copies_are_kept(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "river"}, {"text": "river"}, {"text": "stone"}])
    assert (index.add(path).added, index.add(path).added, len(index)) == (3, 0, 3)
    write_jsonl(path, [{"text": "bread"}, {"text": "stone"}, {"text": "river"}])
    summary = index.add(path)
    assert (summary.added, summary.unchanged, summary.no_longer_in_source) == (1, 2, 1)


def test_an_exact_repeat_counts_once_and_a_clash_between_files_names_both(index, tmp_path):
    summary = index.add(records([1, 1, 2]))
    assert (summary.added, summary.repeated) == (2, 1)
    paths = [write_jsonl(tmp_path / f"{word}.jsonl", records([7], word)) for word in ("river", "stone")]
    with pytest.raises(retr.InputError, match=r"river\.jsonl, line 1 and .*stone\.jsonl, line 1"):
        index.add(paths)


def test_records_without_text_are_counted_and_kept(index):
    empty = [{"id": 2, "text": None}, {"id": 3, "text": " "}, {"id": 4}]
    assert index.add(records([1]) + empty).without_text == 3
    assert (list(index.export())[1:], ids(index.search("river"))) == (empty, ["1"])
    index.add({"id": 1, "text": ""})
    assert index.search("river") == []


def test_an_export_whose_text_column_was_renamed_is_refused(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": 1, "text": ""}])
    assert index.add(path).without_text == 1
    with pytest.raises(retr.InputError, match="--text and add --overwrite: blurb"):
        index.add(write_jsonl(path, [{"id": 1, "blurb": "river"}]))


def test_dates_that_filters_cannot_compare_are_pointed_out(index, caplog):
    index.add({"id": 1, "text": "river", "sold": "25/03/2025"})
    assert "Field sold has dates that are not ISO 8601" in caplog.text
    assert ids(index.search("river", where="month(strptime(sold, '%d/%m/%Y')) = 3")) == ["1"]


def test_decomposed_accents_are_the_same_id_text_and_filter_value(index):
    composed = {"id": "café", "text": "crème", "città": "Zürich"}
    decomposed = {unicodedata.normalize("NFD", name): unicodedata.normalize("NFD", v) for name, v in composed.items()}
    index.add(decomposed)
    assert ids(index.search("crème", mode="keyword", contains="crème", where="città = 'Zürich'")) == ["café"]
    assert index.get(decomposed["id"]) == decomposed
    summary = index.add(composed)
    assert (summary.added, summary.encoded_passages) == (0, 0)
    assert ids(index.search("crème", where="città = 'Zürich'")) == ["café"]


def test_sync_removes_only_from_the_named_source(index, tmp_path):
    ours, other = write_jsonl(tmp_path / "a.jsonl", records(range(5))), write_jsonl(tmp_path / "b.jsonl", records([9]))
    index.add([ours, other])
    index.add(records([10]))
    write_jsonl(ours, records(range(3)))
    assert index.add(ours).no_longer_in_source == 2
    assert index.add(ours, sync=True).removed == 2
    assert sorted(record["id"] for record in index.export()) == [0, 1, 2, 9, 10]


def test_a_record_that_moves_between_sources_survives_syncing_both(index, tmp_path):
    old = write_jsonl(tmp_path / "a.jsonl", records([1, 2]))
    index.add(old)
    summary = index.add(write_jsonl(tmp_path / "b.jsonl", records([2])), sync=True)
    assert (summary.unchanged, summary.moved, summary.encoded_passages) == (1, 1, 0)
    assert index.add(write_jsonl(old, records([1])), sync=True).removed == 0


def test_one_skipped_record_protects_every_file_of_a_named_source(index, tmp_path):
    paths = [write_jsonl(tmp_path / f"{n}.jsonl", records([n, n + 2])) for n in (1, 2)]
    index.add(paths, source="shop")
    paths[1].write_text('{"id": 2, "text": "river 2"}\n{"id": 4')
    assert index.add(paths, source="shop", sync=True, skip_bad=True).removed == 0


def test_each_sheet_is_a_source(index, tmp_path):
    workbook = openpyxl.Workbook()
    for word in ("river", "stone"):
        sheet = workbook.create_sheet(word)
        sheet.append(["id", "text"])
        sheet.append([1, word])
    workbook.save(tmp_path / "a.xlsx")
    index.add(tmp_path / "a.xlsx", sheet="river")
    with pytest.raises(retr.InputError, match="another source"):
        index.add(tmp_path / "a.xlsx", sheet="stone")


def test_a_file_is_read_again_as_it_was_read_before(index, tmp_path):
    path, text = tmp_path / "a.csv", "id,text,sold,part\n1,Zażółć gęślą,03/04/2025,10.11.12\n"
    path.write_text(text, "cp1250")
    index.add(path, encoding="cp1250", date_order="mdy", keep_text="part")
    assert index.get(1) == {"id": "1", "text": "Zażółć gęślą", "sold": "2025-03-04", "part": "10.11.12"}
    for encoding in ("cp1250", "utf-8"):
        path.write_text(text, encoding)
        assert index.add(path).unchanged == 1


def test_a_header_in_another_case_fills_the_same_column(index, tmp_path):
    (tmp_path / "a.csv").write_text("id,text,year\n1,river,2020\n")
    (tmp_path / "b.csv").write_text("ID,Text,YEAR\n2,river,2020\n")
    index.add(tmp_path / "a.csv")
    index.add(tmp_path / "b.csv")
    index.add([{"id": 3, "text": "river", "Year ": 2020}, {"id": 4, "text": "river", "yeaR": 2020}])
    assert len(index.search("river", where="year = 2020")) == 4
    assert list(index.info().fields) == ["id", "text", "year"]


@pytest.mark.parametrize(("header", "option"), [("id,title,article", "text"), ("key,title,text", "id")])
def test_an_export_that_lost_its_body_or_id_column_is_refused(index, tmp_path, header, option):
    path = tmp_path / "a.csv"
    path.write_text("id,title,text\n1,Stone,river\n")
    index.add(path)
    path.write_text(f"{header}\n1,Stone,river\n")
    with pytest.raises(retr.SettingsError, match=f"--{option} FIELD --overwrite"):
        index.add(path)
    index.add(path, overwrite=True, **{option: {"text": "article", "id": "key"}[option]})
    assert ids(index.search("river", mode="keyword")) == ["1"]


def test_sync_refuses_what_looks_like_a_failed_export(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", records(range(100)))
    index.add(path)
    before = files_of(index)
    for remaining in (79, 0):
        with pytest.raises(retr.InputError, match="--force"):
            index.add(write_jsonl(path, records(range(remaining), "stone")), sync=True)
    path.unlink()
    with pytest.raises(retr.InputError, match="no file"):
        index.add(path, sync=True, force=True)
    assert files_of(index) == before
    assert index.add(write_jsonl(path, records(range(80))), sync=True).removed == 20
    assert index.add(write_jsonl(path, records(range(9))), sync=True, force=True).removed == 71


def test_sync_removes_in_the_last_commit(index, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "COMMIT_PASSAGES", 10)
    path = write_jsonl(tmp_path / "a.jsonl", records([0]))
    index.add(path)
    seen = []
    index.add(
        write_jsonl(path, records(range(1, 36))), sync=True, progress=lambda *_: seen.append((len(index), 0 in index))
    )
    assert set(seen) == {(1, True), (11, True), (21, True), (31, True)}
    assert (len(index), 0 in index) == (35, False)


def test_a_dry_run_reports_and_writes_nothing(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", records([1, 2, 3]))
    assert retr.Index(tmp_path / "new").add(path, dry_run=True).added == 3
    assert not (tmp_path / "new").exists()
    index.add(path)
    before = files_of(index)
    write_jsonl(path, records([1]) + records([2, 4], "stone"))
    done = cli("index", path, "--index", index.path, "--sync", "--dry-run")
    assert "1 added, 1 updated, 1 unchanged, 1 removed, 0 skipped" in done.stderr
    assert done.stdout == "add\t4\nupdate\t2\nremove\t3\n"
    assert files_of(index) == before


def test_skip_bad_lists_what_it_skipped_and_then_removes_nothing(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", records([1, 2]))
    index.add(path)
    path.write_text('{"id": 1, "text": "stone"}\n{"id": 2, "te\n{"id": [], "text": "x"}\n')
    log = cli("index", path, "--index", index.path, "--sync", "--skip-bad").stderr
    assert "0 added, 1 updated, 0 unchanged, 0 removed, 2 skipped" in log
    listed = json_lines((index.path / "retr-skipped.jsonl").read_text())
    assert [(row["place"][-6:], row["excerpt"][:9]) for row in listed] == [
        ("line 2", '{"id": 2,'),
        ("line 3", '{"id":[],'),
    ]
    assert len(index) == 2


def test_a_thousand_fields_filter_and_unbounded_keys_are_capped(index, caplog):
    index.add({"id": 1, "text": "river"} | {f"f{number}": number for number in range(1000)})
    assert ids(index.search("river", where="f999 = 999")) == ["1"]
    wide = {"id": 2, "text": "stone", "by_user": {f"u{number}": 1 for number in range(5000)}}
    index.add(wide)
    assert (index.get(2), len(index.info().fields) <= 2000) == (wide, True)
    assert "2,000 fields" in caplog.text
