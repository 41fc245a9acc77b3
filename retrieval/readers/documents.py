"""A file of prose as one record."""

import re
import threading
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, Any

from retr.layout import LINE_FIELD, SECTIONS_FIELD, plain_name
from retr.limits import MAX_RECORD_BYTES
from retr.readers.options import ReadOptions, unzipped_name
from retr.readers.outline import Outline
from retr.readers.restructured import read_restructured
from retr.readers.streams import as_text, head_of, parsing, refuse_zip_bomb, whole_text

_DECLARED_ENCODING = re.compile(
    rb"""charset=["']?(windows-125[0-8]|iso-8859-(?:[2-9]|1[3-6])|koi8-[ru]|euc-jp)\b""", re.I
)
_PDFIUM = threading.Lock()  # It is not thread-safe, even across documents.
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_BREAKS = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}
_OLDER_COPY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"


def read_document(file: IO[bytes], kind: str, label: str, path: str, options: ReadOptions) -> dict[str, Any]:
    if kind in ("pdf", "docx"):
        with parsing(label, "PDF" if kind == "pdf" else "a Word document"):
            outline = _read_pdf(file) if kind == "pdf" else _read_word(file, label)
    else:
        if kind == "html" and (declared_encoding := _DECLARED_ENCODING.search(head_of(file, 2048))):
            options = replace(options, legacy_encoding=declared_encoding[1].decode().lower())
        outline = _read_text(whole_text(as_text(file, label, options), label, MAX_RECORD_BYTES), kind)
    fields, text = dict(outline.fields), outline.text
    declared = next((fields.pop(name) for name in list(fields) if plain_name(name) == "title"), None)
    # The file's name is no text of its own: a scan with only that must be reported as having none.
    title = declared or outline.title or (PurePosixPath(unzipped_name(path)).stem if text else None)
    record: dict[str, Any] = {"id": path, "path": path, "title": title, "text": text}
    record |= {f"front_matter_{name}" if plain_name(name) in record else name: value for name, value in fields.items()}
    if kind in ("txt", "rst", "md"):  # Their text is the file's own.
        record[LINE_FIELD] = outline.first_line
    return record | ({SECTIONS_FIELD: outline.sections} if outline.sections else {})


def _read_text(source: str, kind: str) -> Outline:
    if kind == "md":
        from retr.readers.markdown import read_markdown

        return read_markdown(source)
    if kind == "html":
        from retr.readers.webpages import read_html

        return read_html(source)
    if kind == "rst":
        return read_restructured(source)
    outline = Outline()
    outline.add_text(source)
    return outline


def _read_pdf(file: IO[bytes]) -> Outline:
    import pypdfium2

    outline = Outline()
    with _PDFIUM, pypdfium2.PdfDocument(file) as pdf:
        for number, page in enumerate(pdf, 1):
            text = page.get_textpage().get_text_bounded()
            page.close()
            # PDFium marks a hyphen at the end of a line with one of these.
            outline.add_page(number, text.replace("\r\n", "\n").replace("\x02", "").replace("\ufffe", ""))
        if outline.sections:
            outline.title = pdf.get_metadata_value("Title").strip()
    return outline


def _read_word(file: IO[bytes], label: str) -> Outline:
    import docx

    refuse_zip_bomb(file, label)
    document = docx.Document(file)
    outline = Outline(title=document.core_properties.title)
    styles = {style.style_id: (style.name or "").lower() for style in document.styles}
    body = document.element.body
    for copy in list(body.iter(_OLDER_COPY)):
        copy.getparent().remove(copy)
    # The elements, not `paragraphs`, which leaves out tables, text boxes and tracked insertions.
    for paragraph in body.iter(f"{_WORD}p"):
        pieces = (
            piece
            for piece in paragraph.iter(f"{_WORD}t", *_WORD_BREAKS)
            if next(piece.iterancestors(f"{_WORD}p")) is paragraph
        )
        text = "".join(_WORD_BREAKS.get(piece.tag, piece.text or "") for piece in pieces)
        style = styles.get(paragraph.style, "")
        if style == "title" or style.startswith("heading"):
            outline.add_heading(text, is_title=style in ("title", "heading 1"))
        else:
            outline.add_paragraph(text)
    return outline
