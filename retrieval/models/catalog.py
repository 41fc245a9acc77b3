"""What retr knows about models by name."""

import re

MAX_TOKENS = 512

ENGLISH_ENCODER = "ibm-granite/granite-embedding-small-english-r2"
ENGLISH_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "ibm-granite/granite-embedding-97m-multilingual-r2"
MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"

_PREFIXES = {
    r"\be5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"\bbge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"\bbge-(small|base|large)-zh": ("为这个句子生成表示以用于检索相关文章：", ""),
}


def undeclared_prefixes(name: str) -> tuple[str, str]:
    """The query and passage prefixes of the families that were trained with some but do not declare them."""
    return next((pair for pattern, pair in _PREFIXES.items() if re.search(pattern, name, re.I)), ("", ""))


def is_classifier(architectures: list[str] | None) -> bool:
    return any(name.endswith("ForSequenceClassification") for name in architectures or ())


def defaults(*, multilingual: bool) -> tuple[str, str]:
    """An encoder and a re-ranker."""
    return (MULTILINGUAL_ENCODER, MULTILINGUAL_RERANKER) if multilingual else (ENGLISH_ENCODER, ENGLISH_RERANKER)
