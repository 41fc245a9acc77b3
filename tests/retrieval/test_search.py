import math
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

import retr
from support import EXAMPLES, MINILM, MODES, RERANKER, ids, json_lines, sentence

RECORDS = json_lines((EXAMPLES / "corpus.jsonl").read_text())


def test_a_hit_has_its_passage_scores_and_metadata(examples):
    hit = examples.search("my bike makes a noise when I stop")[0]
    record = examples.get(hit.id)
    assert (hit.id, hit.title) == ("squealing-brakes", record["title"])
    assert hit.text == record["text"][hit.start : hit.end] == record["text"]
    assert hit.metadata == {name: record[name] for name in ("title", "topic", "tags", "published", "minutes")}
    assert 0 < hit.cosine < 1
    assert 0 < hit.relevance < 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reranker", ["none", RERANKER])
def test_scores_are_finite_and_never_rise(new_index, mode, reranker):
    index, random = new_index(reranker=reranker), Random(0)
    for records in (
        [{"id": "only", "text": "river"}],
        [{"id": f"copy {number}", "text": "river"} for number in range(30)],
        [{"id": number, "text": f"River {sentence(random)}"} for number in range(120)],
    ):
        index.add(records)
        scores = [hit.score for hit in index.search("river", 1000, mode=mode)]
        assert len(scores) == len(index)  # k above the corpus's size returns everything.
        assert all(map(math.isfinite, scores))
        assert scores == sorted(scores, reverse=True)


def test_a_smaller_k_gives_the_head_of_the_same_list(examples):
    assert examples.search("winter damp", 3) == examples.search("winter damp", 50)[:3]


@pytest.mark.parametrize("mode", MODES)
def test_one_long_document_does_not_crowd_out_the_others(new_index, mode):
    index, random = new_index(chunk_tokens=16), Random(0)
    index.add({"id": "long", "text": "River river river river. " * 3000})
    index.add({"id": number, "text": f"River {sentence(random, 8)}"} for number in range(30))
    hits = index.search("river", 10, mode=mode)
    assert hits[0].id == "long"
    assert len(set(ids(hits))) == 10
    assert ids(index.search("river", 10, mode=mode, per_document=3)).count("long") == 3


def test_a_filter_that_passes_one_document_of_10000_returns_it_in_every_mode(new_index):
    index, random = new_index(reranker=RERANKER), Random(0)
    index.add(
        {"id": n, "text": "River." if n != 7777 else f"{sentence(random, 30)} river", "n": n} for n in range(10_000)
    )
    for mode in MODES:
        for rerank in (True, False):
            assert ids(index.search("river", mode=mode, rerank=rerank, where="n = ?", params=[7777])) == ["7777"]
    assert index.search("river", where="n < 0") == []


def test_a_fact_in_the_last_sentence_of_10000_words_is_found(examples_copy):
    random, fact = Random(0), "The spare key to the boathouse is kept under the green watering can."
    filler = []
    while len(" ".join(filler).split()) < 10_000:
        filler.append(random.choice(RECORDS)["text"])
    text = " ".join([*filler, fact])
    examples_copy.add({"id": "long", "text": text})
    for options in ({}, {"rerank": False}, {"mode": "keyword"}):
        hit = examples_copy.search("where is the spare key to the boathouse", **options)[0]
        assert (hit.id, hit.end) == ("long", len(text))
        assert hit.text.endswith(fact)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("绿茶", "tea"),
        ("도서관", "library"),
        ("책", "library"),
        ("도서관이", "library"),
        ("梅雨", "rain"),
        ("PS-LX350H", "turntable"),
        ("pslx350h", "turntable"),
        ("ＰＳ－ＬＸ３５０Ｈ", "turntable"),
        ("32 gb", "card"),
        ("1250", "card"),
        ("cafes", "cafe"),
        ("cre\u0300me", "cafe"),
        ("C++", "code"),
        ("to be or not to be", "play"),
        ("हिन्दी", "hindi"),
        ("naïve", "garbled"),
    ],
)
def test_keyword_search_finds(index, query, expected):
    texts = {
        "tea": "冲泡绿茶的水温不宜过高。",
        "green": "绿色的山上没有茶树。",
        "library": "도서관에서 책을 빌렸다.",
        "rain": "関東では七月に梅雨が明けます。",
        "turntable": "Turntable PS-LX350H, belt drive",
        "other": "Turntable PS-LX250H, belt drive",
        "card": "A 32GB card holds 1,250 photos",
        "cafe": "Café crème",
        "code": "Templates in C++",
        "letter": "Vitamin C",
        "play": "To be, or not to be",
        "hindi": "यह हिन्दी है",
        "garbled": "A naÃ¯ve &amp; hopeful plan",
    }
    index.add({"id": name, "text": text} for name, text in texts.items())
    hit = index.search(query, mode="keyword")[0]
    assert (hit.id, hit.text) == (expected, texts[expected])


def test_contains_is_an_exact_phrase_wherever_it_lies(new_index):
    index = new_index(chunk_tokens=16)
    filler = "Garden window winter engine market doctor letter forest. "
    index.add(
        [
            {"id": "late", "text": filler * 5 + "Then the Red\n  DRAGON (50%) flew."},
            {"id": "across", "text": "Stone bread garden window winter engine is red. Dragon eggs " + filler},
            {"id": "title", "title": "A red dragon", "text": filler},
            {"id": "apart", "text": "A dragon, red and old. It was red"},
            {"id": "next", "text": "dragon food"},
        ]
    )
    hits = index.search("garden", contains="red dragon")
    assert sorted(ids(hits)) == ["late", "title"]
    assert "DRAGON" in next(hit.text for hit in hits if hit.id == "late")
    assert ids(index.search("garden", contains="red. Dragon eggs")) == ["across"]
    assert ids(index.search("garden", contains="(50%)")) == ["late"]
    assert index.search("garden", contains="r.d") == []


def test_context_adds_neighbours_of_the_same_document_only(new_index):
    index = new_index(chunk_tokens=16)
    parts = [f"{word} " * 9 + "end." for word in ("river", "stone", "bread", "horse")]
    index.add([{"id": "a", "text": "garden"}, {"id": "b", "text": " ".join(parts)}, {"id": "c", "text": "window"}])
    assert index.search("stone", 1)[0].text == parts[1]
    assert index.search("stone", 1, context=1)[0].text == " ".join(parts[:3])
    assert index.search("stone", 1, context=9)[0].text == " ".join(parts)


def test_min_relevance_can_answer_nothing(examples):
    assert examples.search("who won the 1998 football world cup", min_relevance=0.1) == []
    assert ids(examples.search("when should I prune apple trees", min_relevance=0.1)) == ["pruning-apples"]


def test_min_relevance_scores_hits_beyond_the_rerankers_depth(new_index):
    index = new_index(reranker=RERANKER)
    index.add({"id": number, "text": f"River number {number}"} for number in range(40))
    assert len(index.search("river", 40, min_relevance=0)) == 40


def test_explain_gives_each_stage(examples):
    hits = examples.search("rust on a pan", explain=True)
    assert hits[0].explanation.dense == hits[0].cosine
    assert hits[0].explanation.keyword > 0
    assert 1 / (1 + math.exp(-hits[0].explanation.rerank)) == pytest.approx(hits[0].relevance)
    assert {"filter", "encode", "dense", "keyword", "rerank"} <= set(hits.timings)


def test_many_queries_and_many_threads_give_the_same_hits(examples):
    queries = [record["title"] for record in RECORDS[:8]]
    expected = [examples.search(query, where="minutes > 2") for query in queries]
    assert examples.search_many(queries, where="minutes > 2") == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda query: examples.search(query, where="minutes > 2"), queries)) == expected


def test_highlights_cover_inflections_and_pairs(examples):
    text = "Pruned trees, the 绿茶 and CG-12X"
    spans = examples.highlight("pruning the tree 绿茶 cg12x", text)
    assert [text[start:end] for start, end in spans] == ["Pruned", "trees", "绿茶", "CG-12X"]


def test_an_empty_index_finds_nothing(tmp_path):
    index = retr.Index.create(tmp_path / "index")
    assert index.search("anything") == index.search("anything", where="id = '1'", contains="x") == []
    assert (len(index), index.info().model, list(index.export())) == (0, None, [])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"query": " \n"}, retr.QueryError, "empty"),
        ({"query": None}, retr.QueryError, "a query, a vector or both"),
        ({"query": "x" * 100_001}, retr.QueryError, "limit is 100,000"),
        ({"query": "x", "contains": ""}, retr.QueryError, "phrase is empty"),
        ({"query": "x", "k": 0}, retr.UsageError, "k is 0"),
        ({"query": "x", "k": 10**7}, retr.UsageError, "1,000,000"),
        ({"query": "x", "mode": "fast"}, retr.UsageError, "hybrid, dense, keyword"),
        ({"query": "x", "min_relevance": 0.5, "rerank": False}, retr.UsageError, "needs re-ranking"),
    ],
)
def test_a_bad_search_is_explained(examples, arguments, error, message):
    with pytest.raises(error, match=message):
        examples.search(**arguments)


def test_a_missing_index_is_explained_and_not_created(tmp_path):
    for attempt in (
        lambda: retr.Index.open(tmp_path / "x"),
        lambda: retr.Index(tmp_path / "x", model=MINILM).delete("1"),
    ):
        with pytest.raises(retr.IndexNotFoundError, match="retr index"):
            attempt()
    assert not (tmp_path / "x").exists()


def test_a_phrase_is_found_alike_by_two_threads(index, monkeypatch):
    index.add(
        {"id": n, "title": "The Old Mill" * (n == 4), "text": f"river {'old  mill' * (n % 3 == 0)}"} for n in range(11)
    )
    monkeypatch.setattr("retr.indexers.scoring.SHARED_FROM", 1)
    assert sorted(ids(index.search("river", 20, contains="old mill"))) == ["0", "3", "4", "6", "9"]
