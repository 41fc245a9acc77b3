import pytest
from hypothesis import given
from hypothesis import strategies as st

from retr.models import cache
from retr.models.encoder import Encoder
from retr.models.source import pin
from retr.text.chunking import Chunker
from retr.text.language import detect, main_language
from support import E5

PIECES = st.sampled_from(["river", "Stone.", " ", "\n\n", "绿茶。", "x" * 300, "&amp;", "é", "🙂", "\0", "3.14", "ﬃ"])
ENGLISH = "The ferry leaves from the north quay, and the crossing takes an hour."
GERMAN = "Die Fähre legt am Nordkai ab, und die Überfahrt dauert eine Stunde."


def split(title, body, tokens):
    return list(Chunker(Encoder(cache.load(pin(E5), "encoder"), "query: ", "passage: "), tokens).split(title, body))


@given(st.lists(PIECES, max_size=40).map("".join), st.lists(PIECES, max_size=200).map("".join), st.integers(16, 64))
def test_passages_fit_and_leave_nothing_out(title, body, tokens):
    passages = split(title, body, tokens)
    assert all(len(passage.tokens) <= tokens for passage in passages)
    assert "".join("".join(body[p.start : p.end].split()) for p in passages) == "".join(body.split())


def test_a_text_that_fits_is_one_passage():
    assert len(split("Title", "A short sentence here. " * 95, 512)) == 1


def test_a_long_text_is_cut_evenly_at_sentence_ends():
    body = "A short sentence here. " * 105
    first, second = (body[passage.start : passage.end] for passage in split("Title", body, 512))
    assert first.endswith("here.")
    assert second.startswith("A short")
    assert len(first) < 2 * len(second)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        (ENGLISH, "en"),
        (GERMAN, "de"),
        ("绿茶很好喝", "zh"),
        ("도서관", "ko"),
        ("Sony PS-LX350H 230V", None),
        ("", None),
    ],
)
def test_detects_a_language_only_where_there_is_one(text, language):
    assert detect(text) == language


def test_a_corpus_needs_multilingual_models_beyond_a_few_strays():
    assert main_language([ENGLISH] * 95 + [GERMAN] * 5) == ("en", False)
    assert main_language([ENGLISH] * 70 + [GERMAN] * 30) == ("en", True)
    assert main_language([GERMAN] * 3) == ("de", True)
