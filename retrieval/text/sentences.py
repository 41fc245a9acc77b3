"""Cuts raw text into sentences of words, much as the Universal Dependencies treebanks do."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

_LONGEST_SENTENCE = 200  # Words. Text without full stops must not become one unbounded sentence.
_IDEOGRAPHS = r"\p{Han}\p{Hiragana}\p{Katakana}"
_LETTER = rf"[\w--[_{_IDEOGRAPHS}]]"
_CLITIC = r"(?i:n['’]t|['’](?:s|m|d|re|ve|ll))\b"
_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Messrs|Dr|Prof|Rev|St|Mt|Gen|Col|Capt|Lt|Sgt|Gov|Sen|Rep|Hon|Jr|Sr|Inc|Ltd|Co|Corp|Bros|Dept|Ave|Fig"
    "|Jan|Feb|Aug|Sept|Sep|Oct|Nov|Dec|vs|cf|al|approx|ca|pp|v"
)
_PREFIXES = "anti|co|counter|de|e|ex|inter|mid|mis|multi|neo|non|post|pre|pro|pseudo|re|semi|sub|un|vice"
# Every repeat is bounded, so that the time is linear whatever the text.
_WORD = regex.compile(
    rf"""
      [A-Za-z]{{2,40}}+(?=[ ,])(?<!annot)     # Most words: trying these first is twice as fast.
    | (?:https?://|www\.)[^\s<>"]{{0,500}}[\w/=]
    | \w[\w.+\-]{{0,63}}+@\w[\w\-]{{0,63}}(?:\.[\w\-]{{1,63}}){{1,6}}
    | (?:{_ABBREVIATIONS})\. | (?:[A-Za-z]\.){{2,6}}(?!\w) | [A-HJ-Z]\.(?=\s[A-Z]) | No\.(?=\s\d)
    | \d{{1,20}}(?:[.,:/]\d{{1,20}}){{1,6}}
    | {_CLITIC} | [Cc]an(?=not\b)
    | (?:(?i:{_PREFIXES})-)?{_LETTER}(?:(?!{_CLITIC})(?:{_LETTER}|['’&_](?={_LETTER}))){{0,99}}
    | [.?!]{{2,20}} | ([\-=*_`'])\1{{1,99}} | [:;]-?[()](?!\S)
    | [^\s\p{{Cc}}\p{{Cf}}]\p{{M}}{{0,8}}
    """,
    regex.VERBOSE | regex.VERSION1,
)
_STOPS = frozenset(".?!…。！？؟।")
_CLOSERS = frozenset("\"'”’)]»」』）")
_BREAK = regex.compile(r"\n[^\S\n]*\n|\f|\u2029")


@dataclass
class Sentence:
    words: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)

    def end(self, word: int) -> int:
        return self.starts[word] + len(self.words[word])


def split_sentences(text: str) -> Iterator[Sentence]:
    sentence, end, has_stopped = Sentence(), 0, False
    for found in _WORD.finditer(text):
        word, start = found[0], found.start()
        if has_stopped and start == end and word[0] in _CLOSERS:
            pass  # A closing quote stays with the sentence that it closes.
        else:
            is_over = has_stopped and _can_open(word, sentence, is_apart=start > end)
            is_over = is_over or (
                has_stopped and text.startswith(":", found.end()) and "\n" in text[end:start]
            )  # A turn.
            is_over = is_over or len(sentence.words) >= _LONGEST_SENTENCE
            if sentence.words and (is_over or (start > end + 1 and _BREAK.search(text, end, start))):
                yield sentence
                sentence = Sentence()
            has_stopped = word[0] in _STOPS
        sentence.words.append(word)
        sentence.starts.append(start)
        end = found.end()
    if sentence.words:
        yield sentence


def _can_open(word: str, before: Sentence, *, is_apart: bool) -> bool:
    last = before.words[-1]
    if not is_apart:
        return last[0] in "。！？」』"
    # Text in lower case still ends at a full stop, but `"Why?" she asked` is one sentence.
    return word not in ",;" and (not word[0].islower() or (last == "." and before.words[-2:-1] != ["etc"]))
