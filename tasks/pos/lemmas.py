"""Finds a word's dictionary form from its ending and its tag, by rules that are learnt from a treebank."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from retr.tasks.pos.data import UNKNOWN, Example

# For a tag and an ending (with ^ before a whole word): how many letters to cut, and what to add.
Rules = dict[str, dict[str, tuple[int, str]]]

_LONGEST_ENDING = 24


def rule_tag(upos: str, xpos: str) -> str:
    return f"{upos} {xpos}"


def lemma_of(word: str, rules: dict[str, tuple[int, str]]) -> str:
    """By the rule for the longest ending that has one."""
    word = word.lower()
    cut, added = _rule_for(f"^{word}"[-_LONGEST_ENDING:], rules)
    return word[: len(word) - cut] + added if cut < len(word) or added else word


def learn_rules(examples: Iterable[Example]) -> Rules:
    lemmas: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for example in examples:
        for word, upos, xpos, lemma in zip(example.words, example.upos, example.xpos, example.lemmas, strict=True):
            if lemma != UNKNOWN:
                lemmas[rule_tag(upos, xpos), word.lower()][lemma.lower()] += 1
    # Each distinct word votes once, since an unknown word is more like the rare ones than the common ones.
    votes: dict[tuple[str, str], Counter[tuple[int, str]]] = defaultdict(Counter)
    for (tag, word), counts in lemmas.items():
        lemma = counts.most_common(1)[0][0]
        shared = next(size for size in range(len(word), -1, -1) if lemma.startswith(word[:size]))
        marked = f"^{word}"
        # A change that reaches the first letter is that word's alone: "went" says nothing of "resent".
        for size in range(max(len(word) - shared, 1) if shared else len(marked), min(len(marked), _LONGEST_ENDING) + 1):
            votes[tag, marked[-size:]][len(word) - shared, lemma[shared:]] += 1
    rules: Rules = defaultdict(dict)
    for tag, ending in sorted(votes, key=lambda key: (len(key[1]), key)):
        (rule, count), inherited = votes[tag, ending].most_common(1)[0], _rule_for(ending, rules[tag])
        # One odd word makes a rule for itself, and not for all that end like it.
        if count > votes[tag, ending][inherited] and (count > 1 or ending.startswith("^")):
            rules[tag][ending] = rule
    return {tag: learnt for tag, learnt in rules.items() if learnt}


def _rule_for(marked: str, rules: dict[str, tuple[int, str]]) -> tuple[int, str]:
    return next((rules[marked[start:]] for start in range(len(marked)) if marked[start:] in rules), (0, ""))
