"""The searchable form of a text. The stored and displayed text is never altered."""

import re

_MAY_NEED_MENDING = re.compile(r"[^\t\n -~]|&#?\w+;")


def mend(text: str) -> str:
    """Repair garbled accents and HTML entities, compose accents, and straighten quotes."""
    if (text.isascii() and "&" not in text and text.isprintable()) or not _MAY_NEED_MENDING.search(text):
        return text
    import ftfy

    # Full-width punctuation is how Chinese and Japanese are written, and what the models saw in training.
    return ftfy.fix_text(text, unescape_html=True, fix_character_width=False)


def well_formed(text: str) -> str:
    """With `?` for each half of a surrogate pair, which tokenizers refuse."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
