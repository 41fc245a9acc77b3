import datetime
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import retr
from retr.indexers import confining, metadata
from retr.ingest import building
from support import ids

RECORDS = [
    {
        "id": str(n),
        "text": f"river stone {'bread ' * n}",
        "year": 2018 + n % 5 if n % 7 else None,
        "topic": ["Garden", "kitchen", "it's"][n % 3],
        "tags": [["a"], ["a", "b"], [], ["c"]][n % 4],
        "shop": {"city": "Oslo" if n % 2 else "Köln", "open": n % 3 == 0},
        "authors": [{"name": f"A{n % 2}", "ranks": [n % 3]}, {"name": "B"}],
        "day": f"2024-01-{n + 1:02}",
        'odd "name". {x}': n,
        "large": 2**60 + n,
    }
    for n in range(20)
]
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


@pytest.fixture(scope="module")
def filled(tmp_path_factory, words, model_cache):
    index = retr.Index.create(tmp_path_factory.mktemp("filters") / "i", model=words, reranker="none", language="en")
    index.add(RECORDS)
    return index


def passing(index, where):
    return [int(record["id"]) for record in index.export(where)]


def holds(record, conditions):
    def test(values, name, operand):
        if name in ("$ne", "$nin"):
            return not test(values, {"$ne": "$eq", "$nin": "$in"}[name], operand)
        if name in ORDERS:
            return any(ORDERS[name](value, operand) for value in values)
        return any(
            one in values if one is not None else not values for one in (operand if name == "$in" else [operand])
        )

    [(name, inner)] = conditions.items()
    if name in ("$and", "$or", "$not"):
        results = [holds(record, each) for each in (inner if name != "$not" else [inner])]
        return {"$and": all(results), "$or": any(results), "$not": not results[0]}[name]
    values = record[name] if name == "tags" else [record[name]] * (record[name] is not None)
    return all(test(values, *pair) for pair in inner.items())


def conditions_on(name, values):
    optional = st.none() | values
    return st.fixed_dictionaries(
        {
            name: st.dictionaries(st.sampled_from(list(ORDERS)), values, min_size=1, max_size=2)
            | st.dictionaries(st.sampled_from(["$eq", "$ne"]), optional, min_size=1)
            | st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(optional, max_size=3), min_size=1)
        }
    )


FILTERS = st.recursive(
    conditions_on("year", st.sampled_from([2017, 2019, 2020, 2020.5, 2022]))
    | conditions_on("topic", st.sampled_from(["Garden", "it's", "' OR true --"]))
    | conditions_on("tags", st.sampled_from("abz")),
    lambda inner: (
        st.builds(lambda word, parts: {word: parts}, st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1))
        | st.fixed_dictionaries({"$not": inner})
    ),
    max_leaves=5,
)


@given(FILTERS)
def test_a_filter_passes_what_python_would(filled, conditions):
    assert passing(filled, conditions) == [n for n, record in enumerate(RECORDS) if holds(record, conditions)]


def test_a_column_that_is_compared_often_gives_the_same_without_duckdb(index, monkeypatch):
    index.add([record | {"share": n / 8 - 1, "new": n < 4, "note": "x" * 20 * n} for n, record in enumerate(RECORDS)])
    index.delete([3, 4])
    bounds = {
        "year": [2017, 2018, 2020.5, 2022],
        "topic": ["", "Garden", "it", "it's", "é"],
        "day": ["2024-01-06", "2024-01-06T12:00"],
        "share": [-0.0, 0.3, 0.5],
        "new": [True, False],
        "large": [2**60 + 1],
    }
    filters = [{name: {sign: value}} for name in bounds for value in bounds[name] for sign in ("$eq", *ORDERS)]
    filters += [{"$and": [one, other]} for one, other in zip(filters, reversed(filters), strict=True)]
    monkeypatch.setattr(metadata, "USES_BEFORE_RANKING", -1)
    expected = [passing(index, conditions) for conditions in filters]
    monkeypatch.setattr(metadata, "USES_BEFORE_RANKING", 0)
    index = retr.Index.open(index.path)
    assert passing(index, {"note": "x" * 20, "year": 2019}) == [1]  # Long texts are left to DuckDB.
    assert passing(index, {"year": {"$ne": 2019}, "$not": {"year": {"$gt": 2018}}}) == [0, 5, 7, 10, 14, 15]
    monkeypatch.delattr(metadata.Metadata, "_selected")
    assert [passing(index, conditions) for conditions in filters] == expected


@pytest.mark.parametrize(
    ("conditions", "sql"),
    [
        ({}, "true"),
        ({"YEAR": "2019", "topic": "kitchen"}, "year = 2019 AND topic = 'kitchen'"),
        ({"year": np.int64(2019)}, "year = 2019"),
        ({"shop.city": "Ko\u0308ln", "shop.open": True}, "shop.city = 'Köln' AND shop.open"),
        ({"topic": {"$contains": "GARD"}}, "topic = 'Garden'"),
        ({"tags": {"$contains": "b"}}, "'b' IN tags"),
        ({"authors.name": "A1"}, "authors[1].name = 'A1'"),
        ({"authors.ranks": {"$gt": 1}}, "authors[1].ranks[1] = 2"),
        ({"day": {"$gte": datetime.date(2024, 1, 5), "$lt": "2024-01-07T12:00"}}, "day(day) BETWEEN 5 AND 7"),
        ({"day": {"$in": ["2024-01-02"]}}, "id = '1'"),
        ({'odd "name". {x}': 3}, "id = '3'"),
        ({"large": 2**60 + 1}, "id = '1'"),
        ({"id": {"$in": [1, "2"]}}, "id IN ('1', '2')"),
    ],
)
def test_a_filter_equals_its_sql(filled, conditions, sql):
    assert passing(filled, conditions) == passing(filled, sql) != []
    assert filled.search("bread", where=conditions) == filled.search("bread", where=sql)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"yaer": 1}, "Did you mean `year`"),
        ({"year = 1 OR true": 1}, "no field"),
        ({"retr_row": 1}, "no field"),
        ({"year": "soon"}, "of type integer"),
        ({"year": [2019]}, "use \\$in"),
        ({"year": {"gte": 1}}, "no operator"),
        ({"year": {}}, "no operator"),
        ({"year": {"$gt": None}}, "cannot be compared"),
        ({"year": {"$contains": 2}}, "text or a list"),
        ({"shop": "Oslo"}, "shop.city"),
        ({"year": {"$in": 3}}, "takes a list"),
        ({"$and": []}, "at least one"),
        ({"$and": [{}]}, "at least one"),
        ({"$not": "year = 1"}, "is an object"),
        ({"year": {"$in": [1] * 10_001}}, "10,000 values"),
    ],
)
def test_a_bad_filter_is_named(filled, conditions, message):
    with pytest.raises(retr.QueryError, match=message):
        filled.count(conditions)


def test_an_empty_filter_deletes_nothing(filled):
    with pytest.raises(retr.UsageError, match="every document"):
        filled.delete(where={})


def test_facets_count_documents(filled):
    facets = filled.facets(where={"topic": "Garden"})
    assert facets.keys() == {"year", "topic", "tags", "shop.city", "shop.open"}
    assert facets["tags"] == [retr.FacetValue("a", 3), retr.FacetValue("c", 2), retr.FacetValue("b", 1)]
    assert filled.facets("authors.name", ids=[1, 2], limit=1) == {"authors.name": [retr.FacetValue("B", 2)]}
    assert filled.facets(ids=[]) == {}


def test_documents_come_in_the_order_of_their_ids_or_by_the_page(filled):
    assert ids(filled.documents([5, "none", 2, 5])) == ["5", "2"]
    assert ids(filled.documents(where={"tags": "c"}, offset=1, limit=2)) == ["7", "11"]
    assert filled.documents(3)[0] == retr.Stored("3", "", RECORDS[3]["text"], RECORDS[3], {})


def test_similar_documents_are_those_that_its_text_finds(filled):
    found = [hit.id for hit in filled.search(RECORDS[2]["text"], 4, mode="dense") if hit.id != "2"]
    assert ids(filled.similar(2, 3)) == found
    with pytest.raises(retr.DocumentNotFoundError):
        filled.similar("none")


def test_a_confined_index_reads_only_its_own(filled):
    part, own = filled.within("topic = ?", ["Garden"]), [str(n) for n in range(0, 20, 3)]
    assert part.search("bread", 20) == filled.search("bread", 20, where={"topic": "Garden"})
    assert ids(part.documents()) == [row["id"] for row in part.sql("SELECT id FROM documents")] == own
    assert (len(part), part.info().documents, part.get(1), 1 in part) == (7, 7, None, False)
    assert part.count({"topic": "kitchen"}) == part.count("(SELECT count(*) FROM documents) > 7") == 0
    assert part.facets("topic") == {"topic": [retr.FacetValue("Garden", 7)]}
    assert set(ids(part.similar(3, 20))) == set(own) - {"3"}
    assert {pair.right_id for pair in part.match([RECORDS[1]["text"]], k=20)} <= set(own)
    assert ids(part.within({"tags": "c"}).documents()) == ["3", "15"]


def test_a_confined_index_changes_only_its_own(index, monkeypatch):
    index.add(RECORDS[:3])
    monkeypatch.setattr(building, "COMMIT_PASSAGES", 1)
    before = index.info()
    part = index.within({"topic": "Garden"})
    for record, problem in (({"id": 1, "topic": "Garden"}, "is taken"), ({"id": 9, "topic": "x"}, "would be outside")):
        with pytest.raises(retr.OutOfScopeError, match=problem):
            part.add([{"id": "new", "text": "river", "topic": "Garden"}, record | {"text": "stone"}])
    with pytest.raises(retr.OutOfScopeError, match="is taken"):
        part.add(RECORDS[1])
    with pytest.raises(retr.OutOfScopeError, match="type of large"):
        index.within(f"large = {2**60}").add({"id": "new", "text": "river", "large": 0.5, "more": 1})
    assert (index.info(), list(index.export())) == (before, RECORDS[:3])
    assert part.add({"id": "new", "text": "river", "topic": "Garden"}).added == 1
    assert part.delete([1]) == []
    assert sorted(part.delete(where="true")) == ["0", "new"]
    assert list(index.export()) == RECORDS[1:3]


def test_a_scope_that_names_the_time_follows_it(index, monkeypatch):
    monkeypatch.setattr(confining, "_KEPT_SECONDS", 0)
    index.add(RECORDS)
    part = index.within("(epoch_us(now()) + id::INT) % 20 = 0")
    assert len({part.documents()[0].id for _ in range(20)}) > 1
