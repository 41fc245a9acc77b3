"""Pins a model's name to exact contents: a hub commit, or the hash of a folder."""

import hashlib
import json
import logging
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import platformdirs

from retr.errors import ModelError
from retr.indexers.files import checksum, replace_file

_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w./-]+))?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_NOT_THE_MODEL = re.compile(r"\..*|checkpoint-\d+|onnx|openvino|runs")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelRef:
    name: str
    revision: str | None = None
    local: bool = False

    @property
    def hub_revision(self) -> str | None:
        return None if self.local else self.revision

    def place(self, models: Path | None) -> str:
        """What to load it by: a name on the hub, the index's copy if there is one, or the user's folder."""
        copy = models / str(self.revision) if models and self.local else None
        return str(copy) if copy and copy.is_dir() else self.name

    def is_same_model(self, other: "ModelRef") -> bool:
        return self.revision == other.revision and (self.local or self.name == other.name)


def cache_folder() -> Path:
    return Path(os.environ.get("RETR_CACHE") or platformdirs.user_cache_dir("retr")).expanduser().absolute()


def pin(model: str | os.PathLike[str], known: ModelRef | None = None) -> ModelRef:
    """Resolve a folder or `name[@revision]`. The bare name of the `known` hub model means that revision."""
    model = os.fspath(model)
    folder = Path(model).expanduser()
    if model and folder.is_dir():
        return _pin_unchanged(folder.resolve(), _stamps(folder))
    if known and model == known.name and known.revision:
        return known
    parts = _HUB_NAME.fullmatch(model)
    if not parts:
        raise ModelError(f"Model {model!r} is neither a folder nor a Hugging Face name such as owner/model.")
    name = parts["name"] if "/" in parts["name"] else f"sentence-transformers/{parts['name']}"
    if name != parts["name"] and not parts["revision"]:
        return pin(name, known)
    return ModelRef(name, _commit_of(name, parts["revision"] or "main"))


def small_file(ref: ModelRef, name: str, models: Path | None = None) -> Any:
    """The contents of one of a model's JSON files, or None if it has no such file."""
    path = Path(ref.place(models), name) if ref.local else _fetched(ref, name)
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise ModelError(f"{path} is damaged: {error}.") from error


def _fetched(ref: ModelRef, name: str) -> Path:
    """The hub is asked once, unless it cannot be reached."""
    answer = cache_folder() / "files" / f"{ref.revision}-{name}"
    if not answer.exists():
        from huggingface_hub import hf_hub_download

        try:
            contents = Path(hf_hub_download(ref.name, name, revision=ref.revision)).read_bytes()
        except Exception as error:  # Those of its HTTP clients share no other base.
            if not _is_absent(error):
                log.warning("Cannot ask Hugging Face whether %s has a %s, so going on without one.", ref.name, name)
                return answer
            contents = b"null"
        answer.parent.mkdir(parents=True, exist_ok=True)
        replace_file(answer, contents)
    return answer


def _is_absent(error: BaseException) -> bool:
    """The hub's client takes a mirror's plain 404 for a failed connection, and gives it as the cause."""
    return any(getattr(getattr(each, "response", None), "status_code", 0) == 404 for each in (error, error.__cause__))


def model_files(folder: Path) -> list[Path]:
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = (file for file in files if not any(map(_NOT_THE_MODEL.fullmatch, file.parts)))
    return sorted(kept, key=lambda file: file.parts)  # Paths themselves sort without regard to case on Windows.


def _stamps(folder: Path) -> tuple[object, ...]:
    _require_model(folder)
    found = ((file, (folder / file).stat()) for file in model_files(folder))
    return tuple((file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in found)


@lru_cache(16)
def _pin_unchanged(folder: Path, stamps: tuple[object, ...]) -> ModelRef:
    """Hashing the weights takes far longer than comparing two texts does."""
    return pin_folder(folder)


def _require_model(folder: Path) -> None:
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise ModelError(f"{folder} is not a model folder: it has no modules.json or config.json.")


def pin_folder(folder: Path) -> ModelRef:
    _require_model(folder)
    listing = "".join(f"{file.as_posix()} {checksum(folder / file)}\n" for file in model_files(folder))
    return ModelRef(str(folder), hashlib.sha256(listing.encode()).hexdigest()[:32], local=True)


def _commit_of(name: str, revision: str) -> str:
    """The hub is asked once for a name; the answer is kept, so later runs work offline and agree."""
    if _COMMIT.fullmatch(revision):
        return revision
    answer = cache_folder() / "commits" / f"{name}@{revision}".replace("/", "--")
    if answer.is_file():
        return answer.read_text()
    commit = _ask_hub(name, revision)
    answer.parent.mkdir(parents=True, exist_ok=True)
    replace_file(answer, commit.encode())
    return commit


def _ask_hub(name: str, revision: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        try:
            path = hf_hub_download(name, "config.json", revision=revision)
        except Exception as error:
            if not _is_absent(error):
                raise
            path = hf_hub_download(name, "modules.json", revision=revision)
    except Exception as error:  # Those of its HTTP clients share no other base.
        raise ModelError(
            f"Model {name!r} is not a folder here, and Hugging Face did not supply it. Check the name and the "
            "connection; a private model needs HF_TOKEN."
        ) from error
    return Path(path).parent.name
