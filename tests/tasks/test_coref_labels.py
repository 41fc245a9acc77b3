import gzip
import json
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retr import InputError
from retr.tasks.coref.data import Document, Question
from retr.tasks.coref.evaluation import compare, evaluate
from retr.tasks.coref.genders import Genders, learn_genders
from retr.tasks.coref.metrics import score_clusters
from retr.tasks.coref.names import all_names, fullest_forms, is_speaker_or_hearer, kinds_of, name_in, referents
from retr.tasks.coref.reading import read_documents
from retr.tasks.coref.resolver import Mention
from retr.tasks.coref.spans import Words, prune
from support import ROOT

CASES = ROOT.parent / "shared" / "data" / "coref-scorer-cases"

SENTENCES = [["Ada", "fed", "her", "cat", "."], ["It", "purred", "."]]
CLUSTERS = [[(0, 0), (2, 2)], [(2, 3), (5, 5)]]
CONLL = """#begin document (nw/pets); part 000
nw/pets 0 0 Ada NNP * - - - Bo * (0)
nw/pets 0 1 fed VBD * - - - Bo * -
nw/pets 0 2 her PRP$ * - - - Bo * (1|(0)
nw/pets 0 3 cat NN * - - - Bo * 1)
nw/pets 0 4 . . * - - - Bo * -

nw/pets 0 0 It PRP * - - - - * (1)
nw/pets 0 1 purred VBD * - - - - * -
nw/pets 0 2 . . * - - - - * -

#end document
"""
COREFUD = """# newdoc id = pets
# meta::genre = nw
# speaker = Bo
1	Ada	_	_	_	_	_	_	_	Entity=(e1-person-1)
2	fed	_	_	_	_	_	_	_	_
2.1	_	_	_	_	_	_	_	_	Entity=(e1-person-1)
3-4	hercat	_	_	_	_	_	_	_	_
3	her	_	_	_	_	_	_	_	Entity=(e2-animal-2(e1-person-1)
4	cat	_	_	_	_	_	_	_	Entity=e2)|SpaceAfter=No
5	.	_	_	_	_	_	_	_	_

1	It	_	_	_	_	_	_	_	Entity=(e2-animal-1)
2	purred	_	_	_	_	_	_	_	_
3	.	_	_	_	_	_	_	_	_
"""
JSONLINES = json.dumps(
    {"doc_key": "nw/pets", "sentences": SENTENCES, "clusters": CLUSTERS, "speakers": [["Bo"] * 5, ["-"] * 3]}
)
KOREAN = json.dumps(
    {
        "sentence": [{"id": number, "text": " ".join(words)} for number, words in enumerate(SENTENCES)],
        "entity": [
            {"mention": [{"sent_id": s, "start_eid": first, "end_eid": last} for s, first, last in mentions]}
            for mentions in ([(0, 0, 0), (0, 2, 2)], [(0, 2, 3), (1, 0, 0)])
        ],
    },
    indent=1,
)
GAP = """ID	Text	Pronoun	Pronoun-offset	A	A-offset	A-coref	B	B-offset	B-coref	URL
t-1	Ada Lee met Bo's aunt. She waved.	She	23	Ada Lee	0	TRUE	Bo	12	FALSE	-
"""
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def read(tmp_path, text, saved="plain"):
    (tmp_path / "labels").write_bytes(SAVED[saved](text))
    return read_documents(tmp_path / "labels")


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", [CONLL, CONLL.replace(" -\n", " \n").replace(" ", "\t"), COREFUD, JSONLINES, KOREAN])
def test_every_format_gives_the_same_document(tmp_path, text, saved):
    [document] = read(
        tmp_path, text.replace("#begin\tdocument\t", "#begin document ").replace("#end\t", "#end "), saved
    )
    assert (document.sentences, sorted(document.clusters), document.singletons) == (SENTENCES, CLUSTERS, False)
    if text is not KOREAN:
        assert (document.speakers, document.genre) == (["Bo", ""], "nw")


def test_a_set_that_labels_singletons_is_known_by_them(tmp_path):
    assert read(tmp_path, CONLL.replace("* (1)", "* (2)"))[0].singletons


@pytest.mark.parametrize("saved", SAVED)
def test_gap_offsets_become_words(tmp_path, saved):
    [document] = read(tmp_path, GAP, saved)
    assert document.words[7] == "She"
    assert document.question == Question((7, 7), (((0, 1), True), ((3, 3), False)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONLL.replace(" 1)", " -"), "line 4: a mention of entity 1 is opened, and never closed"),
        (CONLL.replace("(1|", ""), "line 5: a mention of entity 1 is closed, but none is open"),
        (COREFUD.replace("purred\t_", "purred"), "line 13: a CoNLL-U row"),
        (JSONLINES.replace("[5, 5]", "[5, 8]"), r"mention \[5, 8\] is not within its 8 words"),
        (KOREAN.replace('"end_eid": 3', '"end_eid": 5'), "words 2 to 5 of sentence 0"),
        (GAP.replace("\t23\t", "\t22\t"), "line 2: 'She' is not at offset 22"),
        (GAP.replace("TRUE", "maybe"), "line 2: a GAP row needs"),
        ('{"text": "Ada fed her cat."}', "a document needs `sentences`"),
        ("Ada fed her cat.", "line 1: a CoNLL-2012 row"),
        ("doc (1)\ndoc (1)\n", "has labels but no words"),
        ("", "no coreference labels"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.skipif(not CASES.exists(), reason="needs the reference scorer's cases")
def test_scores_agree_with_the_reference_scorers():
    compared = 0
    for case in json.loads((CASES / "expected.json").read_text())["cases"]:
        scores = evaluate(CASES / "DataFiles" / case["key"], predicted=CASES / "DataFiles" / case["response"]).scores
        for source in ("expected", "expected_coval"):
            for name, expected in (case.get(source) or {}).items():
                if score := scores.get(name.replace("bcub", "b3")):
                    assert [score.recall, score.precision, score.f1] == pytest.approx(expected, abs=1e-4), case["id"]
                    compared += 1
    assert compared == 136


def spans(*groups):
    return [[(ord(letter),) * 2 for letter in group] for group in groups]


def test_scores_match_the_worked_example_of_pradhan_and_others():
    scores = score_clusters([(spans("abc", "defg"), spans("ab", "cd", "fghi"))])
    expected = {"muc": (0.4, 0.4), "b3": (35 / 84, 0.5), "ceafe": (0.65, 1.3 / 3), "lea": (5 / 21, 1 / 3)}
    for name, score in scores.items():
        assert (score.recall, score.precision) == pytest.approx(expected[name])


partitions = st.lists(st.integers(0, 4), min_size=8, max_size=8).map(
    lambda owners: [[(n, n) for n, owner in enumerate(owners) if owner == label] for label in set(owners) - {0}]
)


@given(partitions, partitions)
def test_ceaf_finds_the_best_alignment(gold, predicted):
    padded = predicted + [[]] * len(gold)
    best = max(
        sum(2 * len(set(one) & set(other)) / (len(one) + len(other)) for one, other in zip(gold, order, strict=True))
        for order in permutations(padded, len(gold))
    )
    assert score_clusters([(gold, predicted)])["ceafe"].recall == pytest.approx(best / max(len(gold), 1))


def test_a_gap_name_is_not_answered_by_a_phrase_around_it():
    document = Document("t", [["word"] * 9], question=Question((7, 7), (((1, 1), True), ((3, 3), False))))
    assert compare([document], [[[(0, 1), (7, 7)]]]).f1 == 1
    assert compare([document], [[[(3, 5), (7, 7)], [(3, 3), (8, 8)]]]).scores["gap"].precision == 0
    assert compare([document], [[[(0, 1), (3, 3), (7, 7)]]]).metrics == {"f1": 2 / 3, "precision": 0.5, "recall": 1}


@given(st.integers(0, 10_000), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_pruning_keeps_what_a_plain_greedy_search_keeps(seed, lengths):
    words = Words.of([["word"] * length for length in lengths])
    logits = np.random.default_rng(seed).normal(-4.5, 1, (sum(lengths), 4)).astype(np.float32)
    kept = []
    for _, first, last in sorted((-logit, n, n + extra) for (n, extra), logit in np.ndenumerate(logits) if logit > -4):
        is_candidate = last < len(logits) and words.sentences[first] == words.sentences[last]
        if is_candidate and not any(a < first <= b < last or first < a <= last < b for a, b in kept):
            kept.append((first, last))
    assert sorted(prune(logits, words.candidates(4))) == sorted(kept[: max(int(0.4 * len(logits)), 2)])


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12))
def test_the_parts_of_a_document_keep_every_word_and_mention(lengths):
    words = iter(map(str, range(sum(lengths))))
    document = Document(
        "d", [[next(words) for _ in range(n)] for n in lengths], [[(n, n) for n in range(sum(lengths))]]
    )
    mentions = [part.words[first] for part in document.parts(25) for first, _ in part.clusters[0]]
    assert mentions == document.words


def tagged(text):
    words, tags = zip(*(pair.rsplit("/", 1) for pair in text.split()), strict=True)
    return words, kinds_of(words, tags, ["PRP$" if word == "her" else "" for word in words])


@pytest.mark.parametrize(
    ("mention", "name"),
    [
        ("Ada/PROPN Okafor/PROPN 's/PART", "Ada Okafor"),
        ("the/DET French/ADJ painter/NOUN Okafor/PROPN ,/PUNCT who/PRON left/VERB", "Okafor"),
        ("the/DET University/PROPN of/ADP Leeds/PROPN", "University of Leeds"),
        ("the/DET United/ADJ States/PROPN", "United States"),
        ("Ludwig/PROPN van/X Beethoven/PROPN", "Ludwig van Beethoven"),
        ("Apollo/PROPN 11/NUM", "Apollo 11"),
        ("her/PRON father/NOUN ,/PUNCT Philip/PROPN ,/PUNCT", "Philip"),
        ("Ada/PROPN and/CCONJ Bo/PROPN", "Ada and Bo"),
        ("Ada/PROPN 's/PART father/NOUN", None),
        ("the/DET Leeds/PROPN office/NOUN", None),
        ("the/DET mayor/NOUN of/ADP Leeds/PROPN", None),
        ("Ada/PROPN and/CCONJ her/PRON son/NOUN", None),
        ("She/PRON", None),
    ],
)
def test_a_mention_has_a_name_only_if_one_heads_it(mention, name):
    words, kinds = tagged(mention)
    found = name_in((0, len(words) - 1), kinds)
    assert (found and " ".join(words[found[0] : found[1] + 1])) == name


def test_names_do_not_run_across_sentences():
    assert all_names("PP.PP", [["Ada", "Lee", "met", "Bo"], ["Leeds"]]) == [(0, 1), (3, 3), (4, 4)]


def test_doubt_grows_along_a_chain_and_a_short_name_means_the_full_one():
    links = [(), (), ((0, 0.6),), ((2, 0.5), (0, 0.3), (1, 0.2)), ((3, 0.5),)]
    mentions = [Mention((n, n), int(n == 1), True, own) for n, own in enumerate(links)]
    names = fullest_forms(mentions, ["Ada Okafor", "Bo", "Okafor", None, None])
    assert referents(mentions, names)[2:] == [("Ada Okafor", pytest.approx(chance)) for chance in (1, 0.8, 0.4)]
    rivals = [Mention((n, n), 0, True, ()) for n in range(3)]
    assert fullest_forms(rivals, ["Ada Okafor", "Bo Okafor", "Okafor"])[2] == "Okafor"


def test_the_speaker_and_the_hearer_are_told_from_others():
    mentions = ["I", "My", "yourselves", "us", "US", "she", "Ivy", "my sister"]
    assert list(filter(is_speaker_or_hearer, mentions)) == mentions[:4]


def test_first_names_learn_their_pronouns_and_surnames_and_ranks_do_not():
    def told(name, pronoun):
        words = [*name.split(), "said", pronoun, "left"]
        return Document("", [words], [[(0, len(words) - 4), (len(words) - 2, len(words) - 2)]])

    people = [
        ("Tom Reed", "he"),
        ("Reed", "he"),
        ("Dr. Reed", "he"),
        ("Ada Li", "she"),
        ("Sam Li", "he"),
        ("Sam Li", "she"),
    ]
    learnt = learn_genders([told(*person) for person in people * 3])
    assert learnt == {"he": "Tom", "she": "Ada"}
    pairs = [("She", "Tom Reed"), ("his", "Ada"), ("he", "Tom"), ("she", "Reed"), ("they", "Tom")]
    assert [Genders(learnt).disagree(*pair) for pair in pairs] == [True, True, False, False, False]
