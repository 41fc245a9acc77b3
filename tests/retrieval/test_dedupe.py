import itertools
from random import Random

import pytest

import retr
from retr.tasks.similarity import evaluate_matches
from support import VOCABULARY, catalogue, misspelt, sentence


@pytest.fixture
def dedupe(words):
    return lambda records, **options: retr.dedupe(records, **{"model": words} | options)


def test_near_duplicates_are_grouped_with_one_keeper_each(dedupe):
    ours, theirs = catalogue(Random(0), 100)
    groups = dedupe(ours + [{"id": row["id"], "name": row["title"], "price": row["price"]} for row in theirs[:50]])
    scores = evaluate_matches(groups, [(f"a{n}", f"b{n}") for n in range(50)])
    assert scores["precision"] == 1 and scores["recall"] >= 0.8
    assert {member.group_id for member in groups} == {member.id for member in groups if member.keep}
    assert groups.kept()[:100] == ours


def test_exact_copies_collapse_and_blanks_match_nothing(dedupe):
    groups = dedupe(["River  stone", "", "river stone", None, " ", "garden window"] + ["river stone"] * 3000)
    assert [member.group_id for member in groups[:6]] == ["0", "1", "0", "3", "4", "5"]
    assert len(groups.kept()) == 5 and {member.probability for member in groups} == {1}


def test_unlike_records_are_not_chained_through_a_middle_one(dedupe):
    windows = [" ".join(VOCABULARY[start : start + 12]) for start in range(30)]
    groups = dedupe(windows)
    assert 1 < len(groups.kept()) < 30
    for first, second in itertools.combinations(groups, 2):
        assert first.group_id != second.group_id or second.position - first.position < 6


def test_a_group_may_be_larger_than_a_row_has_candidates(dedupe):
    random = Random(1)
    text = sentence(random, 30)
    groups = dedupe([misspelt(random, text) for _ in range(120)] + [sentence(random, 8) for _ in range(50)])
    assert {member.group_id for member in groups[:120]} == {"0"} and len(groups.kept()) == 51


def test_the_longest_can_be_the_keeper(dedupe):
    texts = ["river stone bread garden window", "river stone bread garden window!!", "winter engine"]
    assert [member.group_id for member in dedupe(texts, keep="longest")] == ["1", "1", "2"]


def test_documents_that_share_only_a_title_or_a_template_are_no_duplicates(dedupe):
    random = Random(2)
    assert len(dedupe([{"title": "Introduction", "text": sentence(random, 9)} for _ in range(5)]).kept()) == 5
    assert len(dedupe([f"silver guitar XK{code}" for code in (2041, 7755, 9310)]).kept()) == 3


def test_labels_keep_records_apart_or_together(dedupe):
    texts = ["river stone bread garden", "river stone bread garden.", "winter engine", "market doctor"]
    groups = dedupe(texts, labels=[("0", "1", "no"), ("3", "2", "yes")])
    assert [member.group_id for member in groups] == ["0", "1", "2", "2"]
    with pytest.raises(retr.InputError, match="is not in the list"):
        dedupe(texts, labels=[("winter engine", "summer engine")])


def test_one_record_is_its_own_keeper(dedupe):
    [member] = dedupe(["river"])
    assert member.keep


def test_namesakes_stay_apart_and_a_date_parts_no_duplicates(dedupe):
    people = [
        ("Jan Novak", "Brno", "2024-01-05"),
        ("Jan Novak", "Oslo", "2024-01-05"),
        ("Jan Novák", "Brno", "2025-11-30"),
    ]
    groups = dedupe([dict(zip(("name", "town", "joined"), person, strict=True)) for person in people])
    assert [member.group_id for member in groups] == ["0", "1", "0"]


def test_a_repeated_id_does_not_join_groups(dedupe):
    groups = dedupe([{"id": 1, "text": "river stone"}, {"id": 1, "text": "garden window"}])
    assert len({member.group_id for member in groups}) == 2


def test_variants_by_one_number_stay_apart_and_merged_exports_do_not(dedupe):
    assert (
        len(dedupe([f"silver guitar {model} {size}GB XK-20417" for model in (12, 13) for size in (128, 256)]).kept())
        == 4
    )
    assert (
        len(
            dedupe(
                [
                    {"name": "Harbor Glass", "source": source, "ref": f"A{n}77"}
                    for n, source in enumerate(["crm", "web"])
                ]
            ).kept()
        )
        == 1
    )


def test_zero_is_not_a_blank(dedupe):
    groups = dedupe([{"name": "bolt", "n": 0}, {"name": "bolt", "n": None}, {"name": "horse", "n": 1}])
    assert groups[1].probability < 1 or groups[1].keep
