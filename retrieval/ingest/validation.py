"""The first pass. It reads each source once, checks every record, and spools them to a temporary file."""

import logging
import mmap
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from pathlib import Path

import pyarrow as pa

from retr.errors import InputError, UsageError
from retr.indexers import records
from retr.indexers.fields import Survey, describe
from retr.indexers.files import forget_pages
from retr.indexers.records import Record
from retr.ingest.document import Document, to_columns
from retr.ingest.options import AddOptions
from retr.ingest.remembering import layout_for, reading_for, to_remember
from retr.ingest.supplied import Supply
from retr.layout import Layout, lookup, nearest_name, plain_name, read_id, store_text_fields
from retr.limits import MAX_RECORD_BYTES
from retr.readers.grouping import grouped
from retr.readers.options import ReadOptions
from retr.readers.rows import BadRow, Row, to_row
from retr.readers.sources import Source
from retr.settings import SourceSettings

_BYTES_AT_ONCE = 4 << 20

log = logging.getLogger(__name__)


@dataclass
class SourceReport:
    source: Source
    reading: ReadOptions
    layout: Layout = field(default_factory=Layout)
    records: int = 0
    without_text: int = 0
    has_text_field: bool = False
    bad_rows: list[BadRow] = field(default_factory=list)
    id_fields: Counter[str] = field(default_factory=Counter)
    text_fields: Counter[str] = field(default_factory=Counter)

    @property
    def settings(self) -> SourceSettings:
        return to_remember(self.layout, Layout(tuple(self.id_fields), tuple(self.text_fields)), self.reading)


@dataclass(frozen=True)
class Validated:
    table: pa.Table  # The documents' columns, and the `place` of each.
    survey: Survey
    reports: list[SourceReport]
    supply: Supply
    spool: mmap.mmap  # What `table` lies in.


def validate(
    sources: list[Source], stored: dict[str, SourceSettings], supply: Supply, options: AddOptions, index: Path
) -> Validated:
    validator = _Validator(stored, supply, options, index)
    documents = (document for source in sources for document in validator.read(source))
    try:
        with tempfile.TemporaryFile() as file:
            with pa.ipc.new_stream(file, _to_batch([]).schema) as writer:
                while batch := list(_up_to_a_batch(documents)):
                    writer.write_batch(_to_batch(batch))
            file.flush()
            spool = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(
            f"Cannot spool the input in {tempfile.gettempdir()}: {error.strerror or error}. Free some space, or "
            "set TMPDIR to another folder. The index is unchanged."
        ) from error
    supply.finish()
    batches = []
    for part in (stream := pa.ipc.open_stream(pa.py_buffer(spool))):
        batches.append(part)
        forget_pages(spool)  # Touching one page can map megabytes around it.
    table = pa.Table.from_batches(batches, stream.schema)
    return Validated(table, validator.survey, validator.reports, supply, spool)


def _up_to_a_batch(documents: Iterator[tuple[str, Document]]) -> Iterator[tuple[str, Document]]:
    size = 0
    for place, document in islice(documents, 10_000):
        yield place, document
        size += len(document.record) + len(document.vector)
        if size > _BYTES_AT_ONCE:
            return


def _to_batch(rows: list[tuple[str, Document]]) -> pa.RecordBatch:
    places = pa.array([place.encode("utf-8", "replace") for place, _ in rows], pa.string())
    return pa.record_batch(to_columns([document for _, document in rows]) | {"place": places})


class _Validator:
    def __init__(self, stored: dict[str, SourceSettings], supply: Supply, options: AddOptions, index: Path) -> None:
        self.index = index
        self.supply = supply
        self.stored = stored
        self.options = options
        self.survey = Survey()
        self.reports: list[SourceReport] = []
        self._occurrences: Counter[int] = Counter()
        self._count = 0
        extra = to_row("set_fields", options.set_fields)
        if isinstance(extra, BadRow):
            raise UsageError(f"Cannot set those fields: {extra.reason}.")
        self._extra = extra.record

    def read(self, source: Source) -> Iterator[tuple[str, Document]]:
        report = SourceReport(source, reading_for(source, self.stored, self.options, self.index))
        self.reports.append(report)
        rows, asked = source.read(report.reading), self.options.layout
        if by := report.reading.group_by:
            rows = grouped(rows, (by, *asked.id), report.reading.message_fields, source.label)
            asked = Layout(asked.id or (by,))
        for row in rows:
            self.supply.advance()
            if isinstance(row, Row):
                if not report.records:
                    report.layout = asked if by else layout_for(source, row.record, self.stored, asked)
                try:
                    yield row.place, self._document(row.record, report)
                except InputError as error:
                    reason = f"{error}{_nearest_field(report.layout.id, row.record)}"
                    row = BadRow(row.place, reason, records.dump(row.record)[:2000].decode(errors="ignore"))
            if isinstance(row, BadRow):
                if not self.options.skip_bad:
                    raise row.error()
                report.bad_rows.append(row)
            self._count += 1
            if not self._count % 500:
                self.options.progress("Reading", self._count, None)
        self._check(report)

    def _document(self, given: Record, report: SourceReport) -> Document:
        given, vector = self.supply.split(given)
        record = given | self._extra if self._extra else given
        stored = records.dump(record)
        if len(stored) > MAX_RECORD_BYTES:
            raise InputError(f"the record has {len(stored) >> 20} MB, and the limit is {MAX_RECORD_BYTES >> 20} MB")
        if b"\\ud" in stored:
            record = records.load_well_formed(stored)
        id_fields, text_fields = report.layout.id_fields(record), report.layout.text_fields(record)
        has_text = bool(text_fields.read(record)[1])
        own = b"" if has_text and not self.supply.needed else vector  # An encoder's adds nothing to the text.
        identifier = read_id(record, id_fields) if id_fields else self._made_up_id(report.source.name, given, own)
        self.survey.add(record)
        report.records += 1
        report.id_fields.update(id_fields)
        report.text_fields.update(name for name in text_fields.names if lookup(record, name) is not None)
        report.has_text_field = report.has_text_field or report.layout.has_text_field(record)
        report.without_text += not (vector or has_text)
        return Document(identifier, report.source.name, store_text_fields(text_fields), stored, vector)

    def _made_up_id(self, source: str, record: Record, vector: bytes) -> str:
        """The same for the same record next time, and different for each copy of it."""
        fields = sorted(((plain_name(name), value) for name, value in record.items()), key=itemgetter(0))
        contents = records.composed(records.dump({source: fields}).decode()).encode() + vector
        self._occurrences[key := records.key_of(contents)] += 1
        return records.long_key_of(b"%d %s" % (self._occurrences[key], contents))

    def _check(self, report: SourceReport) -> None:
        label = report.source.label
        if not report.records:
            if report.bad_rows:
                raise InputError(f"No record of {label} is usable. The first is {report.bad_rows[0].error()}")
            if not report.source.upserts:
                log.warning("%s has no records.", label)
            return
        fields = describe(self.survey.extend({}), ())
        for name in () if report.reading.group_by else self.options.layout.text:
            if name not in report.text_fields:
                raise InputError(f"No record of {label} has the field {name!r}{nearest_name(name, list(fields))}.")
        # As when an export's column is renamed, which must not blank the documents.
        if not report.has_text_field and (report.without_text or not self.supply.taken):
            also = " and add --overwrite" * (report.source.name in self.stored and not report.source.upserts)
            candidates = ", ".join(islice((name for name, kind in fields.items() if "text" in kind), 20))
            raise InputError(
                f"Cannot tell which field of {label} has the text. Name it with --text{also}: {candidates}."
            )
        if tuple(report.id_fields) == ("id",) and set(report.text_fields) <= {"title", "text"} and Path(label).is_dir():
            return  # The user chose none of a folder's fields.
        log.info(
            "%s: id from %s; text from %s.",
            label,
            " + ".join(report.id_fields) or "each record's contents",
            " + ".join(report.text_fields) or "no field",
        )


def _nearest_field(names: tuple[str, ...], record: Record) -> str:
    absent = [name for name in names if name not in record and lookup(record, name) is None]
    return nearest_name(absent[0], list(record)) if absent else ""
