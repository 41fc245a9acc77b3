"""Filters given as plain data. Only the index's own field names reach the SQL; every value is a parameter."""

import difflib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from retr.errors import QueryError
from retr.indexers.fields import BUILT_IN_COLUMNS, Fields, FieldType, describe, fit, quoted, sql_names
from retr.indexers.records import composed

Filter = Mapping[str, Any]
Where = str | Filter
Params = Sequence[Any] | Mapping[str, Any]
Step = tuple[str, FieldType]  # A column or a member, as SQL spells it, and its type.

MAX_CONDITIONS = 500
MAX_VALUES = 10_000
MAX_DEPTH = 16

_ORDER = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_OPPOSITES = {"$ne": "$eq", "$nin": "$in"}
_OPERATORS = ("$eq", "$ne", *_ORDER, "$in", "$nin", "$contains")
_WIDER = {"integer": "float", "date": "timestamp"}


class Comparison(NamedTuple):
    column: str
    kind: str
    operator: str
    value: Any


class Compiled(NamedTuple):
    sql: str
    params: dict[str, Any]
    comparisons: list[Comparison] | None
    """Where the filter is nothing but comparisons of plain columns that must all hold."""


def compile_filter(conditions: Filter, fields: Fields) -> Compiled:
    compiler = _Compiler(fields)
    sql = compiler.all_of(conditions, MAX_DEPTH)
    return Compiled(sql, compiler.params, compiler.comparisons if compiler.only_compares else None)


def path_to(name: str, fields: Fields) -> list[Step]:
    """The steps to a field, given its dotted name in any letter case."""
    own = dict(zip(sql_names(fields, BUILT_IN_COLUMNS), fields.values(), strict=True))
    if path := _path(composed(name).lower(), own | {"retr_id": "text", "retr_source": "text"}):
        return path
    nearest = difflib.get_close_matches(name[:100], list(describe(fields)), n=1)
    hint = f" Did you mean `{nearest[0]}`?" if nearest else ""
    raise QueryError(f"There is no field `{name[:100]}`.{hint}")


def _path(name: str, members: Fields) -> list[Step]:
    # The longest first, since a name may have a dot of its own.
    for member in sorted(members, key=len, reverse=True):
        kind, head = members[member], member.lower()
        item = kind[0] if isinstance(kind, list) else kind
        if name == head:
            return [(member, kind)]
        if isinstance(item, dict) and name.startswith(f"{head}."):
            inner = dict(zip(sql_names(item), item.values(), strict=True))
            if rest := _path(name[len(head) + 1 :], inner):
                return [(member, kind), *rest]
    return []


def _anywhere(path: list[Step], test: Callable[[str], str], owner: str = "documents") -> str:
    """Whether the value at the end of a path passes a test. Of a list, any item will do."""
    if not path:
        return test(owner)
    (name, kind), rest = path[0], path[1:]
    value, item = f"{owner}.{quoted(name)}", f"item{len(rest)}"
    if isinstance(kind, list):
        return f"list_contains(list_transform({value}, lambda {item}: {_anywhere(rest, test, item)}), true)"
    return _anywhere(rest, test, value)


def _negated(condition: str) -> str:
    """Unlike SQL's NOT, it holds where the field is missing."""
    return f"(({condition}) IS NOT TRUE)"


def _joined(word: str, conditions: list[str]) -> str:
    return f"({f' {word} '.join(conditions) or word == 'AND'})"


class _Compiler:
    def __init__(self, fields: Fields) -> None:
        self.params: dict[str, Any] = {}
        self.comparisons: list[Comparison] = []
        self.only_compares = True
        self._fields = fields
        self._conditions = self._values = 0

    def all_of(self, conditions: Any, depth: int) -> str:
        if not isinstance(conditions, Mapping) or not all(isinstance(name, str) for name in conditions):
            raise QueryError('A filter is an object such as {"year": {"$gte": 2020}}.')
        if not depth:
            raise QueryError(f"The filter is nested more than {MAX_DEPTH} levels deep.")
        if not conditions and depth < MAX_DEPTH:  # It would pass everything, which a delete must not do by accident.
            raise QueryError("A filter inside $and, $or or $not needs at least one condition.")
        return _joined("AND", [self._entry(name, value, depth - 1) for name, value in conditions.items()])

    def _entry(self, name: str, value: Any, depth: int) -> str:
        self.only_compares &= name not in ("$not", "$or")
        if name == "$not":
            return _negated(self.all_of(value, depth))
        if name in ("$and", "$or"):
            if not value:
                raise QueryError(f"{name} takes a list of at least one filter.")
            return _joined(name[1:].upper(), [self.all_of(each, depth) for each in _listed(name, value)])
        path, tests = path_to(name, self._fields), value if isinstance(value, Mapping) else {"$eq": value}
        if not tests:
            raise QueryError(f"The filter on `{name}` has no operator. There are: {', '.join(_OPERATORS)}.")
        return _joined("AND", [self._test(name, path, operator, operand) for operator, operand in tests.items()])

    def _test(self, name: str, path: list[Step], operator: Any, operand: Any) -> str:
        if operator not in _OPERATORS:
            raise QueryError(
                f"`{str(operator)[:40]}` in the filter on `{name}` is no operator. There are: {', '.join(_OPERATORS)}."
                " Name a nested field with dots."
            )
        column, declared = path[-1]
        is_plain = len(path) == 1 and isinstance(declared, str)
        self.only_compares &= is_plain and operator in ("$eq", *_ORDER) and operand is not None
        if operator in _OPPOSITES:
            return _negated(self._test(name, path, _OPPOSITES[operator], operand))
        given = _listed(operator, operand) if operator == "$in" else [operand]
        self._count(len(given))
        kind = declared[0] if isinstance(declared, list) else declared
        options = []
        if operator in ("$eq", "$in") and any(value is None for value in given):
            options.append(_negated(_anywhere(path, "{} IS NOT NULL".format)))
            given = [value for value in given if value is not None]
        if given and kind is not None:
            values = [_converted(value, kind, name) for value in given]
            is_search = operator == "$contains" and not isinstance(declared, list)
            if is_search and kind != "text":
                raise QueryError(f"$contains needs a text or a list, and `{name}` is of type {kind}.")
            if is_search:
                template = f"contains(lower({{}}), lower({self._param(values[0])}))"
            elif operator == "$in":
                template = f"{{}} IN {self._param(values)}"
            else:
                self.comparisons.append(Comparison(column, str(kind), sign := _ORDER.get(operator, "="), values[0]))
                template = f"{{}} {sign} {self._param(values[0])}"
            options.append(_anywhere(path, template.format))
        return _joined("OR", options)

    def _param(self, value: Any) -> str:
        self.params[name := f"p{len(self.params)}"] = value
        return f"${name}"

    def _count(self, values: int) -> None:
        self._conditions, self._values = self._conditions + 1, self._values + values
        if self._conditions > MAX_CONDITIONS or self._values > MAX_VALUES:
            raise QueryError(f"A filter may have {MAX_CONDITIONS} conditions and {MAX_VALUES:,} values. Use $in.")


def _listed(operator: str, operand: Any) -> list[Any]:
    if not isinstance(operand, list | tuple | set | frozenset):
        raise QueryError(f"{operator} takes a list.")
    return list(operand)


def _converted(value: Any, kind: FieldType, name: str) -> Any:
    """As a record's value would be. DuckDB would convert the column instead, and quote it in its error."""
    if isinstance(kind, dict):
        raise QueryError(f"`{name}` is an object. Name one of its fields, as in `{name}.{next(iter(kind))}`.")
    value = value.isoformat() if hasattr(value, "isoformat") else value.tolist() if hasattr(value, "tolist") else value
    # A bound may lie between two of the field's values. Whole numbers stay whole, since a float rounds large ones.
    for tried in [*[kind] * (kind != "date"), *filter(None, [_WIDER.get(str(kind))])]:
        if (converted := fit(value, tried, name, Counter())) is not None:
            return converted
    hint = " For any of several values, use $in." if isinstance(value, list | tuple) else ""
    raise QueryError(f"`{name}` is of type {kind}, and cannot be compared with {ascii(value)[:60]}.{hint}")
