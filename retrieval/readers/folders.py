"""The files of a folder or a glob, without those that are hidden, ignored by git, or part of an index."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from retr.indexers.manifest import OWN_NAMES

Rules = tuple[tuple[Path, GitIgnoreSpec], ...]  # Each .gitignore with its folder, the nearest last.

log = logging.getLogger(__name__)


def walk(root: Path, depth: int | None = None) -> Iterator[Path | OSError]:
    """Files in order of name, and an error for each folder that cannot be listed."""
    repository = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules: Rules = ()
    for folder in reversed(root.parents):
        if folder.is_relative_to(repository):
            rules += _rules_of(folder)
    if any(_is_ignored(folder, rules, is_folder=True) for folder in (root, *root.parents)):
        rules = ()  # Naming an ignored folder asks for it.
    return _walk(root, root, rules, depth)


def _walk(root: Path, folder: Path, rules: Rules, depth: int | None) -> Iterator[Path | OSError]:
    try:
        rules += _rules_of(folder)
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield error
        return
    for entry in entries:
        path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
        # Office keeps a ~$ file beside each open document.
        if entry.name.startswith((".", "~$")) or entry.name in OWN_NAMES or _is_ignored(path, rules, is_folder):
            continue
        # A Windows junction is a link that passes for a folder. `root` is resolved, so only a link resolves elsewhere.
        real = Path(os.path.realpath(path)) if is_folder or entry.is_symlink() else path
        if not real.is_relative_to(root):
            log.warning("%s is a link that leads out of the folder, and is left out.", path)
        elif is_folder:
            if depth != 1 and real == path:
                yield from _walk(root, path, rules, depth and depth - 1)
        elif entry.is_file():
            yield path


def _rules_of(folder: Path) -> Rules:
    file = folder / ".gitignore"
    if not file.is_file():
        return ()
    return ((folder, GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines())),)


def _is_ignored(path: Path, rules: Rules, is_folder: bool) -> bool:
    for folder, spec in reversed(rules):
        if path != folder and path.is_relative_to(folder):
            verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
            if verdict is not None:
                return verdict
    return False
