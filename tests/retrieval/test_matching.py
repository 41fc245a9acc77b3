import csv
import itertools
import json
import logging
from random import Random

import numpy as np
import openpyxl
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import retr
from retr.indexers import neighbours
from retr.matching import comparing, indexed, meanings
from retr.matching.comparing import Pairs
from retr.matching.evidence import RULED_OUT, weigh_evidence
from retr.matching.ngrams import NgramSearch, Weighted, count_ngrams, rarities
from retr.models import cache
from retr.tasks.similarity import evaluate_matches
from support import EXAMPLES, MINILM, VOCABULARY, catalogue, sentence, write_jsonl

OURS, THEIRS = catalogue(Random(0), 120)
TRUE = [(f"a{n}", f"b{n}") for n in range(120)]


@pytest.fixture
def match(words):
    return lambda left, right, **options: retr.match(left, right, **{"model": words} | options)


def found(matches):
    return [(pair.left_id, pair.right_id) for pair in matches if pair.match]


@given(st.lists(st.text("abc1 日本", max_size=8).map(str.strip), min_size=1, max_size=6))
def test_trigram_overlaps_agree_with_sets(texts):
    def grams(text):
        padded = f" {text} "
        triples = (padded[n : n + 3] for n in range(len(text)))
        return {triple[1:] if min(triple[:2]) > "\u2e80" else triple for triple in triples}

    counts = count_ngrams(texts)
    rows = Weighted.of(counts, np.ones(counts.shape[1], np.float32))
    left, right = np.array(list(itertools.product(range(len(texts)), repeat=2))).T
    for a, b, cosine, share in zip(left, right, *rows.overlaps(rows, left, right), strict=True):
        first, second = grams(texts[a]), grams(texts[b])
        assert cosine == pytest.approx(len(first & second) / ((len(first) * len(second)) ** 0.5 or 1), abs=1e-5)
        assert share == pytest.approx(len(first & second) / (min(len(first), len(second)) or 1), abs=1e-5)


def test_trigram_search_finds_what_all_pairs_would():
    random = Random(1)
    texts = [f"{sentence(random, 4)} {random.randrange(10**6)}".lower() for _ in range(8000)]
    counts = count_ngrams(texts)
    rows = Weighted.of(counts, rarity := rarities(counts))
    queries = Weighted.of(count_ngrams([text[2:-1] for text in texts[:200]]), rarity)
    best = (queries.rows @ rows.rows.T).toarray().argmax(axis=1)
    assert set(enumerate(best)) <= set(zip(*NgramSearch(rows).nearest(queries, 5), strict=True))


@pytest.mark.parametrize("exact_pairs", [10**9, 0])
def test_vector_neighbours_find_near_copies(monkeypatch, exact_pairs):
    monkeypatch.setattr(neighbours, "EXACT_PAIRS", exact_pairs)
    vectors = np.random.default_rng(0).standard_normal((3000, 24), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pairs = set(zip(*neighbours.neighbours(vectors[:200] + 0.02, vectors, 3), strict=True))
    assert len(pairs) == 600 and pairs >= {(n, n) for n in range(200)}


@given(st.lists(st.floats(0.35, 1), min_size=9, max_size=9))
def test_one_to_one_is_the_best_assignment(values):
    left, right = np.repeat(np.arange(3), 3), np.tile(np.arange(3), 3)
    gains = (np.array(values) - 0.3) ** 2
    chosen = weigh_evidence(Pairs(left, right, {}), np.array(values), "one-to-one", np.full(9, np.nan)) > RULED_OUT
    best = max(sum(gains[3 * row + column] for row, column in enumerate(p)) for p in itertools.permutations(range(3)))
    assert sorted(left[chosen]) == sorted(right[chosen]) == [0, 1, 2]
    assert gains[chosen].sum() == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("mode", [{}, {"all": True}, {"one_to_one": True}])
def test_rows_without_a_partner_match_nothing_and_are_still_listed(match, mode):
    matches = match(OURS, THEIRS[:60], **mode)
    assert found(matches) == TRUE[:60]
    assert [pair.left_id for pair in matches] == [row["id"] for row in OURS]
    assert all(pair.right is None and pair.probability < 0.5 for pair in matches[60:])


def test_the_best_k_are_in_order(match):
    matches = match(OURS[:5], THEIRS, k=20)
    for _, group in itertools.groupby(matches, lambda pair: pair.left_id):
        scores = [pair.score for pair in group]
        assert len(scores) == 20 and scores == sorted(scores, reverse=True)
    assert all(pair.right == THEIRS[pair.right_position] for pair in matches)


def test_all_lists_every_copy_and_the_best_alone_counts_runners_up(match):
    right = THEIRS + [THEIRS[0] | {"id": f"copy{n}"} for n in range(70)]
    assert len(found(match(OURS[:1], right, all=True))) == 71
    assert match(OURS[:3], right).runners_up == 1
    assert match(OURS[:3], right, one_to_one=True).runners_up == 1


def test_many_left_rows_may_share_a_right_row_unless_one_to_one(match):
    names = ["river stone bread XK-100", "River stone bread xk100", "river stone bred XK-100"]
    right = ["river stone bread XK100", "garden window"]
    assert [pair.match for pair in match(names, right)] == [True] * 3
    assert [pair.right_id for pair in match(names, right, one_to_one=True)].count("0") == 1


def test_other_columns_tell_equal_names_apart_and_a_blank_is_unknown(match):
    towns = [f"{first} {second}" for first, second in itertools.pairwise(VOCABULARY)]
    right = [{"id": town, "Full Name": "Jan Novak", "town": town} for town in towns]
    left = [{"name": "Jan Novak", "Town": town} for town in towns[::7]]
    assert [pair.right_id for pair in match(left, right)] == towns[::7]
    rows = [{"name": "Jan Novak", "town": town} for town in (towns[0], None, towns[20])]
    agreeing, blank, differing = match(left[:1], rows, k=3)
    assert (agreeing.right_position, blank.right_position, differing.right_position) == (0, 1, 2)
    assert blank.likeness["column town"] is None and blank.match


def test_named_columns_are_the_only_ones_compared(match):
    left, right = [{"sku": "007", "a": "river stone", "name": "x"}], [{"sku": 1, "b": "river stone", "name": "y"}]
    [pair] = match(left, right, text="a", right_text="b", id="sku")
    assert (pair.left_id, pair.right_id, pair.match) == ("007", "1", True)
    assert not any(name.startswith("column") for name in pair.likeness)


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        iter,
        lambda texts: dict(enumerate(texts)).values(),
        np.array,
        pandas.Series,
        polars.Series,
        pa.array,
    ],
)
def test_any_column_of_texts_is_a_side(match, wrap):
    matches = match(wrap(["garden window", "river stone", " "]), wrap(["river stone", "", "garden window"]))
    assert [(pair.right_id, pair.match) for pair in matches] == [("2", True), ("0", True), (None, False)]


def test_missing_values_and_broken_characters_are_blank_or_text(match):
    matches = match([None, float("nan"), "river \ud83d stone"], ["river stone", None])
    assert [pair.match for pair in matches] == [False, False, True]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_the_joined_table_has_every_left_row_and_scores_as_written(match, tmp_path, suffix):
    left = [*OURS[:9], {"id": "=1+1", "name": "=SUM(A1)", "price": None}]
    matches, path = match(left, THEIRS), tmp_path / f"joined.{suffix}"
    matches.write(path)
    rows = {
        "csv": lambda: list(csv.reader(path.open(encoding="utf-8-sig"))),
        "xlsx": lambda: list(openpyxl.load_workbook(path).active.values),
        "parquet": lambda: [(table := pyarrow.parquet.read_table(path)).column_names, *table.to_pylist()],
        "jsonl": lambda: [(lines := list(map(json.loads, path.read_text().splitlines())))[0], *lines],
    }[suffix]()
    names = [name for name in rows[0] if name not in ("checked", "key", "candidate", "retr_suggested")]
    assert " ".join(names) == "left_id right_id score probability match left_name left_price right_title right_price"
    assert len(rows) == 11 and (suffix != "csv" or rows[-1][0] == "'=1+1")
    scores = evaluate_matches(path, TRUE[:10])
    assert (scores["precision"], scores["recall"], scores["top1"]) == (1, 0.9, 0.9)
    assert matches.to_pandas().shape == (10, 9)


def lookalikes():
    """The names mislead, and the town decides."""
    random = Random(2)
    left = [{"id": f"a{n}", "name": sentence(random, 6), "town": sentence(random, 3)} for n in range(80)]
    true = [row | {"id": f"b{n}", "name": f"{row['name'][:-12]} {sentence(random, 3)}"} for n, row in enumerate(left)]
    return left, true + [row | {"id": f"c{n}", "town": sentence(random, 3)} for n, row in enumerate(left)]


def test_labels_teach_weights_that_carry_over_to_other_rows_and_runs(match, tmp_path):
    left, right = lookalikes()
    assert not set(found(match(left, right))) & set(TRUE)
    fitted = match(left, right, labels=TRUE[:30])
    assert found(fitted)[:30] == TRUE[:30] and len(set(found(fitted)) & set(TRUE[30:])) >= 45
    fitted.matcher.save(tmp_path / "fit.json")
    again = retr.match(left[30:], right, matcher=tmp_path / "fit.json")
    assert again.matcher == fitted.matcher
    assert len(set(found(again)) & set(TRUE)) >= 45


def test_labels_may_be_texts_or_swapped_or_without_a_header(match, tmp_path):
    expected = match(OURS, THEIRS, labels=TRUE[:10]).matcher
    (tmp_path / "bare.csv").write_text("".join(f"{second}x,{first}x\r\n" for first, second in TRUE[:10]))
    left, right = ([row | {"id": row["id"] + "x"} for row in table] for table in (OURS, THEIRS))
    texts = [
        {"question": ours["name"], "answer": theirs["title"]} for ours, theirs in zip(OURS, THEIRS[:10], strict=False)
    ]
    assert match(left, right, labels=tmp_path / "bare.csv").matcher == expected
    assert match(OURS, THEIRS, labels=texts).matcher == expected
    outside = match(OURS[50:], THEIRS[50:], labels=texts, k=3)
    assert outside.matcher.labels == 10 and found(outside) == TRUE[50:]
    assert all(pair.right_position < 70 for pair in outside)


@pytest.mark.parametrize("mode", [{}, {"all": True}, {"one_to_one": True}])
def test_a_labelled_pair_is_as_its_label_says(match, mode):
    labels = [("a0", "b0", 0), ("a1", "b77", 1), ("a2", "", 0), *((*pair, 1) for pair in TRUE[3:20])]
    pairs = found(match(OURS, THEIRS, labels=labels, **mode))
    assert ("a1", "b77") in pairs and not {"a0", "a2"} & {left for left, _ in pairs}


def test_a_higher_precision_accepts_fewer(match):
    random = Random(3)
    left = [sentence(random, 7) for _ in range(150)]
    right = [f"{text[: random.randint(15, len(text))]} {sentence(random, 2)}" for text in left[:100]]
    true = [(str(n), str(n)) for n in range(100)]
    strict, loose = (match(left, right, labels=true[:30], precision=share) for share in (0.995, 0.7))
    assert set(found(strict)) < set(found(loose))
    assert evaluate_matches(strict, true)["precision"] > evaluate_matches(loose, true)["precision"]


@pytest.mark.usefixtures("converting_in_this_process")
def test_a_matcher_refuses_a_model_that_has_changed(tmp_path, words):
    import shutil

    model = shutil.copytree(words, tmp_path / "model")
    matcher = retr.match(OURS[:3], THEIRS[:3], model=model).matcher
    (model / "modules.json").write_text((model / "modules.json").read_text() + "\n")
    with pytest.raises(retr.ModelError, match="Fit it again"):
        retr.match(OURS[:3], THEIRS[:3], matcher=matcher)


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        ([], THEIRS, {}, "no records in the left side"),
        (OURS, [], {}, "no records in the right side"),
        (["", None], THEIRS, {}, "no text to compare"),
        (OURS, THEIRS, {"text": "nme"}, "'nme' is not in the left side .the nearest is 'name'"),
        (OURS, THEIRS, {"right_text": "name"}, "'name' is not in the right side"),
        (OURS, THEIRS, {"right_id": "sku"}, "'sku' is not in the right side"),
        (OURS, THEIRS, {"labels": [("a0", "b1", 0)]}, "None of the labelled pairs is a match"),
        (OURS, THEIRS, {"labels": [("a0", "b0", "maybe")]}, "record 1: the label 'maybe' is unknown"),
        (OURS, THEIRS, {"labels": [("a0", "b0", 1), ("a1", "b1", 2)]}, "record 2: the label is 2"),
        (OURS, THEIRS, {"labels": [*TRUE[:3], ("a3", "b999")]}, "record 4: no row of the right side has the id"),
        (OURS, THEIRS, {"labels": [("a0", "b0", 1), ("a0", "b0", 0)]}, "the other label"),
        (OURS, THEIRS, {"matcher": EXAMPLES / "faq.csv"}, "is not a matcher"),
        (OURS, THEIRS, {"k": 2, "all": True}, "one of -k, --all and --one-to-one"),
        (OURS, THEIRS, {"k": 0}, "k is 0"),
        (OURS, THEIRS, {"precision": 90}, "from 0 to 1"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(monkeypatch, left, right, options, message):
    monkeypatch.setattr(cache, "load", None)
    with pytest.raises(retr.RetrError, match=message):
        retr.match(left, right, **options)


@pytest.mark.parametrize("needs_vectors", [False, True])
def test_rows_go_unencoded_only_where_a_sample_shows_that_vectors_add_nothing(
    match, monkeypatch, caplog, needs_vectors
):
    monkeypatch.setattr(comparing, "_PILOT_FROM", 100)
    random = Random(4)
    left = sorted({sentence(random, 6) for _ in range(500)})
    right = [*left, *(f"{number}" for number in range(1500))]
    if needs_vectors:  # A translation shares no trigram, and has the same vector.
        translations = {f"{10**6 + number}": text for number, text in enumerate(left[:250])}
        right, encode = [*left[250:], *translations, *right[500:]], meanings._remembered
        monkeypatch.setattr(
            meanings, "_remembered", lambda encoder, text: encode(encoder, translations.get(text, text))
        )
    with caplog.at_level(logging.INFO, "retr"):
        matches = match(left, right, one_to_one=True)
    assert ("are not encoded" in caplog.text) != needs_vectors
    assert all(pair.likeness["meaning"] > 0.99 for pair in matches if pair.likeness.get("trigrams") in (0, 1))
    assert not needs_vectors or sum(pair.right_text in translations for pair in matches) > 150


def test_an_index_matches_as_its_records_do_and_follows_changes(index, match):
    index.add(THEIRS)
    assert found(index.match(OURS)) == found(match(OURS, THEIRS)) == TRUE
    index.delete("b0")
    assert found(index.match(OURS[:3])) == TRUE[1:3]
    assert found(index.match(OURS[:3], where="price > ?", params=[20])) == TRUE[2:3]
    assert [pair.right_id for pair in index.match(OURS[:2], where="price < 0")] == [None, None]


def test_long_documents_in_an_index_match_by_their_stored_vectors(new_index):
    random, index = Random(5), new_index(chunk_tokens=32)
    texts = [" ".join(sentence(random) for _ in range(9)) + f" {n}" for n in range(30)]
    index.add({"id": n, "text": text} for n, text in enumerate(texts))
    assert found(index.match([texts[7][10:], texts[21]])) == [("0", "7"), ("1", "21")]


def test_a_stored_fit_is_used_until_reindex_outdates_it(index, tmp_path):
    left, right = lookalikes()
    index.add(right)
    index.store_matcher(index.match(left, labels=TRUE[:30]).matcher)
    assert len(set(found(retr.Index.open(index.path).match(left))) & set(TRUE)) >= 70
    index.add(write_jsonl(tmp_path / "more.jsonl", THEIRS[100:]))
    index.reindex(chunk_tokens=64)
    assert index.info().matcher
    index.reindex(text="town")
    assert not index.info().matcher and index.match(left[:1]).matcher.labels == 0


def test_an_faq_answers_only_when_confident_and_never_with_the_opposite(tmp_path):
    index = retr.Index.create(tmp_path / "faq", model=MINILM, reranker="none")
    index.add(EXAMPLES / "faq.csv")
    expected = {
        "how to cancel automatic renewal": "renew-off",
        "how to enable automatic renewal": "renew-on",
        "I need to reset my password": "password",
        "How do I turn off two-step verification?": None,
        "Can I import my data?": None,
        "What will the weather be tomorrow?": None,
    }
    for question, identifier in expected.items():
        [pair] = index.match([question])
        assert (pair.right and pair.right["id"]) == identifier, question
    assert index.match(["Can I get a refund"])[0].right["answer"].startswith("Yes")


def test_a_lookup_that_trigrams_settle_encodes_few_candidates(match):
    names, encoded = [f"{sentence(Random(n), 6)} {n}" for n in range(2000)], []
    [pair] = match([names[77].lower()], names, progress=lambda stage, done, total: encoded.append(done))
    assert pair.match and pair.right_position == 77 and max(encoded) < 20


@pytest.mark.parametrize(
    ("left", "right", "keys"),
    [
        (
            {"Title": "Ms", "First Name": "Ada #", "Last Name": "Byron"},
            {"name": "Ada Byron #"},
            ("Ada 0 Byron", "Ada Byron 0"),
        ),
        ({"name": "Ada #", "title": "Clerk"}, {"title": "Clerk #", "name": "Ada #"}, ("Ada 0", "Ada 0")),
        ({"text": "river #" * 30}, {"title": "Rivers #", "text": "river #" * 30}, ("river 0" * 30,) * 2),
        ({"Title": "Mr", "Customer": "Al #"}, {"subject": "Bills", "text": "Al B #"}, ("Al 0", "Al B 0")),
        ({"text": "rivers #"}, {"title": "Rivers #", "text": "river #" * 30}, ("rivers 0", "Rivers 0")),
    ],
)
def test_the_key_is_the_column_that_identifies_a_row(match, left, right, keys):
    tables = (
        [{name: text.replace("#", str(n)) for name, text in row.items()} for n in range(5)] for row in (left, right)
    )
    pair = match(*tables)[0]
    assert (pair.left_text, pair.right_text) == keys


def test_a_csv_keeps_its_cells_as_they_were_written(match, words, tmp_path):
    (tmp_path / "in.csv").write_text('name,price,sold\nriver stone,"$1,299.00",25/12/2024\ngarden,$1.10,26/12/2024\n')
    match(tmp_path / "in.csv", tmp_path / "in.csv").write(tmp_path / "joined.csv")
    retr.dedupe(tmp_path / "in.csv", model=words).write_kept(tmp_path / "kept.csv")
    given, joined, kept = (
        list(csv.reader((tmp_path / f"{n}.csv").open(encoding="utf-8-sig"))) for n in ("in", "joined", "kept")
    )
    assert kept == given and [row[5:] for row in joined[1:]] == [row * 2 for row in given[1:]]


def test_an_index_answers_a_row_alike_alone_and_in_a_batch(index):
    index.add(THEIRS)
    matcher, rival = index.match(OURS).matcher, {"name": THEIRS[0]["title"], "price": THEIRS[0]["price"]}
    alone, batch = (index.match(rows, matcher=matcher)[0] for rows in (OURS[:1], [OURS[0], rival]))
    assert alone.probability == pytest.approx(batch.probability)


def test_a_label_may_name_a_row_by_its_answer(match):
    labels = [("garden river", "Use the Help button at the foot of any page.")]
    assert found(match(["garden river"], EXAMPLES / "faq.csv", labels=labels)) == [("0", "support")]


def test_ids_that_pandas_wrote_as_floats_name_their_rows(match):
    assert found(match(["river", "stone"], ["garden", "window"], labels=[("0.0", "1.0")])) == [("0", "1")]


def test_few_rows_against_a_large_index_read_only_a_shortlist_of_it(index, monkeypatch):
    ours, theirs = catalogue(Random(0), 3000)
    index.add(ours)
    asked, where = [*theirs[5:8], {"title": "purple submarine"}], "id != 'a6'"
    expected = [pair.match and pair.right_id for pair in index.match(asked, where=where)]
    sizes, initialise = [], indexed.IndexTable.__init__
    monkeypatch.setattr(
        indexed.IndexTable, "__init__", lambda *given: (sizes.append(len(given[2])), initialise(*given))[1]
    )
    monkeypatch.setattr(indexed, "SHORTLIST_FROM", 1000)
    monkeypatch.setattr(indexed, "_SAMPLED", 300)
    assert (
        [pair.match and pair.right_id for pair in index.match(asked, where=where)]
        == expected
        == ["a5", False, "a7", False]
    )
    assert 300 < max(sizes) < 800
    last = index.match(theirs[-1:], one_to_one=True)
    assert (last[0].right_position, last.unused) == (2999, 2999)
