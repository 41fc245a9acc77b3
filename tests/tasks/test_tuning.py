from random import Random

import pytest

import retr
from retr.tasks.search import evaluate, tune
from support import ids, sentence


@pytest.fixture
def misleading(index):
    """The right document has the query's rare word, and others have all of its common ones."""
    random = Random(0)
    queries = {f"q{n}": f"the of and to in the of and to in {700 + n}" for n in range(20)}
    index.add({"id": f"d{n}", "text": f"{sentence(random, 20)} {700 + n}"} for n in range(20))
    index.add({"id": f"x{n}", "text": f"the of and to in {sentence(random, 1)}"} for n in range(15))
    return index, queries, {f"q{n}": {f"d{n}": 1} for n in range(20)}


def test_a_setting_is_stored_only_if_it_wins_on_held_out_queries(misleading):
    index, queries, judgments = misleading
    assert not tune(index, queries, judgments).stored and index.info().tuning is None

    judgments = {name: dict.fromkeys(ids(index.search(text, mode="dense")), 1) for name, text in queries.items()}
    default = evaluate(index, queries, judgments).metrics["ndcg@10"]
    assert not tune(index, queries, judgments, store=False).stored and index.info().tuning is None
    result = tune(index, queries, judgments)
    stages = {stage.name: stage for stage in result.stages}
    assert result.stored and result.best.dense_weight > 0.6 and stages["default"].ndcg == pytest.approx(default)
    assert 0 < stages["tuned"].interval[0] <= stages["tuned"].gain <= stages["tuned"].interval[1]
    assert evaluate(retr.Index.open(index.path), queries, judgments).metrics["ndcg@10"] == stages["tuned"].ndcg == 1

    index.reindex()
    assert index.info().tuning == vars(result.best)
    index.reindex(chunk_tokens=32)
    assert index.info().tuning is None


def test_the_rerankers_weight_and_depth_apply_to_searches(examples_copy):
    query = "my bike makes a noise when I stop"
    examples_copy.store_tuning(retr.Tuning(0.6, 1.0, 4))
    hits = examples_copy.search(query, k=6)
    assert [hit.relevance for hit in hits[:4]] == sorted((hit.relevance for hit in hits[:4]), reverse=True)
    assert hits[4].relevance is None
    examples_copy.store_tuning(retr.Tuning(0.6, 0))
    assert examples_copy.search(query) == examples_copy.search(query, rerank=False)
    assert examples_copy.search(query, min_relevance=0)[0].relevance is not None


def test_too_few_queries_are_refused(misleading):
    index, queries, judgments = misleading
    with pytest.raises(retr.InputError, match="at least 10 judged queries"):
        tune(index, dict(list(queries.items())[:3]), judgments)
