"""Turns labelled conversations into prompts and the answers that the model must give."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from retr.tasks.dialogue import prompts
from retr.tasks.dialogue.delexicalising import Labelled
from retr.tasks.dialogue.dialogues import ANY, NONE, Dialogue, State
from retr.tasks.dialogue.wording import WORD, heard

TRACK, COPY, REPLY, RECOGNISE, CHECK = "track", "copy", "reply", "recognise", "check"
SHARES = {TRACK: 1.0, COPY: 0.25, REPLY: 1.0, RECOGNISE: 0.2, CHECK: 0.25}
"""How much of each kind an epoch draws."""

_OPEN_SLOT = 5  # A slot with at least this many values may have others in somebody else's table.
_RARE = 20  # Occurrences, at most.


@dataclass(frozen=True)
class Lesson:
    prompt: str
    answer: str


Lessons = dict[str, list[Lesson]]


def make_lessons(labelled: Labelled) -> Lessons:
    random, lessons = Random(0), Lessons({kind: [] for kind in SHARES})
    strange = _StrangeValues(labelled.dialogues, random)
    spoken = [turn for dialogue in labelled.dialogues for turn in dialogue.turns if turn.reply and turn.domain != NONE]
    for dialogue, matches in zip(labelled.dialogues, labelled.matches, strict=True):
        before: State = {}
        earlier = NONE
        for at, (turn, change) in enumerate(zip(dialogue.turns, dialogue.changes(), strict=True)):
            domain, template, acts = turn.domain or NONE, turn.template or "", turn.acts or ()
            lesson = Lesson(prompts.track(dialogue, at, earlier, before), prompts.write_change(domain, change))
            lessons[TRACK].append(lesson)
            lessons[COPY] += strange.variants(lesson, change)
            if turn.reply and domain != NONE:
                asked = prompts.reply(dialogue, at, domain, turn.state, matches[at])
                lessons[REPLY].append(Lesson(asked, prompts.write_reply(acts, template)))
                lessons[RECOGNISE].append(Lesson(prompts.recognise(turn.reply), prompts.write_acts(acts)))
                other = random.choice(spoken)
                # A state that missed this turn's change is a harder fake than a stranger's, and a likelier mistake.
                fakes = [(before if change else other.state, template), (other.state, template)]
                fakes += [(turn.state, other.template or "")] * 2
                pair = random.choice(fakes) if random.random() < 0.5 else (turn.state, template)
                answer = prompts.YES if pair == (turn.state, template) else prompts.NO
                lessons[CHECK].append(Lesson(prompts.check(dialogue, at, *pair), answer))
            before, earlier = turn.state, domain
    return lessons


class _StrangeValues:
    """Puts rare words in a value's place, so that the model learns to copy values and not to recall them."""

    def __init__(self, dialogues: list[Dialogue], random: Random) -> None:
        words: Counter[str] = Counter()
        self._values: dict[tuple[str, str], set[str]] = defaultdict(set)
        for turn in (turn for dialogue in dialogues for turn in dialogue.turns):
            words.update(WORD.findall(heard(turn.user)))
            for domain, slots in turn.state.items():
                for slot, value in slots.items():
                    self._values[domain, slot].add(value)
        self._rare = [word for word, count in words.items() if 1 < count <= _RARE and word.isalpha() and len(word) > 3]
        self._random = random

    def variants(self, lesson: Lesson, change: State) -> Iterator[Lesson]:
        values = [
            value
            for domain, slots in change.items()
            for slot, value in slots.items()
            if value not in (ANY, NONE, domain)
            and value.replace(" ", "").isalpha()
            and len(self._values[domain, slot]) >= _OPEN_SLOT
            and value in lesson.prompt
        ]
        if values and self._rare:
            value = self._random.choice(values)
            old = re.compile(rf"\b{value}(?=(s|ly)?\b)")
            new = " ".join(self._random.choices(self._rare, k=min(len(value.split()), 3)))
            if old.search(lesson.prompt):
                yield Lesson(old.sub(new, lesson.prompt), old.sub(new, lesson.answer))
