import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import retr
from retr.models import cache
from retr.models.convert import checked
from retr.models.convert.original import Original
from retr.models.encoder import Encoder
from retr.models.reranker import Reranker
from retr.models.runtime import Model, open_session
from retr.models.source import pin
from support import E5, EXAMPLES, MINILM, RERANKER, cli, ids, json_lines

TEXTS = [f"{record['title']}. {record['text']}" for record in json_lines((EXAMPLES / "corpus.jsonl").read_text())]
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def as_encoder(model):
    return Encoder(model, model.spec.query_prefix, model.spec.passage_prefix)


def encode(encoder, texts):
    futures = [encoder.submit_passage(encoder.tokenize_passage(text)) for text in texts]
    return np.array([future.result() for future in futures])


def converted(folder, kind, tmp_path, *, quantised=False):
    (tmp_path / "converted").mkdir()
    checked.convert(Original.load(kind, "tiny", str(folder), None), tmp_path / "converted", quantised=quantised)
    return Model(tmp_path / "converted")


def tiny_transformer(folder, architecture, *, classifier=False, **config):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM, model_max_length=200)
    if architecture != "bert":
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizer.backend_tokenizer, pad_token="[PAD]", model_max_length=200
        )
    config = transformers.AutoConfig.for_model(
        architecture, **TINY | config, vocab_size=len(tokenizer), pad_token_id=0, num_labels=1, initializer_range=0.2
    )
    torch.manual_seed(0)
    factory = transformers.AutoModelForSequenceClassification if classifier else transformers.AutoModel
    factory.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("name", "prefix"), [(MINILM, ""), (E5, "passage: ")])
@pytest.mark.usefixtures("converting_in_this_process")
def test_quantised_vectors_agree_with_sentence_transformers(name, prefix):
    from sentence_transformers import SentenceTransformer

    model = cache.load(pin(name), "encoder")
    expected = SentenceTransformer(name).encode([prefix + text for text in TEXTS])
    assert model.spec.quantised_share > 0
    assert checked.fidelity(encode(as_encoder(model), TEXTS), expected) > 0.99


def test_quantised_scores_agree_with_the_cross_encoder():
    from sentence_transformers import CrossEncoder

    query = "how do I get air out of a radiator"
    expected = CrossEncoder(RERANKER).predict([(query, text) for text in TEXTS])
    assert Reranker(cache.load(pin(RERANKER), "reranker")).score(query, TEXTS) == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(
    ("architecture", "config", "pooling", "is_traced"),
    [
        ("bert", {}, "cls", False),
        ("xlm-roberta", {}, "mean", False),
        ("modernbert", {"local_attention": 16, "num_hidden_layers": 3}, "cls", False),
        ("modernbert", {"local_attention": 16, "hidden_activation": "silu"}, "mean", False),
        ("bert", {}, "max", True),
    ],
)
def test_each_architecture_is_exact_in_float(tmp_path, monkeypatch, architecture, config, pooling, is_traced):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

    if not is_traced:
        monkeypatch.delattr(checked.traced, "build")
    backbone = Transformer(str(tiny_transformer(tmp_path / "base", architecture, **config)))
    original = SentenceTransformer(modules=[backbone, Pooling(32, pooling)])
    original.save(str(tmp_path / "model"), create_model_card=False)
    vectors = encode(as_encoder(converted(tmp_path / "model", "encoder", tmp_path)), TEXTS)
    assert vectors == pytest.approx(original.encode(TEXTS, normalize_embeddings=True), abs=1e-3)


@pytest.mark.parametrize("architecture", ["xlm-roberta", "modernbert", "electra"])
def test_each_cross_encoder_is_exact_in_float(tmp_path, monkeypatch, architecture):
    import torch
    from sentence_transformers import CrossEncoder

    if architecture != "electra":
        monkeypatch.delattr(checked.traced, "build")
    folder = tiny_transformer(tmp_path / "model", architecture, classifier=True)
    pairs = [("flat bread", text) for text in TEXTS]
    expected = CrossEncoder(str(folder)).predict(pairs, activation_fn=torch.nn.Identity())
    assert Reranker(converted(folder, "reranker", tmp_path)).score("flat bread", TEXTS) == pytest.approx(
        expected, abs=1e-3
    )


def test_declared_prefixes_heads_and_pooling_without_the_prefix(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    backbone = Transformer(str(tiny_transformer(tmp_path / "base", "bert")))
    modules = [backbone, Pooling(32, "mean", include_prompt=False), Dense(32, 24)]
    original = SentenceTransformer(modules=modules, prompts={"query": "ask this: ", "document": "tell: "})
    original.save(str(tmp_path / "model"), create_model_card=False)
    encoder = as_encoder(converted(tmp_path / "model", "encoder", tmp_path))
    assert encode(encoder, TEXTS) == pytest.approx(original.encode_document(TEXTS, normalize_embeddings=True), abs=1e-3)
    assert encoder.encode_query("rust") == pytest.approx(
        original.encode_query("rust", normalize_embeddings=True), abs=1e-3
    )


def test_a_model_that_fails_its_check_runs_in_float(tmp_path, monkeypatch):
    monkeypatch.setattr(checked, "MIN_FIDELITY", 1.1)
    spec = converted(tiny_transformer(tmp_path / "model", "bert"), "encoder", tmp_path, quantised=True).spec
    assert (spec.quantised_share, spec.fidelity) == (0, pytest.approx(1))


def test_unsigned_weights_for_older_processors_give_the_same_output(tmp_path):
    from retr.models.runtime import MODEL_FILE, Session, feed

    model = converted(tiny_transformer(tmp_path / "model", "bert"), "encoder", tmp_path, quantised=True)
    inputs = feed(model.tokenizer.encode(TEXTS[0]))
    unsigned = Session(tmp_path / "converted" / MODEL_FILE, unsigned_weights=True)
    assert model.spec.quantised_share > 0
    assert unsigned.output(inputs) == pytest.approx(open_session(tmp_path / "converted").output(inputs), abs=1e-4)


def test_a_prefix_is_applied_exactly_once():
    from sentence_transformers import SentenceTransformer

    encoder = as_encoder(cache.load(pin(E5), "encoder"))
    forms = SentenceTransformer(E5).encode(["flat bread", "query: flat bread", "query: query: flat bread"])
    assert np.argmax(forms @ encoder.encode_query("flat bread")) == 1
    assert np.array_equal(encoder.encode_query("query: flat bread"), encoder.encode_query("flat bread"))


def test_a_vector_does_not_depend_on_what_is_encoded_beside_it():
    encoder = as_encoder(cache.load(pin(MINILM), "encoder"))
    alone = encode(encoder, TEXTS[:1])[0]
    assert np.array_equal(alone, encode(encoder, ["x", *reversed(TEXTS), "word " * 200])[-2])


def test_a_query_gets_the_same_vector_on_one_core_and_on_several():
    encoder = as_encoder(cache.load(pin(MINILM), "encoder"))
    on_one = encode(encoder, TEXTS[:1])[0]
    assert all(np.array_equal(encoder.encode_query(TEXTS[0]), on_one) for _ in range(15))


def test_the_reranker_reads_the_end_of_a_passage_that_does_not_fit():
    reranker = Reranker(cache.load(pin(RERANKER), "reranker"))
    filler = " ".join(TEXTS)
    with_fact, without = reranker.score("capital of Peru", [f"{filler} Lima is the capital of Peru.", filler])
    assert with_fact > without + 5


def test_a_long_query_is_not_truncated(examples):
    query = "the and of " * 200 + "squealing disc brakes on my bicycle " * 60
    assert ids(examples.search(query, 1, mode="dense")) == ["squealing-brakes"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"model": "/no/such/folder"}, "neither a folder nor"),
        ({"model": EXAMPLES}, "not a model folder"),
        ({"model": RERANKER}, "it is a cross-encoder"),
        ({"reranker": MINILM}, "not a cross-encoder"),
    ],
)
def test_a_wrong_model_is_named_and_leaves_no_index(tmp_path, choices, message):
    with pytest.raises(retr.ModelError, match=message):
        retr.Index.create(tmp_path / "index", **choices)
    assert not (tmp_path / "index").exists()


@pytest.mark.usefixtures("converting_in_this_process")
def test_an_index_outlives_its_local_model(tmp_path, words, new_index):
    folder = shutil.copytree(words, tmp_path / "mine")
    index = new_index(model=folder)
    index.add([{"id": 1, "text": "river"}, {"id": 2, "text": "stone"}])
    (folder / "config_sentence_transformers.json").write_text("{}")
    with pytest.raises(retr.SettingsError, match="reindex --model"):
        retr.Index(index.path, model=folder).add({"id": 3, "text": "bread"})
    shutil.rmtree(folder)
    script = f"import retr; print(retr.Index.open({str(index.path)!r}).search('stone', mode='dense')[0].id)"
    empty_cache = os.environ | {"RETR_CACHE": str(tmp_path / "cache")}
    assert subprocess.check_output([sys.executable, "-c", script], env=empty_cache, text=True) == "2\n"


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
def test_killed_and_simultaneous_conversions_leave_a_sound_cache(tmp_path, words):
    script = (
        "import logging; logging.basicConfig(level='INFO'); from retr.models import cache, source;"
        f"print(cache.load(source.pin({str(words)!r}), 'encoder').spec.dimensions)"
    )

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | {"RETR_CACHE": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    victim = start()
    while not list(tmp_path.glob("models/*.partial*/model/*.weights")):
        assert victim.poll() is None
        time.sleep(0.001)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    outputs = [process.communicate() for process in [start(), start()]]
    assert [output for output, _ in outputs] == ["48\n", "48\n"]
    assert sum(log.count("Preparing") for _, log in outputs) == 1
    [folder] = (path for path in (tmp_path / "models").iterdir() if path.is_dir())
    assert json.loads((folder / "spec.json").read_text())["fidelity"] > 0.99


def test_a_search_with_cached_models_imports_no_torch_and_opens_no_socket(examples):
    examples.search("warm the cache")
    script = f"""
import sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"), event
sys.addaudithook(refuse)
import retr
hits = retr.Index.open({str(examples.path)!r}).search("flat tyre", where="minutes > 1")
print(hits[0].id, hits[0].relevance is not None, *{{"torch", "transformers", "huggingface_hub"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "puncture True\n"


def test_a_search_leaves_no_telemetry_behind(examples, tmp_path):
    # Of the environment only the cache: ONNX Runtime keeps quiet by itself where it sees CI's variables.
    environment = {"HOME": str(tmp_path), "RETR_CACHE": os.environ["RETR_CACHE"]}
    assert "puncture" in cli("search", "tyre", "--no-rerank", "--index", examples.path, env=environment).stdout
    assert not list(tmp_path.iterdir())
