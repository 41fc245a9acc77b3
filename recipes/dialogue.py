"""Retrains the shipped dialogue model, and leaves it in DIR/english. Run it again after a stop, and it goes on.

    python recipes/dialogue.py DATA --work DIR

DATA/multiwoz holds MultiWOZ in parts. The text and states of 2.1 are joined with the goals and bookings of 2.0.
The training split also gets made-up conversations about other things, so that the model learns to leave them alone.
"""

import csv
import gzip
import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from random import Random
from typing import Any

from sources import run

from retr.indexers.files import replace_file
from retr.tasks import dialogue
from retr.tasks.dialogue.dialogues import NONE, State
from retr.tasks.dialogue.published import multiwoz_bookings, multiwoz_goals

Record = dict[str, Any]

PARTS = tomllib.loads(Path(__file__).with_name("elsewhere.toml").read_text())
TABLES = ("attraction", "hotel", "restaurant", "train")
# A time limit wound the shipped run down in its fourth epoch.
SCHEDULE = replace(dialogue.SCHEDULE, epochs=4, batch_words=24_000, head_rate=3e-3, encoder_rate=3e-3, checks=5)
ELSEWHERE = 1000  # Conversations.
GREETED, CHATTY = 0.15, 0.05
# The copy's text was cut into tokens and had its numbers turned into digits, some of them wrongly into times.
MENDS = [
    (r" -(s|ly|er)\b", r"\1"),
    (r"(?<=\w) s\b", "'s"),
    (r"(?<![\d:.,])\b1\b(?![:.,]\d| (star|night|person|people|ticket|day|seat|adult|guest\b|hour|pound))", "one"),
    (r"\b0?(\d+):(\d\d)(?= ?(gbp|pounds))", r"\1.\2"),
    (r"\b0?(\d+):00(?=( [a-z']+){1,3} (road|street|lane|way|parade|avenue|drive)\b)", r"\1"),
    (r"(\d\.\d)(?= (gbp|pounds))", r"\g<1>0"),
    (r"(?<=\d) ?gbp\b", " pounds"),
    (r"(?<=\d),(?=\d{3}\b)", ""),
    (r"([?!.]) \.", r"\1"),
]


def mend(text: str) -> str:
    for pattern, replacement in MENDS:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def state_of(row: dict[str, str]) -> State:
    state: State = {}
    for column, value in list(row.items())[5:]:
        if column and value != NONE:
            domain, slot = column.split("-")
            truths = ("hotel", "guesthouse") if slot == "type" else ("yes", "no")
            value = dict(zip(("true", "false"), truths, strict=True)).get(value, value)
            state.setdefault(domain, {})[slot.removeprefix("book ")] = value
    return state


def joined(folder: Path, split: str) -> Iterator[Record]:
    unaligned = json.loads((folder / "unaligned_ids.json").read_bytes())[split]
    older = json.loads(gzip.decompress((folder / "2.0-delex" / f"{split}.json.gz").read_bytes()))
    with gzip.open(folder / "2.1-turns" / f"{split}.tsv.gz", "rt") as file:
        table = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for name, group in groupby(table, lambda row: row["# Dialogue ID"]):
        if name in unaligned:
            continue
        rows, log = list(group), older[name]["log"]
        # A row has the reply before it, so the last reply is only in 2.0, and is of use if it has no placeholder.
        last = log[2 * len(rows) - 1]["text"]
        replies = [row["System Response"] for row in rows[1:]] + ["" if "[" in last else last]
        turns: list[Record] = []
        for row, reply, booking in zip(rows, replies, multiwoz_bookings(log), strict=False):
            turns.append({"speaker": "user", "text": mend(row["User Utterance"]), "state": state_of(row)})
            turns.append({"speaker": "system", "text": mend(reply).replace("center", "centre"), "booking": booking})
        goals = multiwoz_goals(older[name]["goal"]).items()
        goal = {domain: {"constraints": one.constraints, "requests": sorted(one.requests)} for domain, one in goals}
        yield {"id": name.removesuffix(".json"), "turns": turns, "goal": goal}


def made_up(speaker: str, part: str, random: Random) -> Record:
    text = re.sub(r"\{(\w+)\}", lambda found: random.choice(PARTS["words"][found[1]]), random.choice(PARTS[part]))
    return {"speaker": speaker, "text": text} | ({"state": {}, "domain": NONE} if speaker == "user" else {})


def elsewhere(number: int, random: Random) -> Record:
    turns = [made_up("user", "requests", random)]
    for _ in range(random.randint(0, 3)):
        turns += [made_up("system", "answers", random), made_up("user", "follow_ups", random)]
    return {"id": f"elsewhere-{number}", "turns": turns}


def with_preamble(record: Record, random: Random) -> Record:
    """Real transcripts often open with a greeting, and MultiWOZ's never do."""
    turns = [made_up("system", "greetings", random)] if random.random() < GREETED else []
    if random.random() < CHATTY:
        turns += [made_up("user", "small_talk", random), made_up("system", "invitations", random)]
    return record | {"turns": turns + record["turns"]}


def join_parts(data: Path, work: Path) -> None:
    for split in ("train", "dev", "test"):
        records, random = list(joined(data / "multiwoz", split)), Random(0)
        if split == "train":
            records += [elsewhere(number, random) for number in range(ELSEWHERE)]
            records = [with_preamble(record, random) for record in records]
        replace_file(work / f"{split}.jsonl", "".join(json.dumps(record) + "\n" for record in records).encode())


def train(data: Path, work: Path) -> None:
    tables = [data / "multiwoz" / "db" / f"{name}_db.json.gz" for name in TABLES]
    dialogue.train(work / "train.jsonl", work / "english", dev=work / "dev.jsonl", db=tables, schedule=SCHEDULE)


if __name__ == "__main__":
    run({"test.jsonl": join_parts, "english/config.json": train}, __doc__)
