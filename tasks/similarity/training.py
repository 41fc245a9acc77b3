"""Fine-tunes an encoder or a re-ranker, and writes a sentence-transformers folder with its calibration."""

import gc
import logging
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from retr.arguments import require_positive
from retr.errors import ModelError, UsageError
from retr.indexers.files import publish_folder, unique_name
from retr.matching.calibration import CALIBRATION_FILE
from retr.matching.judges import ModelName
from retr.models.runtime import Kind
from retr.models.source import ModelRef, pin
from retr.progress import Progress, no_progress
from retr.readers.sources import Data
from retr.tasks.learning.folder import prepare_output
from retr.tasks.learning.schedule import Schedule
from retr.tasks.similarity.data import JudgedQueries, LabelledPairs, read_examples
from retr.text.language import defaults_for

UNFINISHED_SUFFIX = ".unfinished"

_DRAFT = "model"
_OF_A_MODEL = re.compile(
    r"\d_[A-Z]\w+|model.*\.safetensors.*|(\w*config\w*|modules|tokenizer|vocab|merges)\.(json|txt)"
)
_CHECKS = 4
_USUAL_RATE, _GENTLE_RATE = 5e-5, 2e-5
_HEAD_FACTOR = 10
_FEWEST_BATCHES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    path: Path
    before: dict[str, float]
    after: dict[str, float]
    """On the dev split, which also chose the checkpoint and the threshold."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    kind: Kind = "encoder"
    epochs: int = 3
    batch_size: int = 32
    learning_rate: float | None = None
    max_tokens: int = 256
    margin: float = 0.3
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in ("encoder", "reranker"):
            raise UsageError(f"kind is {self.kind!r}, and must be encoder or reranker.")
        for name in ("epochs", "batch_size", "learning_rate", "max_tokens"):
            require_positive(name, getattr(self, name))

    def schedule(self, examples: LabelledPairs | JudgedQueries, minutes: float | None) -> Schedule:
        # The cosine embedding loss moves every vector, and at the usual rate undoes much of what the base knew.
        is_gentle = self.kind == "encoder" and isinstance(examples, LabelledPairs) and not examples.is_graded
        rate = self.learning_rate or (_GENTLE_RATE if is_gentle else _USUAL_RATE)
        return Schedule(
            epochs=self.epochs,
            batch_words=self.batch_size,
            encoder_rate=rate,
            head_rate=_HEAD_FACTOR * rate,
            minutes=minutes,
            checks=_CHECKS,
            seed=self.seed,
        )


def train(
    data: Data,
    output: str | os.PathLike[str],
    *,
    dev: Data | None = None,
    base: ModelName | None = None,
    queries: str | None = None,
    corpus: str | None = None,
    minutes: float | None = None,
    device: str | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Trained:
    """`settings` are those of `Recipe`. After a stop, the same call goes on from the last checkpoint."""
    recipe = Recipe(**settings)
    examples = read_examples(data, dev, queries, corpus, encoding, recipe.seed)
    schedule = recipe.schedule(examples, minutes)
    final = Path(output).expanduser().resolve()
    _refuse_to_overwrite(final, overwrite)
    defaults = defaults_for([example[0] for example in examples.train])
    start = pin(defaults[recipe.kind == "reranker"] if base is None else base)
    # Beside the output, which thus holds a whole model or none, and may be the base.
    work = final.with_name(f"{final.name}{UNFINISHED_SUFFIX}")
    shutil.rmtree(work / _DRAFT, ignore_errors=True)
    try:
        before, after = _learn(examples, start, defaults[0], recipe, schedule, device, prepare_output(work), progress)
    finally:
        with suppress(OSError):
            work.rmdir()  # If the run failed before its first checkpoint.
    if next(iter(after.values())) < next(iter(before.values())):
        advice = "Try more data, fewer epochs or a lower learning rate."
        if start.local and Path(start.name) == final:
            shutil.rmtree(work)
            raise ModelError(f"Training made the model worse on dev, so {final} stays as it was. {advice}")
        log.warning("Training made the model worse on dev. %s", advice)
    elif after == before:
        log.warning("Training gained nothing on dev, so the base may serve as well.")
    _refuse_to_overwrite(final, overwrite)
    gc.collect()  # The base may be the model that is replaced, and Windows does not move mapped files.
    _publish(work, final)
    return Trained(final, before, after)


def _publish(work: Path, final: Path) -> None:
    """Whatever the user keeps beside an old model stays."""
    old = final.rename(work / unique_name()) if final.exists() else None
    publish_folder(work / _DRAFT, final)
    for entry in old.iterdir() if old else ():
        if not (_OF_A_MODEL.fullmatch(entry.name) or (final / entry.name).exists()):
            entry.rename(final / entry.name)
    shutil.rmtree(work, ignore_errors=True)


def _refuse_to_overwrite(folder: Path, overwrite: bool) -> None:
    if (folder / CALIBRATION_FILE).exists():
        if not overwrite:
            raise UsageError(f"{folder} holds a trained model. Give another folder, or --overwrite to replace it.")
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is neither empty nor a model that retr trained. Give another folder.")


def _learn(
    examples: LabelledPairs | JudgedQueries,
    base: ModelRef,
    miner: str,
    recipe: Recipe,
    schedule: Schedule,
    device: str | None,
    folder: Path,
    progress: Progress,
) -> tuple[dict[str, float], dict[str, float]]:
    began = time.monotonic()
    import torch

    from retr.tasks.learning.loop import choose_device, fit
    from retr.tasks.similarity.courses import PairCourse, SearchCourse, SimilarityCourse
    from retr.tasks.similarity.students import Student

    place = choose_device(device)
    log.info(
        "Training from %s on %s: %d to learn from, %d for dev.",
        base.name,
        place,
        len(examples.train),
        len(examples.dev),
    )
    torch.manual_seed(recipe.seed)  # For a new head.
    student = Student(recipe.kind, base, examples.meaning, place, recipe.max_tokens)
    identity, size = (
        (examples, base.revision, recipe),
        min(recipe.batch_size, max(len(examples.train) // _FEWEST_BATCHES, 4)),
    )
    course: SimilarityCourse
    if isinstance(examples, LabelledPairs):
        course = PairCourse(student, identity, examples, size, recipe.margin)
    else:
        log.info("Mining hard negatives among %s documents.", f"{len(examples.documents):,}")
        encoder = (
            student
            if recipe.kind == "encoder"
            else Student("encoder", pin(miner), examples.meaning, place, recipe.max_tokens)
        )
        course = SearchCourse(student, identity, examples, size, encoder)
    prepared, before = time.monotonic(), course.assess()[0]
    log.info("Before training, %s on dev is %.4f.", *next(iter(before.items())))
    if schedule.minutes:
        schedule = _within(
            schedule, schedule.minutes, (time.monotonic() - began) / 60, (time.monotonic() - prepared) / 60
        )
    fit(course, schedule, folder, progress)
    after, calibration = course.assess()
    student.save(folder / _DRAFT)
    calibration.save(folder / _DRAFT)
    for weights in (folder / _DRAFT).rglob("*.safetensors"):  # The library makes them private, whatever the umask.
        shutil.copymode(folder / _DRAFT / CALIBRATION_FILE, weights)
    return before, after


def _within(schedule: Schedule, minutes: float, spent: float, scoring: float) -> Schedule:
    """The schedule for what is left of the time. Dev is scored less often where that would take much of it."""
    left = minutes - spent - 2 * scoring  # The last check and the calibration come after the last step.
    if left < minutes / 3:
        left = minutes / 3
        log.warning("Preparing took long, so this run will take about %.1f minutes.", spent + left + 2 * scoring)
    return replace(schedule, minutes=left, checks=schedule.checks if schedule.checks * scoring < left / 2 else 1)
