"""Which language texts are in."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

ENGLISH = "en"

_SAMPLED_CHARACTERS = 400
_PLAINLY_ENGLISH = frozenset(
    [
        "the",
        "and",
        "that",
        "with",
        "this",
        "which",
        "from",
        "have",
        "were",
        "their",
        "these",
        "but",
        "you",
        "our",
    ]
)
_FOREIGN_SHARE = 0.1
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u036f\u1e00-\u1eff]")
_SAME_AS = {"wuu": "zh", "yue": "zh", "zxx": None}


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


def unload() -> None:
    """Free the identifier's 100 MB."""
    _identifier.cache_clear()


def _is_plainly_english(text: str) -> bool:
    """Spares most English corpora the second that the identifier takes to load."""
    return len(_PLAINLY_ENGLISH.intersection(text.lower().split())) >= 2 and (
        text.isascii() or len(_NOT_LATIN.findall(text)) * 10 < len(text)
    )


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
