"""Trains a dialogue model."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict

from retr.arguments import require_positive
from retr.models.source import pin
from retr.progress import Progress, no_progress
from retr.tasks.dialogue.data import has_splits, read_dialogues
from retr.tasks.dialogue.database import Tables, open_tables, tables_near
from retr.tasks.dialogue.delexicalising import label
from retr.tasks.dialogue.lessons import make_lessons
from retr.tasks.dialogue.schema import slots_in
from retr.tasks.learning.batches import hold_out
from retr.tasks.learning.files import Files, each_file
from retr.tasks.learning.folder import Trained, prepare_output, publishing
from retr.tasks.learning.languages import language_of
from retr.tasks.learning.schedule import Schedule

BASE = "google-t5/t5-small"
RANK = 40
SCHEDULE = Schedule(epochs=10, batch_words=4000, head_rate=2e-3, encoder_rate=2e-3, checks=4)

log = logging.getLogger(__name__)


def train(
    files: Files,
    output: str | os.PathLike[str],
    *,
    dev: Files = (),
    db: Tables | None = None,
    domains: Sequence[str] = (),
    base: str | os.PathLike[str] | None = None,
    rank: int = RANK,
    schedule: Schedule = SCHEDULE,
    language: str | None = None,
    device: str | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Train an adapter over a T5-style or GPT-2-style `base`. Called again after a stop, it resumes.

    Without `dev`, a tenth of the conversations is held out. Without `db`, tables are looked for beside the files.
    """
    require_positive("rank", rank)
    dialogues = read_dialogues(files, "train", domains=domains, encoding=encoding)
    if dev := each_file(dev) or [file for file in each_file(files) if has_splits(file)]:
        held = read_dialogues(dev, "dev", domains=domains, encoding=encoding)
    else:
        dialogues, held = hold_out(dialogues, "conversation")
    slots = slots_in(dialogues)
    tables = open_tables(tables_near(each_file(files)) if db is None else db, slots, encoding=encoding)
    if bare := sorted(slots.keys() - tables.keys()):
        log.info("There is no table for %s, so its replies will give no row's values. --db gives one.", ", ".join(bare))
    language = language_of([[turn.user for turn in dialogue.turns] for dialogue in dialogues], language)
    ref = pin(base or BASE)
    folder = prepare_output(output)
    labelled = label(dialogues, tables)
    lessons = make_lessons(labelled), make_lessons(label(held, tables, labelled.schema))

    import torch

    from retr.tasks.dialogue.course import DialogueCourse
    from retr.tasks.dialogue.network import Network
    from retr.tasks.learning.bases import origin_of
    from retr.tasks.learning.loop import choose_device, fit

    place = choose_device(device)
    origin = origin_of(ref)
    torch.manual_seed(schedule.seed)
    network = Network.of_base(ref.name, origin.revision)
    network.adapt(rank)
    course = DialogueCourse(network.to(place), *lessons, schedule.batch_words, (ref.revision, rank))
    score = fit(course, schedule, folder, progress)
    config = {
        "language": language,
        "base": asdict(origin),
        "architecture": network.model.config.model_type,
        "dev_score": round(score, 4),
        "domains": {name: asdict(domain) for name, domain in labelled.schema.items()},
    }
    with publishing(folder, "dialogue", config) as draft:
        network.adapter.save(ref, draft)
    return Trained(folder, score)
