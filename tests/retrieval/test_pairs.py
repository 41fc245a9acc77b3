import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import retr
from retr.matching.calibration import Calibration, calibration_of
from retr.matching.pair_files import read_pairs
from retr.matching.regression import fit_logistic
from retr.matching.wording import Wording, plain
from retr.models import catalog
from retr.models.source import ModelRef
from retr.text.language import defaults_for
from support import EXAMPLES, MINILM, RERANKER


def test_similarity_is_symmetric_and_follows_the_calibration(calibrated):
    texts = "river stone bread garden", "river stone bread"
    result = retr.similarity(*texts, model=calibrated)
    assert result.probability == retr.similarity(*texts[::-1], model=calibrated).probability
    assert result.probability == pytest.approx(1 / (1 + np.exp(14 - 20 * result.score))) and result.match
    assert not retr.similarity(*texts, model=calibrated, min_probability=0.999).match
    assert retr.similarity("river", "river", model=calibrated).probability == 1


def test_opposites_other_numbers_and_blanks_are_no_match(calibrated):
    rest = "the river stone bread garden window winter engine"
    pairs = [(f"enable {rest}", f"cancel {rest}"), (f"{rest} 3", f"{rest} 5"), (rest, ""), (f"{rest} 3", f"3 {rest}")]
    assert [result.match for result in retr.similarities(pairs, model=calibrated)] == [False, False, False, True]


def test_a_model_without_a_calibration_gives_no_probability():
    result = retr.similarity("A cat sleeps.", "A kitten is sleeping.", model=MINILM)
    assert 0.5 < result.score < 1 and result.probability is None and result.match is None


def test_the_default_encoders_have_calibrations_and_the_default_reranker_none():
    for name in (catalog.ENGLISH_ENCODER, catalog.MULTILINGUAL_ENCODER):
        assert 0.85 < calibration_of(ModelRef(name)).threshold < 0.99
    assert retr.similarity("a question", "an answer", model=RERANKER).probability is None


@pytest.mark.parametrize(
    ("texts", "is_english"),
    [
        (["How do I reset my password?", "password reset"], True),
        (["Sony PS-LX350H Belt-Drive Turntable", "Sony Turntable - PSLX350H"], True),
        (["Wie setze ich mein Passwort zurueck?", "Ich habe mein Passwort vergessen"], False),
        (["如何更换银行卡", "更改银行卡"], False),
    ],
)
def test_the_default_model_follows_the_language(texts, is_english):
    assert (defaults_for(texts)[0] == catalog.ENGLISH_ENCODER) == is_english


@pytest.mark.parametrize(
    ("first", "second", "opposed"),
    [
        ("How to enable auto-renewal", "How do I cancel auto renewal?", True),
        ("Turn notifications on", "turning off notifications", True),
        ("It isn't safe for children", "It is safe for children", True),
        ("如何开通花呗", "如何关闭花呗", True),
        ("Abo kündigen", "Abo aktivieren", True),
        ("How do I stop my plan?", "cancel the plan", False),
        ("I can't log in", "unable to log in", False),
        ("Stop it from starting", "disable autostart", False),
        ("Chanel No. 5", "Chanel 5", False),
        ("Canon notebook", "Canon book", False),
    ],
)
def test_opposite_wording(first, second, opposed):
    first, second = Wording.of(plain(first)), Wording.of(plain(second))
    assert first.opposes(second) == second.opposes(first) == opposed


@pytest.mark.parametrize(
    ("first", "second", "share"),
    [
        ("PS-LX350H", "ps lx 350h", 1),
        ("1.5 l", "15 l", 0),
        ("1/2 inch", "12 inch", 0),
        ("100 mg", "1000 mg", 0),
        ("1000 sheets printer AB-100", "printer 100", 1),
        ("Office 2007", "Office 2010", 0),
        ("size 2", "size 12", 0),
    ],
)
def test_shared_codes(first, second, share):
    assert Wording.of(plain(first)).shared_codes(Wording.of(plain(second))) == share


def test_the_regression_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    features = random.standard_normal((200, 3))
    targets = features @ [2, -1, 0] + random.standard_normal(200) > 0
    expected = LogisticRegression(C=2, fit_intercept=False, tol=1e-10).fit(features, targets).coef_[0]
    assert fit_logistic(features, targets.astype(float), np.zeros(3), 0.5) == pytest.approx(expected, abs=1e-4)


def test_a_calibration_stretches_cosines_that_crowd_under_one():
    random = np.random.default_rng(0)
    spread = random.uniform(0, 4.5, 3000)
    truth = 1 / (1 + np.exp(5 - 2 * spread))
    fitted = Calibration.fit("encoder", "sameness", np.tanh(spread), (random.random(3000) < truth).astype(float))
    assert fitted.probabilities(np.tanh(spread)) == pytest.approx(truth, abs=0.05)
    assert fitted.threshold == pytest.approx(np.tanh(2.5), abs=0.005)


def test_a_calibration_never_prefers_a_lower_score():
    assert Calibration.fit("encoder", "sameness", np.array([0.1, 0.8, 0.9]), np.array([1.0, 0, 0])).slope == 0


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", "sentence1,sentence2,label\n007,3/4/2020,1\nthe river,a stone,0\n"),
        ("a.csv", "id;Label;Question 1;Question 2\n5;yes;007;3/4/2020\n6;No;the river;a stone\n"),
        ("a.csv", "Export\n\n,sentence1,sentence2,verdict\n0,007,3/4/2020,1\n1,the river,a stone,0\n"),
        ("a.csv", "句子甲,句子乙,标签\n007,3/4/2020,1\nthe river,a stone,0\n"),
        ("no-suffix", "007,3/4/2020,1\nthe river,a stone,0\n"),
        ("a.tsv", "007\t3/4/2020\t1,0\nthe river\ta stone\t0\n"),
        ("a.txt", "007\t3/4/2020\tTRUE\r\nthe river\ta stone\tFALSE\r\n"),
        ("a.json", '[{"a": "007", "b": "3/4/2020", "y": true}, {"a": "the river", "b": "a stone", "y": false}]'),
    ],
)
def test_pairs_as_people_save_them(tmp_path, name, contents):
    (tmp_path / name).write_text(contents, "utf-16", newline="")
    pairs = [(pair.first, pair.second, pair.label) for pair in read_pairs(tmp_path / name)]
    assert pairs == [("007", "3/4/2020", 1), ("the river", "a stone", 0)]


@pytest.mark.parametrize("header", ["", "idOurs,idTheirs\n", "Our product,Their product\n"])
def test_pairs_of_ids_with_or_without_a_header(tmp_path, header):
    (tmp_path / "ids.csv").write_text(f"{header}a1,b1\na2,b2\n")
    assert [(pair.first, pair.second) for pair in read_pairs(tmp_path / "ids.csv")] == [("a1", "b1"), ("a2", "b2")]


def test_triples_are_a_match_and_a_non_match():
    pairs = read_pairs([{"anchor": "a", "positive": "b", "negative": "c"}])
    assert [(pair.second, pair.label) for pair in pairs] == [("b", 1), ("c", 0)]


def test_rerank_agrees_with_search_and_keeps_positions(examples):
    query = "my bike makes a noise when I stop"
    hits = examples.search(query, k=5)
    records = [examples.get(hit.id) for hit in hits]
    ranked = retr.rerank(query, records, model=RERANKER)
    assert [one.score for one in ranked] == pytest.approx(sorted((hit.relevance for hit in hits), reverse=True))
    assert all(one.record == records[one.position] and one.id == hits[one.position].id for one in ranked)
    assert retr.rerank(query, hits)[0].id == ranked[0].id
    assert retr.rerank(query, EXAMPLES / "corpus.jsonl", k=1)[0].id == ranked[0].id


def test_rerank_finds_the_answer_at_the_end_of_a_long_text():
    long = "The orchard was quiet that year. " * 150 + "Canberra is the capital of Australia."
    ranked = retr.rerank("What is the capital of Australia?", ["", "Sydney has a harbour.", long], model=RERANKER)
    assert [one.position for one in ranked] == [2, 1, 0] and ranked[0].text == long and ranked[2].score == 0
    assert retr.rerank("anything", []) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: retr.similarity("", "b"), "first text is empty"),
        (lambda: retr.similarity("a", None), "must be text"),
        (lambda: retr.similarities(["a", "b"]), "A pair is two texts"),
        (lambda: retr.similarities([{"a": 1, "b": 2, "c": 3, "d": 4}]), "which two columns"),
        (lambda: retr.similarities([("a" * 100_001, "b")]), "over the limit"),
        (lambda: retr.rerank("a", [{"x": "b", "y": "c"}]), "Name it with --text: x, y"),
        (lambda: retr.rerank("a", ["b"], k=0), "k is 0"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(retr.RetrError, match=message):
        call()


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("Inter Milan,Inter\nReal Madrid,Madrid\n", [("Inter Milan", "Inter", None), ("Real Madrid", "Madrid", None)]),
        ("left_id,right_id,correct\n1,2,Y\n3,4,N\n", [("1", "2", 1), ("3", "4", 0)]),
        ("question,answer,views\nwhy,so,0\nhow,thus,17\n", [("why", "so", None), ("how", "thus", None)]),
        ("1,why,so\n0,how,thus\n", [("why", "so", 1), ("how", "thus", 0)]),
        ("7,why,so\n8,how,thus\n", [("why", "so", None), ("how", "thus", None)]),
    ],
)
def test_only_a_label_is_taken_for_one(tmp_path, contents, expected):
    (tmp_path / "pairs.csv").write_text(contents)
    assert [(pair.first, pair.second, pair.label) for pair in read_pairs(tmp_path / "pairs.csv")] == expected


def test_unknown_verdicts_are_not_taken_for_matches():
    with pytest.raises(retr.InputError, match="'same' is unknown"):
        read_pairs([{"text1": "a", "text2": "b", "check": "same"}, {"text1": "a", "text2": "c", "check": "different"}])
