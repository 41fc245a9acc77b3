"""Confines users' SQL to reading the documents, by inspecting DuckDB's own parse of it.

The connection already has external access off and its configuration locked. That alone still lets a query
read settings, and read or overwrite the attached files.
"""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb

from retr.errors import QueryError

_TABLE_FUNCTIONS = {"unnest", "range", "generate_series", "json_each", "json_tree"}
_SYSTEM_NAME = re.compile(
    r"(duckdb|pg|sqlite|pragma|retr)_.*|current_setting|getenv|getvariable|write_log|sleep_ms|json_serialize_plan",
    re.I,
)
_UNKNOWN_NAME = re.compile(
    r'Referenced (?:column|table) "(.+?)"(?: was)? not found|Could not find key "(.+?)"|have a column named "(.+?)"'
)
_TEXT_CLASH = re.compile(r"Cannot (compare|mix) values.*VARCHAR|Could not convert string")
_TEXT_HINT = (
    "`retr info` shows each field's type. Compare a text field with a value in single quotes, or convert it: "
    "TRY_CAST(price AS DOUBLE) < 10."
)


def check_select(cursor: duckdb.DuckDBPyConnection, query: str) -> None:
    statements = cursor.extract_statements(query)
    literal = "'" + query.replace("'", "''") + "'"
    parsed = json.loads(cursor.execute(f"SELECT json_serialize_sql({literal})").fetchall()[0][0])
    if len(statements) != 1 or parsed["error"]:
        raise QueryError("SQL here is read-only: give one SELECT over the table `documents`.")
    for node in _nodes(parsed):
        if name := _forbidden_name(node):
            raise QueryError(f"SQL here can read only the table `documents`, and may not use `{name}`.")


def check_expression(cursor: duckdb.DuckDBPyConnection, where: str) -> None:
    if not isinstance(where, str):
        raise QueryError(f'A filter is SQL such as "year >= 2020", or a dictionary, and not {type(where).__name__}.')
    if not where.strip():
        raise QueryError('The filter is empty. Give an expression such as "year >= 2020".')
    # Text that parses both bare and in brackets is balanced, and has no clause of its own.
    cursor.extract_statements(f"SELECT 1 WHERE {where}")
    check_select(cursor, f"SELECT 1 WHERE (\n{where}\n)")


def explain_error(error: duckdb.Error, fields: dict[str, str]) -> str:
    message = str(error)
    if not (unknown := _UNKNOWN_NAME.search(message)):
        reason = " ".join(re.split(r"\n+(?:LINE \d|\s*Candidate functions)", message)[0].split())
        return f"{reason.rstrip('.')}. {_TEXT_HINT}" if _TEXT_CLASH.search(reason) else reason
    name = next(group for group in unknown.groups() if group)
    by_part = {part.lower(): field for field in reversed(fields) for part in (field, *field.split("."))}
    if nearest := difflib.get_close_matches(name.lower(), by_part, n=1):
        return f"there is no field `{name}`. Did you mean `{by_part[nearest[0]]}`?"
    listed = ", ".join(list(fields)[:20]) + (", ..." if len(fields) > 20 else "")
    return f"there is no field `{name}`. The fields are: {listed}. Text goes in single quotes: '{name}'."


def _forbidden_name(node: dict[str, Any]) -> str | None:
    if node.get("type") == "TABLE_FUNCTION":
        name = node["function"].get("function_name", "")
        return None if name.lower() in _TABLE_FUNCTIONS else str(name)
    if node.get("type") == "BASE_TABLE" and (node.get("schema_name") or node.get("catalog_name")):
        return f"{node.get('schema_name')}.{node['table_name']}"
    name = node.get("function_name") or node.get("table_name") or ""
    return name if _SYSTEM_NAME.fullmatch(name) else None


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
