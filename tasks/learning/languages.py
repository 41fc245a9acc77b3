"""The language of a training set, and the transformer that suits it."""

from collections.abc import Sequence

from retr.errors import UsageError
from retr.models import catalog
from retr.text.language import ENGLISH, main_language

ENGLISH_BASE = "distilbert/distilroberta-base"

_SAMPLE = 500


def language_of(texts: Sequence[Sequence[str]], given: str | None) -> str:
    if given is None:
        return main_language([" ".join(words) for words in texts[:: 1 + len(texts) // _SAMPLE]])[0]
    if not (len(given) in (2, 3) and given.islower()):
        raise UsageError(f"language is {given!r}, and must be an ISO 639 code such as en or de.")
    return given


def default_base(language: str) -> str:
    return ENGLISH_BASE if language == ENGLISH else catalog.MULTILINGUAL_ENCODER
