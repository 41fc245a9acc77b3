"""A workbook of matches goes to a person, and comes back as labels."""

from random import Random

import openpyxl
import pytest

import retr
from retr.tasks.similarity import evaluate_matches
from support import catalogue

OURS, THEIRS = catalogue(Random(0), 30)
STRAY = {"id": "stray", "name": "purple submarine", "price": 1}


@pytest.fixture
def join(words, tmp_path):
    def write(name, **options):
        matches = retr.match([*OURS, STRAY], THEIRS, model=words, **options)
        matches.write(tmp_path / name)
        return matches

    return write


def rows_of(path):
    header, *rows = openpyxl.load_workbook(path).active.values
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def edit(path, **changes):
    sheet = (book := openpyxl.load_workbook(path)).active
    header = [cell.value for cell in sheet[1]]
    for row in sheet.iter_rows(min_row=2):
        for name, value in changes.get(row[0].value, {}).items():
            row[header.index(name)].value = value
    book.save(path)
    return path


def test_a_reviewer_sees_the_candidate_of_a_row_that_did_not_match(join, tmp_path):
    last = join("joined.xlsx")[-1]
    row, sheet = rows_of(tmp_path / "joined.xlsx")["stray"], openpyxl.load_workbook(tmp_path / "joined.xlsx").active
    assert (row["match"], row["key"], row["right_title"]) == (False, "purple submarine", None)
    assert row["candidate"] == THEIRS[last.right_position]["title"]
    assert (sheet.auto_filter.ref, sheet["A1"].font.bold, sheet.column_dimensions["M"].hidden) == ("A1:M32", True, True)


def test_only_what_a_reviewer_decided_counts_and_it_lasts_through_further_rounds(join, tmp_path):
    join("first.xlsx")
    changes = {"a0": {"match": "no"}, "a1": {"right_id": "b2"}, "a3": {"checked": "x"}, "a4": {"match": None}}
    second = join("second.xlsx", labels=edit(tmp_path / "first.xlsx", **changes))
    assert second.decided == {(0, "b0"): False, (1, "b2"): True, (1, "b1"): False, (3, "b3"): True}
    assert [name for name, row in rows_of(tmp_path / "second.xlsx").items() if row["checked"]] == ["a1", "a3"]
    assert join("third.xlsx", labels=tmp_path / "second.xlsx").decided == second.decided


def test_a_reviewer_may_only_reject_or_change_nothing(join, tmp_path):
    join("first.xlsx")
    assert len(join("second.xlsx", labels=tmp_path / "first.xlsx").decided) == 31
    matches = join("third.xlsx", labels=edit(tmp_path / "first.xlsx", a0={"match": False}))
    assert [pair.match for pair in matches[:30]] == [False] + [True] * 29


def test_a_slip_in_a_review_is_named_by_its_row(join, tmp_path, caplog):
    join("first.xlsx", one_to_one=True)
    join("second.xlsx", one_to_one=True, labels=edit(tmp_path / "first.xlsx", a1={"right_id": "b2"}, a2={"checked": 1}))
    assert "give one right row two matches" in caplog.text
    with pytest.raises(retr.InputError, match="row 32: right_id was changed"):
        join("third.xlsx", labels=edit(tmp_path / "first.xlsx", stray={"right_id": "b0"}))
    with pytest.raises(retr.InputError, match=r"first.xlsx.*row 7: the label 'x'"):
        evaluate_matches(edit(tmp_path / "first.xlsx", a5={"match": "x"}), [("a0", "b0")])
