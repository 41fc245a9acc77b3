"""Pins a model's name to exact contents: a hub commit, or the hash of a folder."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import platformdirs

from retr.errors import ModelError
from retr.indexers.files import checksum, publish_folder, replace_file

_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w./-]+))?", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_COPY_NAME = re.compile(r"[0-9a-f]{32}(\.partial)?")
_NOT_THE_MODEL = re.compile(r"\..*|checkpoint-\d+|onnx|openvino|runs")


@dataclass(frozen=True)
class ModelRef:
    name: str
    revision: str | None = None
    local: bool = False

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


def keep_copies(refs: Iterable[ModelRef], models: Path) -> None:
    """Copy local models into an index, so that it never depends on a folder that may change."""
    for ref in refs:
        if not ref.local or (models / str(ref.revision)).is_dir():
            continue
        draft = models / f"{ref.revision}.partial"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            for file in _model_files(Path(ref.name)):
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(Path(ref.name) / file, draft / file)
            if _pin_folder(draft).revision != ref.revision:
                raise ModelError(f"The model in {ref.name} changed while it was being copied. Run this again.")
            publish_folder(draft, models / str(ref.revision))
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def is_copy_sound(ref: ModelRef, models: Path) -> bool:
    try:
        return not ref.local or _pin_folder(models / str(ref.revision)).revision == ref.revision
    except ModelError:
        return False


def restore_copy(ref: ModelRef, models: Path) -> None:
    """From the user's folder, if that still holds the same model."""
    with suppress(ModelError):
        if _pin_folder(Path(ref.name)).revision == ref.revision:
            shutil.rmtree(models / str(ref.revision), ignore_errors=True)
            keep_copies([ref], models)


def remove_other_copies(refs: Iterable[ModelRef], models: Path) -> None:
    needed = {ref.revision for ref in refs}
    for copy in models.glob("*"):
        if _COPY_NAME.fullmatch(copy.name) and copy.name not in needed:
            shutil.rmtree(copy, ignore_errors=True)


def location(ref: ModelRef, models: Path | None) -> Path:
    """The folder of a local model: the index's copy if there is one, else the user's."""
    copy = models / str(ref.revision) if models else None
    return copy if copy and copy.is_dir() else Path(ref.name)


def small_file(ref: ModelRef, name: str, models: Path | None = None) -> Any:
    """The contents of one of a model's JSON files, or None if it has no such file."""
    path = location(ref, models) / name if ref.local else _fetched(ref, name)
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
        from huggingface_hub import errors, hf_hub_download

        try:
            contents = Path(hf_hub_download(ref.name, name, revision=ref.revision)).read_bytes()
        except errors.RemoteEntryNotFoundError:
            contents = b"null"
        except (OSError, ValueError):
            return answer
        answer.parent.mkdir(parents=True, exist_ok=True)
        replace_file(answer, contents)
    return answer


def _model_files(folder: Path) -> list[Path]:
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(file for file in files if not any(map(_NOT_THE_MODEL.fullmatch, file.parts)))


def _stamps(folder: Path) -> tuple[object, ...]:
    _require_model(folder)
    found = ((file, (folder / file).stat()) for file in _model_files(folder))
    return tuple((file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in found)


@lru_cache(16)
def _pin_unchanged(folder: Path, stamps: tuple[object, ...]) -> ModelRef:
    """Hashing the weights takes far longer than comparing two texts does."""
    return _pin_folder(folder)


def _require_model(folder: Path) -> None:
    if not any((folder / name).is_file() for name in ("modules.json", "config.json")):
        raise ModelError(f"{folder} is not a model folder: it has no modules.json or config.json.")


def _pin_folder(folder: Path) -> ModelRef:
    _require_model(folder)
    listing = "".join(f"{file.as_posix()} {checksum(folder / file)}\n" for file in _model_files(folder))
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
    from huggingface_hub import errors, hf_hub_download

    try:
        try:
            path = hf_hub_download(name, "config.json", revision=revision)
        except errors.RemoteEntryNotFoundError:
            path = hf_hub_download(name, "modules.json", revision=revision)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"Model {name!r} is not a folder here, and Hugging Face did not supply it. Check the name and the "
            "connection; a private model needs HF_TOKEN."
        ) from error
    return Path(path).parent.name
