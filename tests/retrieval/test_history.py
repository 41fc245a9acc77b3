"""However an index came to hold its documents, it answers as a fresh build and as brute force do."""

import math
from collections import Counter
from random import Random

import numpy as np
import pytest

from retr.indexers import bm25, merging, vectors
from retr.models import cache
from retr.models.encoder import Encoder
from retr.models.source import pin
from retr.text.words import analyser_for
from support import MODES, VOCABULARY, ids, sentence

FILTERS = {None: lambda record: True, "year >= 2022": lambda record: record["year"] >= 2022}


def terms_of(analyser, text):
    postings, _ = analyser.postings([text])
    return Counter(dict(zip(postings.terms.tolist(), postings.counts.tolist(), strict=True)))


def shuffle_through(index, random, steps, sentences):
    held = {}
    for _ in range(steps):
        action = random.choice(["add", "add", "metadata", "delete", "filter"])
        some = random.sample(sorted(held), min(len(held), random.randint(1, 8)))
        if action == "add":
            changed = {
                str(number): {
                    "id": str(number),
                    "text": " ".join(sentence(random) for _ in range(random.choice(sentences))),
                    "year": random.randint(2018, 2025),
                }
                for number in random.sample(range(300), random.choice([1, 5, 60]))
            }
        elif action == "metadata":
            changed = {name: held[name] | {"year": random.randint(2018, 2025)} for name in some}
        elif held:
            year = random.randint(2018, 2040)
            gone = some if action == "delete" else [name for name in held if held[name]["year"] == year]
            deleted = index.delete(some) if action == "delete" else index.delete(where="year = ?", params=[year])
            assert sorted(deleted) == sorted(gone)
            held = {name: record for name, record in held.items() if name not in gone}
        if action in ("add", "metadata"):
            index.add(changed.values())
            held |= changed
    return held


@pytest.mark.parametrize("seed", range(4))
def test_results_equal_a_fresh_builds(new_index, monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(merging, "SMALL_BYTES", 0)  # Leaves several segments, with deletions.
    random, index, fresh = Random(seed), new_index(chunk_tokens=24), new_index("fresh", chunk_tokens=24)
    held = shuffle_through(index, random, 30, sentences=[0, 1, 1, 2, 9])
    fresh.add(held[name] for name in sorted(held))
    assert sorted(index.export(), key=lambda record: record["id"]) == [held[name] for name in sorted(held)]
    for query in [sentence(random, length) for length in (1, 2, 5)]:
        for mode in MODES:
            for where in FILTERS:
                for options in ({"k": 10}, {"k": 150, "per_document": 2}, {"contains": "river"}):
                    assert index.search(query, mode=mode, where=where, **options) == fresh.search(
                        query, mode=mode, where=where, **options
                    )


def brute_force(held, query, encoder):
    analyser = analyser_for("en")
    terms = {name: terms_of(analyser, record["text"]) for name, record in held.items()}
    mean_length = np.mean([counts.total() for counts in terms.values()])
    keyword = dict.fromkeys(held, 0.0)
    for term, repeats in analyser.query_terms(query).items():
        having = [name for name in held if term in terms[name]]
        for name in having:
            length = 1 - bm25.B + bm25.B * terms[name].total() / mean_length
            rarity = math.log(1 + (len(held) - len(having) + 0.5) / (len(having) + 0.5))
            keyword[name] += repeats * rarity * terms[name][term] / (terms[name][term] + bm25.K1 * length)
    vector = encoder.encode_query(query)
    cosines = {name: float(encoder.encode_query(record["text"]) @ vector) for name, record in held.items()}
    return {"keyword": {name: score for name, score in keyword.items() if score}, "dense": cosines}


@pytest.mark.parametrize("seed", range(2))
def test_results_equal_brute_force(index, words, monkeypatch, seed):
    monkeypatch.setattr(merging, "SMALL_BYTES", 0)
    random, encoder = Random(seed), Encoder(cache.load(pin(words), "encoder"), "", "")
    held = shuffle_through(index, random, 30, sentences=[1, 2, 3])
    for query in [sentence(random, length) for length in (1, 3, 6)]:
        for mode, scores in brute_force(held, query, encoder).items():
            for where, passes in FILTERS.items():
                best = sorted((score for name, score in scores.items() if passes(held[name])), reverse=True)[:10]
                hits = index.search(query, mode=mode, where=where)
                assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-3)
                assert [scores[hit.id] for hit in hits] == pytest.approx(best, abs=1e-3)


def test_bm25_scores_equal_bm25s(index):
    import bm25s

    random = Random(0)
    texts = [sentence(random).lower().rstrip(".") for _ in range(200)]
    index.add({"id": number, "text": text} for number, text in enumerate(texts))
    peer = bm25s.BM25(k1=bm25.K1, b=bm25.B, method="lucene")
    peer.index([text.split() for text in texts], show_progress=False)
    expected = peer.get_scores(["river", "stone", "dragon"])
    hits = index.search("river stone dragon", 200, mode="keyword")
    assert len(hits) == np.count_nonzero(expected)
    assert [hit.score for hit in hits] == pytest.approx([expected[int(hit.id)] for hit in hits], rel=1e-5)


def test_an_approximate_segment_keeps_recall_under_filters_and_deletions(new_index, monkeypatch):
    random = Random(0)
    records = [{"id": number, "text": sentence(random), "n": number} for number in range(6000)]
    exact, approximate = new_index("exact"), new_index("approximate")
    exact.add(records)
    monkeypatch.setattr(vectors, "APPROXIMATE_FROM", 1000)
    approximate.add(records)
    assert list(approximate.path.glob("*/*/candidates.faiss"))
    for index in (exact, approximate):
        index.delete(where="n % 10 = 0")
    queries = [sentence(random, 3) for _ in range(40)]
    for where in (None, "n % 2 = 1", "n < 900", "n = 4321", "text NOT ILIKE '%river%'"):
        found, expected = (index.search_many(queries, mode="dense", where=where) for index in (approximate, exact))
        shared = sum(len(set(ids(hits)) & set(ids(truth))) for hits, truth in zip(found, expected, strict=True))
        assert shared >= 0.99 * sum(map(len, expected)) > 0


def test_pruning_keywords_changes_no_result(index, monkeypatch):
    random, weights = Random(0), [1 / rank**1.5 for rank in range(1, len(VOCABULARY) + 1)]
    monkeypatch.setattr(merging, "SMALL_BYTES", 0)
    for numbers in (range(2000), range(2000, 2300)):
        texts = (" ".join(random.choices(VOCABULARY, weights, k=random.randint(1, 20))) for _ in numbers)
        index.add({"id": n, "text": text, "n": n} for n, text in zip(numbers, texts, strict=True))
    index.delete(where="n % 10 = 0")
    queries = [sentence(random, length) for length in (1, 2, 3, 5, 8, 40) for _ in range(6)]
    for options in ({"k": 1}, {"k": 10}, {"k": 10, "where": "n % 7 = 0"}, {"k": 300}):
        monkeypatch.setattr(bm25, "SHORT_LIST", 0)
        pruned = index.search_many(queries, mode="keyword", **options)
        everything = index.search_many(queries, mode="keyword", **options | {"k": 3000})
        assert pruned == [hits[: options["k"]] for hits in everything]
