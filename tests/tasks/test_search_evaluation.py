import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

import retr
from retr.tasks.search import evaluate
from retr.tasks.search.data import read_judgments, read_queries
from retr.tasks.search.metrics import score_query
from support import write_jsonl

DOCUMENTS = st.integers(0, 150).map(str)


@given(
    st.dictionaries(DOCUMENTS, st.integers(0, 40).map(lambda n: n / 7), min_size=1, max_size=130),
    st.dictionaries(DOCUMENTS, st.integers(0, 3), min_size=1, max_size=60),
)
def test_metrics_equal_trec_evals(scores, grades):
    measures = {"ndcg_cut.10", "recall.100", "recip_rank", "map"}
    theirs = pytrec_eval.RelevanceEvaluator({"q": grades}, measures).evaluate({"q": scores})["q"]
    assert score_query(scores, grades) == pytest.approx(
        {
            "ndcg@10": theirs["ndcg_cut_10"],
            "recall@100": theirs["recall_100"],
            "mrr@10": theirs["recip_rank"] if theirs["recip_rank"] >= 0.1 else 0,
            "map": theirs["map"],
        }
    )


@pytest.mark.parametrize(
    "text",
    [
        "query-id\tcorpus-id\tscore\nq\td\t2\nq\te\t0\n",
        "q 0 d 2\n\nq 0 e 0\n",
        "q,d,2\nq,e,0\n",
        "q\td\t2.0\nq\te\t0.0\n",
    ],
)
def test_reads_both_forms_of_judgments(tmp_path, text):
    (tmp_path / "qrels").write_text(text)
    assert read_judgments(tmp_path / "qrels") == {"q": {"d": 2, "e": 0}}


def test_a_bad_judgment_or_query_is_named(tmp_path):
    (tmp_path / "qrels").write_text("q 0 d 2\nq 0 e high\n")
    with pytest.raises(retr.InputError, match="line 2"):
        read_judgments(tmp_path / "qrels")
    with pytest.raises(retr.InputError, match=r"line 2: .*empty"):
        read_queries(write_jsonl(tmp_path / "q.jsonl", [{"id": 1, "text": "a"}, {"id": 2, "text": ""}]))


def test_a_query_without_hits_counts_and_one_without_judgments_does_not(index):
    index.add({"id": "d", "text": "river"})
    queries = {"hit": "river", "miss": "stone", "unjudged": "river"}
    assert evaluate(index, queries, {"hit": {"d": 1}, "miss": {"d": 1}}, mode="keyword").metrics["map"] == 0.5
    with pytest.raises(retr.InputError, match="No query has judgments"):
        evaluate(index, queries, {"other": {"d": 1}})
