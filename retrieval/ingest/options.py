"""What a run is asked to do, and what it reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retr.layout import Layout
from retr.progress import Progress, no_progress
from retr.readers.options import ReadOptions
from retr.readers.rows import BadRow


@dataclass(frozen=True)
class AddOptions:
    layout: Layout = field(default_factory=Layout)
    reading: ReadOptions = field(default_factory=ReadOptions)
    source: str | None = None
    set_fields: Mapping[str, Any] = field(default_factory=dict)
    overwrite: bool = False
    sync: bool = False
    force: bool = False
    dry_run: bool = False
    skip_bad: bool = False
    progress: Progress = no_progress
    vectors: Any = None
    ray: str | None = None


@dataclass(frozen=True)
class Summary:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: int = 0
    encoded_passages: int = 0
    moved: int = 0
    """Those of `unchanged` that came from another source, and now belong to this run's."""
    repeated: int = 0
    """Exact copies of another record of the run, with the same id."""
    without_text: int = 0
    """Stored, and available to `get` and SQL, but no search can find them."""
    other_language: int = 0
    """Indexed, but outside the default English encoder's language."""
    no_longer_in_source: int = 0
    """Kept in the index; `sync` removes them."""
    annotated: dict[str, int] = field(default_factory=dict)
    """For each stage that had work, the documents that it annotated. Annotations that were reused do not count."""
    not_annotated: dict[str, int] = field(default_factory=dict)
    """For each stage, the documents that it skipped, as it does those in a language that it lacks."""
    misfits: dict[str, int] = field(default_factory=dict)
    """For each field, the values that do not fit its type and so are NULL in filters."""
    bad_rows: tuple[BadRow, ...] = field(default=(), repr=False)
    changes: dict[str, list[str]] = field(default_factory=dict, repr=False)
    """From a dry run: the ids that it would `add`, `update` and `remove`."""
    skipped_file: Path | None = None
    """Where `bad_rows` are listed."""
