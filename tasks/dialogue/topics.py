"""Works out which domain each turn is about, where the data does not say."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from retr.tasks.dialogue.bayes import Bayes
from retr.tasks.dialogue.dialogues import NONE, Dialogue, Turn, touched_by
from retr.tasks.dialogue.wording import WORD, heard

_COMMON, _TELLING = 0.005, 0.85  # Shares of a domain's turns, and of a word's.
_STAYING = 4.0  # In log odds: how much a turn's words must favour another domain before the talk has moved to it.


def with_domains(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """A turn that changes one domain is about it, and those turns' words tell what the rest are about."""
    words = Bayes()
    for dialogue in dialogues:
        for turn, change in zip(dialogue.turns, dialogue.changes(), strict=True):
            if len(touched := touched_by(change)) == 1:
                words.add(touched[0], _words(turn))
    return [_label(dialogue, words) for dialogue in dialogues]


def cues_in(dialogues: Sequence[Dialogue]) -> dict[str, list[str]]:
    """For each domain, the words that tell its turns from all others. The turns must have their domains."""
    turns, counts = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for turn in (turn for dialogue in dialogues for turn in dialogue.turns):
        turns[turn.domain or NONE] += 1
        counts[turn.domain or NONE].update(filter(str.isalpha, _words(turn)))
    totals = sum(counts.values(), Counter[str]())
    return {
        domain: sorted(word for word, n in own.items() if n >= max(_COMMON * turns[domain], _TELLING * totals[word]))
        for domain, own in counts.items()
    }


def _label(dialogue: Dialogue, words: Bayes) -> Dialogue:
    turns, current, domains = [], NONE, dialogue.domains
    for turn, change in zip(dialogue.turns, dialogue.changes(), strict=True):
        touched = touched_by(change)
        # A label often comes a turn late, so a change to the domain just left does not prove a return to it.
        candidates = [turn.domain] if turn.domain else touched if set(touched) - {current} else domains
        features = _words(turn) if len(candidates) > 1 else []
        scores = {name: words.score(name, features) for name in candidates}
        if current in scores and len(touched) < 2:
            scores[current] += _STAYING
        current = max(scores, key=scores.__getitem__, default=NONE)
        turns.append(replace(turn, domain=current))
    return replace(dialogue, turns=tuple(turns))


def _words(turn: Turn) -> list[str]:
    return list(dict.fromkeys(WORD.findall(f"{heard(turn.user)} {heard(turn.reply)}")))
