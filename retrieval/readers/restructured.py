"""reStructuredText, for its headings. The text is kept as written."""

import re

from retr.readers.outline import Outline

_RULE = r"[=~^*#+`'\"-]"
_HEADING = re.compile(
    rf"(?:\A|(?<=\n\n))(?:{_RULE}{{3,}}\n *)?(?P<heading>\S.*)\n(?P<mark>{_RULE})(?P=mark){{2,}} *(?:\n|\Z)"
)


def read_restructured(source: str) -> Outline:
    outline, done = Outline(), 0
    for found in _HEADING.finditer(source):
        before = source[done : found.start()]
        if any(not line.startswith(".. _") for line in before.split("\n") if line.strip()):  # Not just links' targets.
            outline.add_text(before)
            before = ""
        outline.add_heading(found["heading"].replace("`", ""), is_title=True, written=before + found[0])
        done = found.end()
    outline.add_text(source[done:])
    return outline
