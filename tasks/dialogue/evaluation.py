"""Scores a dialogue model, or another system's output, against labelled conversations."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retr.errors import InputError
from retr.progress import Progress, no_progress
from retr.tasks.dialogue import published, scoring
from retr.tasks.dialogue.data import read_dialogues
from retr.tasks.dialogue.database import Tables, open_tables, tables_near
from retr.tasks.dialogue.delexicalising import label
from retr.tasks.dialogue.dialogues import Dialogue
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.pipeline import respond, track
from retr.tasks.dialogue.schema import names_in, slots_in
from retr.tasks.dialogue.scoring import Prediction
from retr.tasks.dialogue.tables import Table
from retr.tasks.learning.files import File, Files, each_file, read_lines

_AT_ONCE = 250  # Conversations.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    """`joint_goal_accuracy` and `slot_f1`; with replies `bleu`; with goals too, `inform` and `success`."""
    dialogues: int
    turns: int


def evaluate(
    files: Files,
    *,
    model: str | os.PathLike[str] | None = None,
    db: Tables | None = None,
    domains: Sequence[str] = (),
    predictions: File | None = None,
    replies: bool = True,
    device: str | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """The model reads the file's earlier turns, but starts each turn from its own earlier state.

    With `predictions`, those are scored instead, and no model is needed.
    """
    loaded = None if predictions is not None and model is None else DialogueModel(model, device)
    dialogues = read_dialogues(files, "test", domains=domains, encoding=encoding)
    replies = replies and any(turn.reply for dialogue in dialogues for turn in dialogue.turns)
    given = (tables_near(each_file(files)) if db is None else db) if replies else ()
    tables = open_tables(given, names_in(loaded.schema) if loaded else slots_in(dialogues), encoding=encoding)
    schema = loaded.schema if loaded else label(dialogues, tables).schema
    spoken_of = {name for dialogue in dialogues for name in (*dialogue.domains, *dialogue.goals)}
    missing = [name for name in spoken_of - tables.keys() if name in schema and schema[name].columns]
    if replies and (missing or not (loaded or tables)):
        log.warning(
            "Replies are not scored: there is no table for %s. Give --db.", ", ".join(sorted(missing or schema))
        )
        replies = False
    if predictions is not None:
        dialogues, made = _read_predictions(predictions, dialogues, encoding)
    else:
        assert loaded
        made = _predict(loaded, dialogues, tables if replies else None, progress)
    metrics = scoring.state_scores(dialogues, made)
    if replies:
        if any(dialogue.goals for dialogue in dialogues):
            metrics |= scoring.goal_scores(dialogues, made, schema, tables)
        has_templates = all(turn.template is not None for dialogue in dialogues for turn in dialogue.turns)
        metrics["bleu"] = scoring.bleu(dialogues if has_templates else label(dialogues, tables, schema).dialogues, made)
    return Evaluation(metrics, len(dialogues), sum(len(dialogue.turns) for dialogue in dialogues))


def _predict(
    model: DialogueModel, dialogues: list[Dialogue], tables: Mapping[str, Table] | None, progress: Progress
) -> list[list[Prediction]]:
    """Without `tables`, only states."""
    made: list[list[Prediction]] = []
    for start in range(0, len(dialogues), _AT_ONCE):
        part = dialogues[start : start + _AT_ONCE]
        beliefs = track(model.language, model.schema, part)
        if tables is None:
            made += [[Prediction(belief.domain, belief.state) for belief in each] for each in beliefs]
        else:
            answers = respond(model.language, model.schema, tables, part, beliefs)
            made += [[Prediction(a.belief.domain, a.belief.state, a.template) for a in each] for each in answers]
        progress("Decoding", len(made), len(dialogues))
    return made


def _read_predictions(
    file: File, dialogues: list[Dialogue], encoding: str | None
) -> tuple[list[Dialogue], list[list[Prediction]]]:
    try:
        given = json.loads("\n".join(read_lines(file, encoding)))
        made = {_key(name): [Prediction(*published.prediction(turn)) for turn in given[name]] for name in given}
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(
            f"{file} must be a JSON object that gives each conversation's id a list of its turns, each with a `state` "
            f"and a `response` ({error!r})."
        ) from error
    kept = [dialogue for dialogue in dialogues if _key(dialogue.id) in made]
    if not kept:
        raise InputError(f"{file} has none of the conversations to be scored, such as {dialogues[0].id!r}.")
    if len(kept) < len(dialogues):
        log.warning("%s lacks %d of the conversations, and they are not scored.", file, len(dialogues) - len(kept))
    for dialogue in kept:
        if (turns := len(made[_key(dialogue.id)])) != len(dialogue.turns):
            raise InputError(f"{file} has {turns} turns for {dialogue.id!r}, which has {len(dialogue.turns)}.")
    return kept, [made[_key(dialogue.id)] for dialogue in kept]


def _key(name: str) -> str:
    return name.lower().removesuffix(".json")
