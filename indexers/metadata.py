"""Records' fields as typed DuckDB columns: written once for each segment, and read through one view."""

import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from retr.errors import DamagedIndexError, QueryError
from retr.indexers import records
from retr.indexers.fields import (
    BUILT_IN_COLUMNS,
    Fields,
    FieldType,
    aligned,
    describe,
    fit,
    own_name,
    quoted,
    sql_names,
    stage_field,
)
from retr.indexers.filters import Comparison, Compiled, Params, Step, Where, compile_filter
from retr.indexers.ranks import Ranks
from retr.indexers.sqlguard import check_expression, check_select, explain_error
from retr.indexers.tables import Mask, Rows, to_arrow

USES_BEFORE_RANKING = 16

_SCALARS = {
    "text": (pa.large_string(), "VARCHAR"),
    "integer": (pa.int64(), "BIGINT"),
    "float": (pa.float64(), "DOUBLE"),
    "boolean": (pa.bool_(), "BOOLEAN"),
    "date": (pa.date32(), "DATE"),
    "timestamp": (pa.timestamp("us"), "TIMESTAMP"),
    None: (pa.int8(), "TINYINT"),
}
_ROWS_AT_ONCE = 2048
_REMEMBERED_FILTERS = 8
_LONGEST_RANKED = 100
_SMALL_BYTES = 4 << 20
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",  # The default is a folder in the user's working directory.
}


def write_metadata(path: Path, documents: pa.Table, fields: Fields, misfits: Counter[str]) -> None:
    columns = [f"c{number}" for number in range(len(fields))]
    types = [_types(kind)[0] for kind in fields.values()]
    parts = []
    for part in documents.to_batches(_ROWS_AT_ONCE):
        rows = [aligned(records.load_well_formed(stored), fields) for stored in part["record"].to_pylist()]
        for row, identifier in zip(rows, part["id"].to_pylist(), strict=True):
            if row.get("id") in (None, "") or not isinstance(row["id"], str | int):
                row["id"] = identifier
        for row, stored in zip(rows, part["annotations"].to_pylist(), strict=True):
            for stage, found in records.load_well_formed(stored).items() if stored else ():
                row |= {stage_field(stage, name): value for name, value in (found["fields"] or {}).items()}
        arrays = [
            pa.array([fit(row.get(name), kind, own_name(name), misfits) for row in rows], arrow_type)
            for (name, kind), arrow_type in zip(fields.items(), types, strict=True)
        ]
        parts.append(pa.record_batch([part["id"], part["source"], *arrays], ["id", "source", *columns]))
    with _new_database(path, sum(part.nbytes for part in parts)) as connection:
        connection.from_arrow(pa.Table.from_batches(parts).__arrow_c_stream__()).create("segment.main.fields")


def combine_metadata(path: Path, parts: Sequence[tuple["Part", Mask]], fields: Fields) -> None:
    """The live rows of several segments, in order, with each field in its present type."""
    with _new_database(path, sum(part.path.stat().st_size for part, _ in parts)) as connection:
        for number, (part, live) in enumerate(parts):
            connection.execute(f"ATTACH {_literal(part.path)} AS old (READ_ONLY)")
            columns = ", ".join(f"{value} AS c{n}" for n, value in enumerate(_values(fields, part.field_count)))
            into = "INSERT INTO segment.fields" if number else "CREATE TABLE segment.fields AS"
            # A bit string and not a join, which need not keep the order.
            kept = "" if live.all() else f"WHERE get_bit('{_bits(live)}'::BIT, rowid::INT) = 1"
            connection.execute(f"{into} SELECT id, source, {columns} FROM old.fields {kept}; DETACH old")


def _bits(mask: Mask) -> str:
    return (mask.view(np.uint8) + ord("0")).tobytes().decode()


@contextmanager
def _new_database(path: Path, size: int) -> Iterator[duckdb.DuckDBPyConnection]:
    if "?" in str(path):  # DuckDB takes the rest for a URL's query, and misplaces its log.
        with tempfile.TemporaryDirectory() as elsewhere:
            with _new_database(Path(elsewhere, path.name), size) as connection:
                yield connection
            shutil.copyfile(Path(elsewhere, path.name), path)
        return
    try:
        with duckdb.connect(config=_CONFIG | {"threads": 1}) as connection:
            # Large blocks are five times as fast to write, and would make the smallest file most of a megabyte.
            # No log, since nothing refers to the file until it is whole.
            options = f"BLOCK_SIZE {262_144 if size > _SMALL_BYTES else 16_384}, RECOVERY_MODE no_wal_writes"
            connection.execute(f"ATTACH {_literal(path)} AS segment ({options})")
            yield connection
            connection.execute("CHECKPOINT segment")  # Closing would do this too, but hide a failure.
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise OSError(str(error)) from error


@dataclass(frozen=True)
class Part:
    path: Path
    field_count: int
    first_row: int


class Metadata:
    """A connection that sees one snapshot as the view `documents`, and can reach nothing else."""

    def __init__(self, parts: Sequence[Part], fields: Fields, live: Mask) -> None:
        self._fields = fields
        self._rows = len(live)
        self._recent: dict[str, Mask] = {}
        self._uses: defaultdict[str, Iterator[int]] = defaultdict(count)
        self._ranks: dict[str, Ranks] = {}
        self._connection = connection = duckdb.connect(config=_CONFIG)
        for number, part in enumerate(parts):
            try:
                connection.execute(f"ATTACH {_literal(part.path)} AS s{number} (READ_ONLY)")
            except duckdb.Error as error:
                raise DamagedIndexError(f"Index file {part.path} cannot be read. Run `retr check --repair`.") from error
        selects = [
            f"SELECT {_columns(fields, part.field_count)}, id AS retr_id, source AS retr_source, "
            f"rowid + {part.first_row} AS retr_row FROM s{number}.fields"
            for number, part in enumerate(parts)
        ] or [f"SELECT {_columns(fields, 0)}, '' AS retr_id, '' AS retr_source, 0 AS retr_row WHERE false"]
        connection.execute(f"CREATE VIEW retr_stored AS {' UNION ALL '.join(selects)}")
        alive = ""
        if not live.all():
            deleted = pa.Table.from_arrays([to_arrow(np.flatnonzero(~live))], ["retr_row"])
            connection.from_arrow(deleted.__arrow_c_stream__()).create("retr_deleted")
            alive = "ANTI JOIN retr_deleted USING (retr_row)"
        connection.execute(f"CREATE VIEW retr_live AS FROM retr_stored {alive}")
        connection.execute("CREATE VIEW documents AS SELECT * EXCLUDE (retr_row) FROM retr_live")
        connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")

    def matching(self, where: Where, params: Params | None) -> Mask:
        """The last few structured filters are remembered. SQL is not, since it may name the time."""
        if not isinstance(where, Mapping):
            with self._cursor("filter") as cursor:
                check_expression(cursor, where := _composed(where))
                return self._selected(cursor, where, params)
        if params is not None and len(params):
            raise QueryError("params fill the placeholders of SQL, and this filter is not SQL.")
        if (passes := self._recent.get(key := repr(dict(where)))) is None:
            passes = self._structured(compile_filter(where, self._fields))
            self._recent = dict([*self._recent.items(), (key, passes)][-_REMEMBERED_FILTERS:])
        return passes

    def _structured(self, compiled: Compiled) -> Mask:
        comparisons = compiled.comparisons or []
        ranks = {each.column: self._ranks_of(each) for each in {each.column: each for each in comparisons}.values()}
        masks = [
            own.passing(each.operator, _composed(each.value)) for each in comparisons if (own := ranks[each.column])
        ]
        if masks and len(masks) == len(comparisons):
            return reduce(np.logical_and, masks)
        with self._cursor("filter") as cursor:
            return self._selected(cursor, compiled.sql, compiled.params)

    def _selected(self, cursor: duckdb.DuckDBPyConnection, where: str, params: Params | None) -> Mask:
        query, passes = f"SELECT retr_row FROM retr_live AS documents WHERE (\n{where}\n)", np.zeros(self._rows, bool)
        passes[np.asarray(cursor.execute(query, _composed(params)).fetchnumpy()["retr_row"], np.int64)] = True
        return passes

    def _ranks_of(self, asked: Comparison) -> Ranks | None:
        """Made once a column has been compared often enough to repay it, unless it holds long texts."""
        if next(self._uses[asked.column]) == USES_BEFORE_RANKING:
            value = quoted(asked.column) + "::TIMESTAMP" * (asked.kind == "date")  # As its bounds are.
            with self._cursor("filter") as cursor:
                longest = f"SELECT max(strlen({value})) > {_LONGEST_RANKED} FROM retr_live"
                if asked.kind != "text" or not cursor.execute(longest).fetchall()[0][0]:
                    query = f"SELECT retr_row, {value} FROM retr_live WHERE {value} IS NOT NULL"
                    self._ranks[asked.column] = Ranks(cursor.sql(query).to_arrow_table(), self._rows)
        return self._ranks.get(asked.column)

    def commonest(self, paths: Sequence[list[Step]], rows: Rows, limit: int) -> list[list[tuple[Any, int]]]:
        """For each field, its commonest values among some documents, and how many of them have each."""
        found = []
        with self._cursor("count") as cursor:
            cursor.register("retr_counted", pa.Table.from_arrays([to_arrow(rows)], ["retr_row"]))
            for path in paths:
                values, owner = "retr_stored AS documents SEMI JOIN retr_counted USING (retr_row)", "documents"
                for name, kind in path:
                    member = f"{'unnest' * isinstance(kind, list)}({owner}.{quoted(name)})"
                    values, owner = f"(SELECT retr_row, {member} AS value FROM {values})", "value"
                counting = "SELECT value, count(DISTINCT retr_row) AS size"
                query = f"{counting} FROM {values} WHERE value::VARCHAR != '' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT ?"
                found.append(cursor.execute(query, [limit]).fetchall())
        return found

    def select(self, query: str, params: Params | None) -> list[dict[str, Any]]:
        query, params = _composed(query), _composed(params)
        with self._cursor("query") as cursor:
            check_select(cursor, query)
            names = sql_names(column[0] for column in cursor.execute(query, params).description)
            return [dict(zip(names, map(_with_text_keys, row), strict=True)) for row in cursor.fetchall()]

    @contextmanager
    def _cursor(self, purpose: str) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._connection.cursor() as cursor:
                yield cursor
        except duckdb.IOException as error:
            raise DamagedIndexError(f"The index's metadata is damaged. Run `retr check --repair`. ({error})") from error
        except duckdb.Error as error:
            raise QueryError(f"Cannot run the {purpose}: {explain_error(error, describe(self._fields))}") from None


def _with_text_keys(value: Any) -> Any:
    """A MAP, as from `histogram`, may have keys of any type, and JSON may not."""
    if isinstance(value, dict):
        return {str(key): _with_text_keys(inner) for key, inner in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _composed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _composed(inner) for name, inner in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _composed(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_composed, value))
    return records.composed(value.encode("utf-8", "replace").decode()) if isinstance(value, str) else value


def _columns(fields: Fields, stored: int) -> str:
    """Every field under its name and present type, for a segment that has only the first `stored`."""
    named = zip(sql_names(fields, BUILT_IN_COLUMNS), fields.values(), _values(fields, stored), strict=True)
    return ", ".join(f"{'NULL' if kind is None else value} AS {quoted(name)}" for name, kind, value in named)


def _values(fields: Fields, stored: int) -> list[str]:
    return [f"CAST({f'c{n}' if n < stored else 'NULL'} AS {_types(kind)[1]})" for n, kind in enumerate(fields.values())]


def _types(kind: FieldType) -> tuple[pa.DataType, str]:
    """A field type in Arrow and in SQL."""
    if isinstance(kind, list):
        arrow, sql = _types(kind[0])
        return pa.list_(arrow), f"{sql}[]"
    if isinstance(kind, dict):
        members = dict(zip(sql_names(kind), map(_types, kind.values()), strict=True))
        sql = ", ".join(f"{quoted(name)} {types[1]}" for name, types in members.items())
        return pa.struct({name: types[0] for name, types in members.items()}), f"STRUCT({sql})"
    return _SCALARS[kind]


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
