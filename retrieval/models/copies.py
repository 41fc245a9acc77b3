"""An index's own copies of local models, so that it never depends on a folder that may change."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from retr.errors import ModelError
from retr.indexers.files import publish_folder
from retr.models.source import ModelRef, model_files, pin_folder

_COPY_NAME = re.compile(r"[0-9a-f]{32}(\.partial)?")


def keep_copies(refs: Iterable[ModelRef], models: Path) -> None:
    for ref in refs:
        if not ref.local or (models / str(ref.revision)).is_dir():
            continue
        draft = models / f"{ref.revision}.partial"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            for file in model_files(Path(ref.name)):
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(Path(ref.name) / file, draft / file)
            if pin_folder(draft).revision != ref.revision:
                raise ModelError(f"The model in {ref.name} changed while it was being copied. Run this again.")
            publish_folder(draft, models / str(ref.revision))
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def is_copy_sound(ref: ModelRef, models: Path) -> bool:
    try:
        return not ref.local or pin_folder(models / str(ref.revision)).revision == ref.revision
    except ModelError:
        return False


def restore_copy(ref: ModelRef, models: Path) -> None:
    """From the user's folder, if that still holds the same model."""
    with suppress(ModelError):
        if pin_folder(Path(ref.name)).revision == ref.revision:
            shutil.rmtree(models / str(ref.revision), ignore_errors=True)
            keep_copies([ref], models)


def remove_other_copies(refs: Iterable[ModelRef], models: Path) -> None:
    needed = {ref.revision for ref in refs}
    for copy in models.glob("*"):
        if _COPY_NAME.fullmatch(copy.name) and copy.name not in needed:
            shutil.rmtree(copy, ignore_errors=True)
