"""Which language texts are in."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from retr.models import catalog

ENGLISH = "en"

_SAMPLED_CHARACTERS = 400
_SAMPLED_TEXTS = 500
_JOINED_TEXTS = 8
_PLAINLY_ENGLISH = frozenset(
    ["the", "and", "that", "with", "this", "which", "from", "have", "were", "their", "these", "but", "you", "our"]
)
_ENGLISH_QUESTIONS = frozenset(["how", "what", "where", "when", "why", "does", "should", "your"])
_SMALL_WORDS = frozenset(["is", "are", "of", "for", "my", "it", "to", "do", "i", "at", "on", "can"])
_FOREIGN_SHARE = 0.1
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u036f\u1e00-\u1eff]")
_SAME_AS = {"wuu": "zh", "yue": "zh", "zxx": None}


def opening_of(text: str, title: str) -> str:
    """Enough of a document to tell its language."""
    return f"{text[:_SAMPLED_CHARACTERS]} {title}".strip()


def detect(text: str) -> str | None:
    """An ISO 639 code, or None where the text is too short or too mixed to tell, as product names are."""
    text = text[:_SAMPLED_CHARACTERS]
    if _is_plainly_english(text):
        return ENGLISH
    language, probability = _identifier().classify(text)
    if probability < 0.5 and (language == ENGLISH or len(_NOT_LATIN.findall(text)) * 3 <= len(text)):
        return None
    return _SAME_AS.get(language, language)


def main_language(sample: Sequence[str]) -> tuple[str, bool]:
    """The commonest language, and whether enough of the sample is not English to need multilingual models."""
    unclear = [text for text in sample if not _is_plainly_english(text[:_SAMPLED_CHARACTERS])]
    if len(unclear) <= _FOREIGN_SHARE * len(sample):
        return ENGLISH, False
    foreign = Counter(language for text in unclear if (language := detect(text)) not in (None, ENGLISH))
    if foreign.total() <= _FOREIGN_SHARE * len(sample):
        return ENGLISH, False
    languages = Counter(filter(None, map(detect, sample)))
    return languages.most_common(1)[0][0], True


def defaults_for(texts: Sequence[str]) -> tuple[str, str]:
    """The default encoder and re-ranker for texts that have no index to remember a choice."""
    sample = [text for text in texts[:: 1 + len(texts) // _SAMPLED_TEXTS] if text]
    if _is_short_english(" ".join(sample)):
        return catalog.defaults(multilingual=False)
    # Short texts tell little one by one.
    joined = [" ".join(sample[start : start + _JOINED_TEXTS]) for start in range(0, len(sample), _JOINED_TEXTS)]
    return catalog.defaults(multilingual=main_language(joined)[1])


def unload() -> None:
    """Free the identifier's 100 MB."""
    _identifier.cache_clear()


def _is_plainly_english(text: str) -> bool:
    """Spares most English corpora the second that the identifier takes to load."""
    return len(_PLAINLY_ENGLISH.intersection(text.lower().split())) >= 2 and (
        text.isascii() or len(_NOT_LATIN.findall(text)) * 10 < len(text)
    )


def _is_short_english(text: str) -> bool:
    """For one pair of texts, loading the identifier would take as long as all the rest."""
    words = set(text.lower().split()) if len(text) <= _SAMPLED_CHARACTERS and text.isascii() else set()
    return not words.isdisjoint(_PLAINLY_ENGLISH | _ENGLISH_QUESTIONS) and not words.isdisjoint(_SMALL_WORDS)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
