"""The folder of a trained model: a config, ONNX files, and an adapter if it has a base."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from retr.errors import ModelError, UsageError
from retr.indexers.files import PARTIAL_SUFFIX, sync
from retr.models import cache
from retr.models.runtime import Session
from retr.models.source import ModelRef, pin
from retr.models.words import CONFIG_FILE, WordEncoder

CHECKPOINT_FILE = "checkpoint.safetensors"
_DRAFT = f"model{PARTIAL_SUFFIX}"
_FORMAT = 1

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Trained:
    path: Path
    dev_score: float


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    config: dict[str, Any]

    @classmethod
    def open(cls, task: str, model: str | os.PathLike[str] | None) -> "ModelFolder":
        """No `model` means the one that ships with retr."""
        path = Path(__file__).parents[1] / task / "english" if model is None else Path(model).expanduser()
        try:
            config = json.loads((path / CONFIG_FILE).read_bytes())
        except (OSError, ValueError):
            config = None
        if isinstance(config, dict) and config.get("task") == task and config.get("format") != _FORMAT:
            raise ModelError(f"{path} has format {config.get('format')}, and this retr reads {_FORMAT}. Upgrade retr.")
        if not isinstance(config, dict) or config.get("task") != task:
            state = "is an unfinished run" if (path / CHECKPOINT_FILE).exists() else f"is not a {task} model"
            raise ModelError(f"{path} {state}. Give a folder that `retr train {task}` has completed.")
        return cls(path, config)

    def session(self, name: str) -> Session:
        try:
            return Session(self.path / name)
        except Exception as error:  # ONNX Runtime raises nothing more specific.
            raise ModelError(f"{self.path / name} is missing or damaged. Restore it, or train again.") from error

    def encoder(self) -> WordEncoder:
        return WordEncoder(cache.load(pin(self.path), "words"))


def kept_loaded(load: Callable[[Path], Loaded], folder: Path) -> Loaded:
    """Loads a folder once for as long as it is unchanged, since that takes longer than annotating a text."""
    loaded: Loaded = _loaded(load, pin(folder))
    return loaded


@lru_cache(4)
def _loaded(load: Callable[[Path], Any], model: ModelRef) -> Any:
    return load(Path(model.name))


def prepare_output(output: str | os.PathLike[str]) -> Path:
    """The folder must be new, empty, or that of a run to resume."""
    folder = Path(output).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = {entry.name for entry in folder.iterdir() if not entry.name.endswith(PARTIAL_SUFFIX)}
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if held and CHECKPOINT_FILE not in held:
        raise UsageError(f"{folder} is not empty, and training would overwrite it. Give another folder.")
    return folder


@contextmanager
def publishing(folder: Path, task: str, config: dict[str, Any]) -> Iterator[Path]:
    """A draft for the model's files. The checkpoint goes last, so a stop on the way can be resumed."""
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    yield draft
    (draft / CONFIG_FILE).write_text(json.dumps({"task": task, "format": _FORMAT} | config, indent=1) + "\n")
    for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == CONFIG_FILE):
        sync(entry)
        shutil.rmtree(folder / entry.name, ignore_errors=True)
        entry.replace(folder / entry.name)
    draft.rmdir()
    (folder / CHECKPOINT_FILE).unlink()
