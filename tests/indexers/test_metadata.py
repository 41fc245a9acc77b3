from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

import retr
from support import ids

RECORDS = [
    {"id": "a", "year": 2020, "tags": ["x", "y"], "by": {"name": "Ann", "age": 30}, "on": "2024-03-01"},
    {"id": "b", "year": 2024, "tags": "y", "by": {"name": "Bo"}, "on": "2025-01-31", "parts": [{"n": 1}, {"n": 2}]},
    {"id": "c", "year": "unknown", "tags": [], "by": None, "at": "2025-01-01T01:00:00+02:00", "never": None},
    {"id": "d", "year": "2021", "Year": "MMXXI", 'odd "name"; --': True},
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5) | st.dates().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "A", "", "b.c", '"']), inner),
    max_leaves=6,
)


@pytest.fixture
def filled(index):
    assert index.add(record | {"text": "river"} for record in RECORDS).misfits == {"year": 1}
    return index


@pytest.mark.parametrize(
    ("where", "params", "expected"),
    [
        ("year >= ?", [2021], "bd"),
        ("year = $y", {"y": 2020}, "a"),
        ("year IS NULL", None, "c"),
        ("'y' IN tags", None, "ab"),
        ("list_contains(tags, 'x') -- a comment", None, "a"),
        ('"by".name = \'Bo\' OR "by".age < 40', None, "ab"),
        ('"on" > ?', [date(2024, 12, 31)], "b"),
        ('year("on") = 2024', None, "a"),
        ("\"at\" < '2025-01-01'", None, "c"),
        ("parts[2].n = 2", None, "b"),
        ("never IS NULL AND (never > 1 OR never = 'x' OR id = 'a')", None, "a"),
        ("Year_2 = 'MMXXI'", None, "d"),
        ('"odd ""name""; --"', None, "d"),
        ("year = (SELECT max(year) FROM documents)", None, "b"),
    ],
)
def test_filters(filled, where, params, expected):
    assert "".join(sorted(ids(filled.search("river", where=where, params=params)))) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer > 1", "Did you mean `year`"),
        ("\"by\".nmae = 'x'", "Did you mean `by.name`"),
        ("name = 'x'", "Did you mean `by.name`"),
        ('id = "zzz"', "single quotes"),
        ("year >", "syntax error"),
        ("year > ?", "parameter"),
        (" ", "empty"),
        (2020, "or a dictionary"),
        ("text < 10", "TRY_CAST"),
        ("true) OR (true", "syntax error"),
        ("true; SELECT 1", "syntax error"),
        ("true UNION SELECT 1", "syntax error"),
        ("current_setting('threads') > 0", "may not use"),
        ("EXISTS (FROM read_text('notes.txt'))", "may not use"),
        ("EXISTS (FROM duckdb_settings())", "may not use"),
        ("EXISTS (FROM pg_settings)", "may not use"),
        ("EXISTS (FROM query('SELECT 1'))", "may not use"),
    ],
)
def test_a_bad_filter_is_explained(filled, where, message):
    with pytest.raises(retr.QueryError, match=message):
        filled.search("river", where=where)


def test_a_list_in_a_text_field_is_counted_and_a_map_has_text_keys(filled):
    assert filled.add({"id": "e", "text": "river", "Year": ["x"], "year": 1}).misfits == {"Year": 1}
    assert filled.sql('SELECT histogram("on") AS h FROM documents') == [{"h": {"2024-03-01": 1, "2025-01-31": 1}}]


def test_sql_reads_only_live_documents(filled):
    filled.add({"id": str(number), "text": "stone"} for number in range(20))
    filled.delete("a")
    assert filled.sql("SELECT count(*) AS n, min(year) AS first FROM documents") == [{"n": 23, "first": 2021}]
    with pytest.raises(retr.QueryError, match="may not use"):
        filled.sql("FROM s0.fields")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM documents",
        "DROP VIEW documents",
        "COPY documents TO '{path}'",
        "FROM '{path}'",
        "FROM read_csv('{path}')",
        "SET enable_external_access = true",
        "ATTACH '{path}.db'",
        "SELECT 1; SELECT 2",
    ],
)
def test_sql_is_read_only_and_sees_no_files(filled, tmp_path, statement):
    path = tmp_path / "private.csv"
    path.write_text("a\n1\n")
    with pytest.raises(retr.QueryError):
        filled.sql(statement.format(path=path))
    assert path.read_text() == "a\n1\n"
    assert len(filled.sql("FROM documents")) == 4


def test_types_widen_and_fields_appear_between_runs(index, monkeypatch):
    monkeypatch.setattr("retr.indexers.writer.choose_merge", lambda *_: [])
    index.add({"id": 1, "text": "river", "price": 5, "who": {"a": 1}, "on": "2024-01-01", "later": None})
    index.add(
        {"id": 2, "text": "river", "price": 5.5, "who": {"b": "x"}, "on": "2024-01-01 12:00", "later": {"c": [1]}}
    )
    assert index.add({"id": 3, "text": "river", "price": "69.71 gbp", "who": "me"}).misfits == {"price": 1, "who": 1}
    assert index.info().segments == 3
    assert index.sql('SELECT price, who.a, who.b, hour("on") AS h, later.c FROM documents ORDER BY id') == [
        {"price": 5, "a": 1, "b": None, "h": 0, "c": None},
        {"price": 5.5, "a": None, "b": "x", "h": 12, "c": [1]},
        {"price": None, "a": None, "b": None, "h": None, "c": None},
    ]
    assert index.get(3)["price"] == "69.71 gbp"


def test_any_records_come_back_as_given_and_stay_filterable(new_index, monkeypatch):
    monkeypatch.setattr("retr.indexers.writer.choose_merge", lambda *_: [])
    names = iter(range(10**6))

    @given(st.lists(st.lists(st.dictionaries(st.sampled_from("xXy"), VALUES), min_size=1, max_size=3), max_size=2))
    def check(runs):
        index, expected = new_index(f"index-{next(names)}"), []
        for run in runs:
            records = [fields | {"id": len(expected) + n, "text": "river"} for n, fields in enumerate(run)]
            index.add(records)
            expected += records
        assert list(index.export()) == expected
        assert len(index.sql("FROM documents")) == len(expected)

    check()
