"""Converts each model once. A folder in the cache appears by one rename, so it is whole or absent."""

import hashlib
import json
import logging
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import lru_cache
from pathlib import Path

from retr.errors import ModelError
from retr.indexers.files import publish_folder
from retr.models.runtime import Kind, Model
from retr.models.source import ModelRef, cache_folder, pin

_CONVERTER_VERSION = 1

log = logging.getLogger(__name__)
_loading = threading.Lock()


def load(ref: ModelRef, kind: Kind, *, quantised: bool = True, models: Path | None = None) -> Model:
    """`models` is the folder in which an index keeps its copies of local models."""
    with _loading:
        return _load(ref, kind, quantised, models if ref.local else None)


@lru_cache(8)
def _load(ref: ModelRef, kind: Kind, quantised: bool, models: Path | None) -> Model:
    ref = ref if ref.revision else pin(ref.name)
    family = "" if kind in ("words", "writer") else _family(ref)
    identity = f"{_CONVERTER_VERSION} {kind} {quantised} {family} {ref.revision}"
    folder = cache_folder() / "models" / hashlib.sha256(identity.encode()).hexdigest()[:24]
    return _open(folder) or _convert(ref, kind, quantised, models, folder)


def _family(ref: ModelRef) -> str:
    """The name by which to look up undeclared prefixes."""
    if not ref.local:
        return ref.name
    path = Path(ref.name)
    return path.parent.parent.name if path.parent.name == "snapshots" else path.name


def _open(folder: Path) -> Model | None:
    try:
        return Model(folder)
    except Exception:  # Absent or damaged: tokenizers and ONNX Runtime raise nothing more specific.
        return None


def _convert(ref: ModelRef, kind: Kind, quantised: bool, models: Path | None, folder: Path) -> Model:
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if model := _open(folder):
                return model
            shown = {"words": "a stage's transformer", "writer": "the dialogue model"}.get(kind, ref.name)
            log.info("Preparing %s for fast inference. This happens once, and can take a minute or two.", shown)
            for leftover in (folder, *folder.parent.glob(f"{folder.name}.partial*")):
                shutil.rmtree(leftover, ignore_errors=True)
            draft = Path(tempfile.mkdtemp(prefix=f"{folder.name}.partial", dir=folder.parent))
            job: dict[str, object] = {
                "kind": kind,
                "name": _family(ref),
                "location": ref.place(models),
                "revision": ref.hub_revision,
                "quantised": quantised,
                "folder": str(draft / "model"),
            }
            try:
                (draft / "model").mkdir()
                _run_converter(ref, job)
                publish_folder(draft / "model", folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise ModelError(
            f"Cannot write the model cache in {cache_folder()}: {error.strerror}. Set RETR_CACHE to another folder."
        ) from error
    return Model(folder)


def _run_converter(ref: ModelRef, job: dict[str, object]) -> None:
    # Its own process, so that torch's memory and OpenMP runtime never meet FAISS's in this one.
    command = [sys.executable, "-P", "-X", "utf8", "-m", "retr.models.convert", json.dumps(job)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        log.debug("%s", done.stderr)
        reason = done.stdout.strip().rpartition("\n")[2] or f"the conversion ended with status {done.returncode}"
        raise ModelError(f"Cannot use model {ref.name!r}: {reason.rstrip('.')}.")
