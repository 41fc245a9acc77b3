import json
import shutil
from random import Random

import numpy as np
import pytest
from sklearn import metrics as sklearn

import retr
from retr.tasks import similarity
from retr.tasks.similarity import data, metrics, training
from support import MINILM, VOCABULARY, sentence, write_jsonl

pytestmark = pytest.mark.usefixtures("converting_in_this_process")

# Two words are on one topic if their places in the vocabulary are alike modulo 4: no model knows that beforehand.
TOPICS = [VOCABULARY[topic::4] for topic in range(4)]


def topic_pairs(seed, size):
    random = Random(seed)
    topics = [(random.randrange(4), random.random() < 0.5, random.randint(1, 3)) for _ in range(size)]
    return [
        (
            " ".join(random.sample(TOPICS[n][:5], 3)),
            " ".join(random.sample(TOPICS[(n + (0 if same else step)) % 4][5:], 3)),
            int(same),
        )
        for n, same, step in topics
    ]


@pytest.fixture(scope="module")
def plain_bert(tmp_path_factory):
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    folder, tokens = tmp_path_factory.mktemp("bert"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY]
    BertTokenizer({token: n for n, token in enumerate(tokens)}, model_max_length=64).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    BertForMaskedLM(BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture
def train(plain_bert, tmp_path):
    def run(examples, name="model", **options):
        return similarity.train(examples, tmp_path / name, **{"base": plain_bert, "learning_rate": 0.005} | options)

    return run


def test_a_plain_bert_learns_pairs_and_an_index_keeps_it_when_it_is_trained_again(train, tmp_path):
    from sentence_transformers import SentenceTransformer

    trained, test = train(topic_pairs(0, 400), max_tokens=16), topic_pairs(1, 200)
    assert trained.before["accuracy"] < 0.8 and trained.after["accuracy"] > 0.95
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    scores = similarity.evaluate(test, model=trained.path)
    assert scores["accuracy"] > 0.95 and scores["ece"] < 0.1
    ordinary = SentenceTransformer(str(trained.path))
    expected = float(ordinary.similarity(*ordinary.encode(list(test[0][:2]))))
    assert retr.similarity(*test[0][:2], model=trained.path).score == pytest.approx(expected, abs=0.02)
    assert ordinary.max_seq_length == 64

    index = retr.Index.create(tmp_path / "index", model=trained.path, reranker="none", language="en")
    index.add({"id": n, "text": pair[1]} for n, pair in enumerate(test))
    before = index.search(test[0][0], mode="dense")
    with pytest.raises(retr.UsageError, match="--overwrite"):
        train(topic_pairs(2, 40))
    (trained.path / "notes.md").write_text("mine")
    train(topic_pairs(2, 40), overwrite=True, epochs=1)
    assert (trained.path / "notes.md").read_text() == "mine"
    assert retr.Index.open(index.path).search(test[0][0], mode="dense") == before
    with pytest.raises(retr.SettingsError, match="reindex"):
        retr.Index(index.path, model=trained.path).add({"text": "river"})


def test_a_reranker_learns_pairs_and_judges_them_either_way_round(train):
    random = Random(0)
    pairs = [(f"{sentence(random, 3)} {word}", sentence(random, 3), word == "the") for word in ["the", ""] * 100]
    trained = train(pairs, kind="reranker", epochs=6)
    assert trained.after["accuracy"] > 0.85
    first, second = retr.similarities([pairs[0][:2], pairs[0][1::-1]], model=trained.path)
    assert first.score == second.score and first.match
    [pair] = retr.match([pairs[0][0]], [pairs[0][1]], model=MINILM, reranker=trained.path)
    assert pair.likeness["reranker"] == pytest.approx(first.probability)


def test_graded_pairs_get_a_ranking_loss(train):
    graded = [(first, second, 4 * label + n % 2) for n, (first, second, label) in enumerate(topic_pairs(0, 300))]
    trained = train(graded)
    assert trained.after["spearman"] > max(trained.before["spearman"] + 0.1, 0.75)


@pytest.fixture
def beir(tmp_path):
    """A query names its document in other words."""
    random, folder = Random(0), tmp_path / "beir"
    (folder / "qrels").mkdir(parents=True)
    subjects = list({tuple(sorted(random.sample(range(12), 3))) for _ in range(400)})
    for name, shift in (("queries", 0), ("corpus", 12)):
        rows = [{"_id": n, "text": " ".join(VOCABULARY[w + shift] for w in words)} for n, words in enumerate(subjects)]
        write_jsonl(folder / f"{name}.jsonl", rows)
    lines = ["query-id\tcorpus-id\tscore", *(f"{n}\t{n}\t1" for n in range(len(subjects)))]
    (folder / "qrels" / "train.tsv").write_text("\n".join(lines))
    return folder


def test_judged_queries_teach_an_encoder_with_their_corpus_in_a_file_or_an_index(train, beir, index):
    trained = train(beir, epochs=8)
    assert trained.after["ndcg@10"] > trained.before["ndcg@10"] + 0.3
    index.add(beir / "corpus.jsonl")
    files = beir / "qrels" / "train.tsv", None, str(beir / "queries.jsonl")
    assert data.read_examples(*files, str(index.path), None, 0) == data.read_examples(beir, None, None, None, None, 0)


def test_matches_alone_train_a_reranker_on_mined_negatives(train, monkeypatch, words):
    monkeypatch.setattr(training, "defaults_for", lambda texts: (str(words), None))
    random = Random(0)
    trained = train([{"query": sentence(random), "passage": sentence(random)} for _ in range(24)], kind="reranker")
    assert json.loads((trained.path / "retr-calibration.json").read_text())["meaning"] == "relevance"
    assert 0 < trained.after["ndcg@10"] <= 1


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(train, tmp_path):
    def stop(stage, done, total):
        if done > 60:
            raise KeyboardInterrupt

    pairs, steps = topic_pairs(0, 100), []
    with pytest.raises(KeyboardInterrupt):
        train(pairs, "stopped", progress=stop)
    assert not (tmp_path / "stopped").exists()
    with pytest.raises(retr.ModelError, match="other data"):
        train(pairs[1:], "stopped")
    resumed = train(pairs, "stopped", progress=lambda stage, done, total: steps.append(done))
    assert min(steps) > 45
    assert (resumed.path / "model.safetensors").read_bytes() == (train(pairs).path / "model.safetensors").read_bytes()


def test_the_held_out_pairs_are_not_trained_on():
    pairs = topic_pairs(0, 300)
    split = data.read_examples(pairs + [(b, a, label) for a, b, label in pairs], None, None, None, None, 0)
    assert {frozenset(pair[:2]) for pair in split.train}.isdisjoint(frozenset(pair[:2]) for pair in split.dev)
    assert {label for *_, label in split.dev} == {0, 1} and len(split.train) + 2 * len(split.dev) == 600


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([(a, b, 0) for a, b, _ in topic_pairs(0, 20)], {}, "0 positive and 20 negative"),
        ([*topic_pairs(0, 20), ("a", "b", "entailment")], {}, "record 21: the label 'entailment' is unknown"),
        ([*topic_pairs(0, 20), ("a", "b", 2)], {}, "record 21: the label 2 is unknown"),
        ([*topic_pairs(0, 20), ("a", "b", None)], {}, "record 21: the label is missing"),
        ([("a", "", 1), ("b", "", 0)], {}, "blank"),
        ([], {}, "no pairs"),
        ([(f"q{n}", f"d{n}", 1) for n in range(20)], {}, "look like ids"),
        (topic_pairs(0, 20), {"dev": [("a", "b")]}, "no labels"),
        (topic_pairs(0, 20), {"queries": "q.jsonl"}, "both --queries and --corpus"),
        (topic_pairs(0, 20), {"epochs": 0}, "more than 0"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(tmp_path, monkeypatch, pairs, options, message):
    monkeypatch.setattr(training, "pin", None)
    with pytest.raises(retr.RetrError, match=message):
        similarity.train(pairs, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_never_overwritten(train, tmp_path, words):
    shutil.copytree(words, tmp_path / "model")
    with pytest.raises(retr.UsageError, match="neither empty nor"):
        train(topic_pairs(0, 20), overwrite=True)


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    scores = random.random(300).round(1)
    truth, said = random.random(300) < scores, scores > 0.6
    found = metrics.verdict_metrics(said, truth)
    assert found["accuracy"] == sklearn.accuracy_score(truth, said)
    assert found["f1"] == pytest.approx(sklearn.f1_score(truth, said))
    assert found["macro_f1"] == pytest.approx(sklearn.f1_score(truth, said, average="macro"))
    assert metrics.average_precision(scores, truth) == pytest.approx(sklearn.average_precision_score(truth, scores))
    assert metrics.calibration_error(np.array([0.25] * 4 + [1.0]), np.array([1, 1, 0, 0, 0], bool)) == 0.4


def test_a_model_without_a_calibration_is_scored_at_a_cross_validated_threshold(words):
    random = Random(0)
    texts = [sentence(random, 8) for _ in range(40)]
    pairs = [(text, texts[n - n % 2], 1 - n % 2) for n, text in enumerate(texts)]
    scores = similarity.evaluate(pairs, model=words)
    assert scores["accuracy"] == 1 and "ece" not in scores


def test_groups_are_scored_by_their_pairs():
    groups = [{"id": name, "group_id": group} for name, group in zip("abcde", "aaadd", strict=True)]
    scores = similarity.evaluate_matches(groups, [("b", "a"), ("d", "e"), ("e", "c")])
    assert (scores["predicted"], scores["true"], scores["precision"]) == (4, 4, 0.5)


def test_the_minutes_of_a_run_include_its_preparing_and_scoring(caplog):
    usual = training.Recipe().schedule(None, 10)
    quick, slow, late = (training._within(usual, 10, *times) for times in ((1, 0.5), (3, 1), (9, 1)))
    assert [(each.minutes, each.checks) for each in (quick, slow, late)] == [(8, 4), (5, 1), (10 / 3, 1)]
    assert "about 14.3 minutes" in caplog.text
