import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retr import InputError
from retr.tasks.pos.data import Example, read_examples
from retr.tasks.pos.lemmas import learn_rules, lemma_of, rule_tag
from retr.tasks.pos.phrases import verbs_and_phrases
from retr.tasks.pos.tagger import Tagged
from retr.tasks.pos.vectors import read_vectors
from retr.text.sentences import split_sentences

WORDS, UPOS, XPOS = ["#", "Café", "'s", "open"], ["SYM", "NOUN", "AUX", "ADJ"], ["NN", "NN", "VBZ", "JJ"]
CONLLU = """# text = # Café's open
1	#	#	SYM	NN	_	_	_	_	_
2-3	Café's	_	_	_	_	_	_	_	_
2	Café	café	NOUN	NN	_	_	_	_	_
3	's	be	AUX	VBZ	_	_	_	_	_
3.1	is	be	AUX	VBZ	_	_	_	_	_
4	open	open	ADJ	JJ	_	_	_	_	_
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "tags").write_bytes(text.encode(encoding))
    return read_examples(tmp_path / "tags")


def columns(*layers, between="\t"):
    return "".join(between.join(row) + "\n" for row in zip(WORDS, *layers, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [CONLLU, columns(UPOS, XPOS), columns(XPOS, UPOS, between=" ")])
def test_conllu_and_columns_give_the_same_sentences(tmp_path, text, encoding):
    examples = read(tmp_path, f"{text}\n{text}".replace("\n", "\r\n"), encoding)
    assert [(each.words, each.upos, each.xpos) for each in examples] == [(WORDS, UPOS, XPOS)] * 2


def test_one_column_of_tags_is_the_layer_that_its_tags_belong_to(tmp_path):
    assert read(tmp_path, "Word\tTag\n" + columns(UPOS)) == [Example(WORDS, UPOS, ["_"] * 4, ["_"] * 4)]
    assert read(tmp_path, "-DOCSTART- -X-\n\n" + columns(XPOS)) == [Example(WORDS, ["_"] * 4, XPOS, ["_"] * 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (columns(UPOS) + "word\n", "line 5: expected a word and its tag"),
        (CONLLU.replace("\tJJ", ""), "line 7: a CoNLL-U row"),
        ("1\tword\t_\t_\t_\t_\t_\t_\t_\t_\n", "no tagged words"),
        ("", "no tagged words"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_word_vectors_are_read_with_or_without_a_header(tmp_path):
    for header in ("", "3 2\n"):
        (tmp_path / "vectors").write_text(f"{header}Door 1 3\ndoor 9 9\nkey -1 1\n")
        words, table = read_vectors(tmp_path / "vectors")
        assert words == ["door", "key"]
        assert np.array_equal(table, [[1, 1], [-1, -1]])
    (tmp_path / "vectors").write_text("door 1 3\nkey 1\n")
    with pytest.raises(InputError, match="line 2: expected a word and then 2 numbers"):
        read_vectors(tmp_path / "vectors")


def test_lemma_rules_keep_irregular_words_and_generalise_from_regular_ones():
    seen = {"walked": "walk", "jumped": "jump", "opened": "open", "tried": "try", "cried": "cry", "went": "go"}
    rules = learn_rules([Example(list(seen), ["VERB"] * 6, ["VBD"] * 6, list(seen.values()))])[rule_tag("VERB", "VBD")]
    expected = seen | {"Climbed": "climb", "dried": "dry", "sent": "sent"}
    assert {word: lemma_of(word, rules) for word in expected} == expected


def test_a_participle_that_modifies_a_noun_is_no_main_verb():
    [sentence] = split_sentences("The locked door is hiding a well-known red lamp - oddly")
    tags = ["DET", "VERB", "NOUN", "AUX", "VERB", "DET", "ADV", "PUNCT", "VERB", "ADJ", "NOUN", "PUNCT", "ADV"]
    assert verbs_and_phrases(Tagged(sentence.words, tags, tags, [], []), sentence.starts) == ([4], [(2, 2), (6, 10)])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Lee can't come. She's ill, isn’t she?", "Dr. Lee ca n't come . | She 's ill , is n’t she ?"),
        ('"Why?" he asked. "No." Then J. Doe left', '" Why ? " he asked . | " No . " | Then J. Doe left'),
        ("Pay $1,200.50 (U.S. only) by e-mail: a.b@c.org.", "Pay $ 1,200.50 ( U.S. only ) by e-mail : a.b@c.org ."),
        ("Heading\r\n\r\nO'Brien cannot\nsee well-lit rooms", "Heading | O'Brien can not see well - lit rooms"),
        ("he sits. he stands.", "he sits . | he stands ."),
        ("他来了。그는 왔다.", "他 来 了 。 | 그는 왔다 ."),
    ],
)
def test_raw_text_is_cut_as_the_treebanks_cut_it(text, expected):
    assert " | ".join(" ".join(sentence.words) for sentence in split_sentences(text)) == expected


@given(st.text("ab.A'’n t\n!1,@é\u0301-_", max_size=40))
def test_words_cover_the_text_and_their_offsets_hold(text):
    sentences = list(split_sentences(text))
    assert "".join(word for sentence in sentences for word in sentence.words) == "".join(text.split())
    assert all(text[each.starts[n] : each.end(n)] == word for each in sentences for n, word in enumerate(each.words))


def test_text_without_full_stops_still_has_bounded_sentences():
    assert max(len(sentence.words) for sentence in split_sentences("word " * 1000)) == 200
