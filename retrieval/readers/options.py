"""What the user says about files that cannot be told from the files themselves."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retr.errors import UsageError

FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    ".csv": "csv",
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".txt", ".text", ".adoc", ".asciidoc", ".org"), "txt"),
    ".rst": "rst",
    **dict.fromkeys((".md", ".markdown", ".mdx"), "md"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".pdf": "pdf",
    ".docx": "docx",
}
DOCUMENT_FORMATS = ("txt", "rst", "md", "html", "pdf", "docx")
FORMATS = (*dict.fromkeys(FORMATS_BY_SUFFIX.values()), "lines")


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    keep_text: Sequence[str] = ()
    legacy_encoding: str | None = None  # What to expect of a file that is not Unicode.
    verbatim: tuple[str, ...] = ()  # Columns that are ids or text, whatever their cells look like.
    all_text: bool = False
    may_be_lines: bool = False  # In a pipe, where no usual name heads the text.
    has_header: bool = True
    group_by: str | None = None  # The field that names the conversation of each row.
    message_fields: Sequence[str] = ()
    base: Path | None = None  # A document named on its own has its path from here as its id.

    def __post_init__(self) -> None:
        for name, allowed in (("format", FORMATS), ("date_order", ("dmy", "mdy"))):
            if getattr(self, name) not in (None, *allowed):
                raise UsageError(f"{name} is {getattr(self, name)!r}, and must be one of: {', '.join(allowed)}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise UsageError(f"There is no encoding {self.encoding!r}. Try utf-8, cp1252 or gb18030.") from None


def format_of(path: Path) -> str | None:
    return FORMATS_BY_SUFFIX.get(Path(unzipped_name(path.name)).suffix.lower())


def unzipped_name(name: str) -> str:
    return name[:-3] if name.lower().endswith(".gz") else name
