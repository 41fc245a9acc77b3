"""What the dialogue stage gives a search of MultiWOZ's conversations, and how fast the model is.

    python benchmarks/dialogue.py DATA search [--model DIR] [--split test] [--conversations 1000]
    python benchmarks/dialogue.py DATA speed [--model DIR] [--conversations 200]

A query is one domain of a conversation's goal, put into words by a template. It is answered by every conversation
whose goal has all of those constraints.
"""

import argparse
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

import numpy as np

import retr
from retr.models.runtime import cores
from retr.tasks.dialogue import Chat
from retr.tasks.dialogue.data import read_dialogues
from retr.tasks.dialogue.dialogues import Dialogue
from retr.tasks.dialogue.language import LONGEST_ANSWER
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.stage import DialogueStage
from retr.tasks.dialogue.wording import squash
from retr.tasks.search.metrics import score_query

QUERIES, CHATS = 300, 10
PHRASES = {
    "name": "called {}", "type": "that is a {}", "food": "serving {} food", "area": "in the {}", "day": "on {}",
    "pricerange": "in the {} price range", "stars": "with {} stars", "departure": "from {}", "destination": "to {}",
    "leaveat": "leaving after {}", "arriveby": "arriving by {}",
}  # fmt: skip


def record_of(dialogue: Dialogue) -> dict:
    said = (pair for turn in dialogue.turns for pair in (("user", turn.user), ("system", turn.reply)))
    return {"id": dialogue.id, "turns": [{"speaker": speaker, "text": text} for speaker, text in said]}


def in_words(domain: str, wanted: dict[str, str]) -> str:
    phrases = (
        PHRASES.get(slot, f"with{'out' * (value == 'no')} {slot}").format(value) for slot, value in wanted.items()
    )
    return f"{domain} {' '.join(phrases)}"


def holds(wanted: dict[str, str], slots: dict[str, str]) -> bool:
    return all(squash(slots.get(slot, "")) == squash(value) for slot, value in wanted.items())


def search(dialogues: list[Dialogue], model: str, work: Path) -> None:
    goals = {(name, tuple(sorted(goal.constraints.items()))) for one in dialogues for name, goal in one.goals.items()}
    chosen = [(name, dict(pairs)) for name, pairs in Random(0).sample(sorted(goals), min(QUERIES, len(goals))) if pairs]
    relevant = [
        {one.id for one in dialogues if name in one.goals and holds(wanted, one.goals[name].constraints)}
        for name, wanted in chosen
    ]
    scores = []
    for name, stages in (("without", "none"), ("with", f"dialogue={model}")):
        index = retr.Index.create(work / name, enrich=stages)
        summary = index.add(map(record_of, dialogues))
        found = index.search_many([in_words(*goal) for goal in chosen])
        runs = zip(found, relevant, strict=True)
        scores.append(
            [score_query({h.id: h.score for h in hits}, dict.fromkeys(ids, 1))["ndcg@10"] for hits, ids in runs]
        )
        print(f"{name} the stage: nDCG@10 {100 * np.mean(scores[-1]):.1f} on {len(chosen)} queries", flush=True)
    gains = np.subtract(*scores[::-1])
    low, high = np.percentile(np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1), [2.5, 97.5])
    print(f"gain {100 * gains.mean():.1f} (95% interval {100 * low:.1f} to {100 * high:.1f})")
    print(f"not annotated: {summary.not_annotated.get('dialogue', 0)} of {len(dialogues)}")

    def filtered(name: str, wanted: dict[str, str]) -> set[str]:
        where = " AND ".join(f"dialogue.{name}.{slot} = ?" for slot in wanted)
        return {record["id"] for record in index.export(where, list(wanted.values()))}

    labelled = [{one.id for one in dialogues if holds(w, one.turns[-1].state.get(name, {}))} for name, w in chosen]
    for label, sets in (
        ("the stage's states", [filtered(*goal) for goal in chosen]),
        ("the labelled states", labelled),
    ):
        right = sum(len(ids & gold) for ids, gold in zip(sets, relevant, strict=True))
        precision, recall = right / (sum(map(len, sets)) or 1), right / sum(map(len, relevant))
        print(f"filters on {label}: precision {100 * precision:.1f}, recall {100 * recall:.1f}")


class PlainLoop:
    """transformers' `generate` on the same weights, a prompt at a time."""

    def __init__(self, folder: Path) -> None:
        from retr.tasks.dialogue.network import Network

        self.network = Network.of_folder(folder)

    def write(self, prompts: list[str]) -> list[str]:
        import torch

        model, tokens = self.network.model, self.network.tokens
        written = (
            model.generate(torch.tensor([ids]), max_new_tokens=LONGEST_ANSWER) for ids in tokens.prompts(prompts)
        )
        return [tokens.text(ids[0, 1:].tolist()) for ids in written]


def speed(dialogues: list[Dialogue], model: str, tables: Path, sample: int) -> None:
    chat, seconds = (
        Chat([tables / f"{name}_db.json.gz" for name in ("attraction", "hotel", "restaurant", "train")], model=model),
        [],
    )
    for dialogue in dialogues[:CHATS]:
        chat.reset()
        for turn in dialogue.turns:
            began = time.perf_counter()
            chat.say(turn.user)
            seconds.append(time.perf_counter() - began)
    print(f"a chat turn, of {len(seconds)}: median {median(seconds):.3f} s, longest {max(seconds):.3f} s", flush=True)

    def annotate(some: list[Dialogue]) -> tuple[float, list]:
        began = time.perf_counter()
        states = [
            one.fields.get("dialogue") for one in retr.annotate_many(map(record_of, some), [stage], language="en")
        ]
        return (time.perf_counter() - began) / sum(len(one.turns) for one in some), states

    stage = DialogueStage(model)
    ours, states = annotate(dialogues)
    print(f"{len(dialogues)} conversations on {cores()} cores: {1000 * ours:.1f} ms a turn", flush=True)
    stage.loaded.language = PlainLoop(stage.model)
    plain, expected = annotate(dialogues[:sample])
    same = sum(one == other for one, other in zip(states, expected, strict=False))
    print(f"a plain loop, on {len(expected)} of them: {1000 * plain:.1f} ms a turn, {plain / ours:.1f}x")
    print(f"{same} end in the same state")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=["search", "speed"])
    parser.add_argument("--model", default=str(DialogueModel().folder.path))
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--conversations", type=int)
    parser.add_argument("--plain", type=int, default=200, help="how many conversations the plain loop gets")
    arguments = parser.parse_args()
    folder = arguments.data / "multiwoz"
    conversations = read_dialogues(folder / "2.1-full" / f"{arguments.split}.json.gz")
    if arguments.job == "speed":
        speed(conversations[: arguments.conversations or 200], arguments.model, folder / "db", arguments.plain)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            search(conversations[: arguments.conversations], arguments.model, Path(temporary))
