import json
from random import Random

import pytest

from support import EXAMPLES, MINILM, catalogue, cli, json_lines, write_jsonl


@pytest.fixture
def tables(tmp_path):
    ours, theirs = catalogue(Random(0), 20)
    (tmp_path / "gold.csv").write_text("idOurs,idTheirs\n" + "".join(f"a{n},b{n}\n" for n in range(15)))
    return write_jsonl(tmp_path / "ours.jsonl", ours), write_jsonl(tmp_path / "theirs.jsonl", theirs[:15])


def test_match_writes_a_table_that_eval_scores(tables, words, tmp_path):
    done = cli("match", *tables, "--model", words, "--one-to-one", "-o", tmp_path / "joined.xlsx", "--json")
    assert {"left_id", "right_id", "score", "probability", "match"} <= json_lines(done.stdout)[0].keys()
    assert "15 of 20 left rows matched" in done.stderr and "estimated" in done.stderr
    assert json.loads(cli("eval", "match", tmp_path / "joined.xlsx", tmp_path / "gold.csv", "--json").stdout)["f1"] == 1


def test_a_fit_is_stored_in_the_index(tables, index, tmp_path):
    index.add(tables[1])
    cli("match", tables[0], "--index", index.path, "--labels", tmp_path / "gold.csv", "--store")
    done = cli("match", "-", "--index", index.path, stdin=b"Hi, river \x1b[31m stone\n")
    assert "fitted on 15 labelled pairs" in done.stderr and "\x1b" not in done.stdout


def test_an_output_that_would_lose_data_or_work_is_refused_first(tables, tmp_path):
    before = tables[0].read_bytes()
    assert "overwrite" in cli("dedupe", tables[0], "-o", tables[0], status=2).stderr
    assert "End its name" in cli("match", *tables, "-o", tmp_path / "joined.doc", status=2).stderr
    assert tables[0].read_bytes() == before


def test_dedupe_prints_groups_or_keepers(words, tmp_path):
    (tmp_path / "lines.txt").write_text("river stone\ngarden\nRiver stone\n")
    lines = json_lines(cli("dedupe", tmp_path / "lines.txt", "--model", words, "--json").stdout)
    assert [(line["id"], line["group_id"], line["keep"]) for line in lines][::2] == [
        ("1", "1", True),
        ("3", "1", False),
    ]
    piped = (tmp_path / "lines.txt").read_bytes()
    kept = json_lines(cli("dedupe", "-", "--model", words, "--only-kept", stdin=piped).stdout)
    assert kept == [{"text": "river stone"}, {"text": "garden"}]


def test_similarity_and_rerank(examples):
    done = cli("similarity", "The cat is asleep.", "A cat sleeps.", "--model", MINILM, "--json")
    assert json.loads(done.stdout)["probability"] is None and "no calibration" in done.stderr
    cli("similarity", "one", status=2)
    [line] = json_lines(cli("rerank", "how do I get a refund", EXAMPLES / "faq.csv", "-k", 1, "--json").stdout)
    assert (line["id"], line["position"]) == ("refund", 4)


def test_train_and_tune_check_their_input(index, tmp_path):
    (tmp_path / "pairs.csv").write_text("text1,text2,label\n" + "".join(f"a {n},b,0\n" for n in range(9)))
    assert "0 positive" in cli("train", "reranker", tmp_path / "pairs.csv", "-o", tmp_path / "out", status=1).stderr
    index.add(EXAMPLES / "corpus.jsonl")
    judged = "--queries", EXAMPLES / "queries.jsonl", "--qrels", EXAMPLES / "qrels.tsv"
    assert "at least 10" in cli("tune", *judged, "--index", index.path, status=1).stderr
