import json
import shutil
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import retr
from retr.cli.main import app
from retr.models.runtime import Session
from retr.tasks import coref, pos
from retr.tasks.coref import course, resolver, stage
from retr.tasks.coref.data import Document
from retr.tasks.coref.names import referents
from retr.tasks.coref.reading import read_documents
from retr.tasks.coref.stage import CorefStage
from retr.tasks.learning import loop
from retr.tasks.learning.batches import by_length
from retr.tasks.learning.export import Eager
from retr.tasks.learning.schedule import Schedule
from retr.tasks.pos.network import Network
from support import VOCABULARY, cli, json_lines, write_jsonl

pytestmark = pytest.mark.usefixtures("converting_in_this_process")

QUICK = Schedule(epochs=3, batch_words=100, head_rate=1e-2, encoder_rate=1e-2, checks=2)
WOMEN, MEN = ["ada", "eve", "zoe"], ["bo", "max", "sam"]


def tagged_file(path, stems):
    """The ending tells a word's tag, but for "light", which needs its neighbours."""
    random, blocks = Random(0), []
    for _ in range(150):
        noun, verb = random.choice([*stems, "light"]), random.choice([f"{random.choice(stems)}ed", "light"])
        rows = ["the DET DT", f"{noun} NOUN NN", f"{verb} VERB VBD", *[f"{noun}ly ADV RB"] * random.randint(0, 2)]
        blocks.append("\n".join(rows))
    path.write_text("\n\n".join(blocks))
    return path


def story(random):
    woman, man = random.choice(WOMEN), random.choice(MEN)
    sentences, clusters = [[woman, "met", man, "."]], {"she": [[0, 0]], "he": [[2, 2]]}
    for pronoun in random.sample(["she", "he"], 2):
        clusters[pronoun].append([sum(map(len, sentences))] * 2)
        sentences.append([pronoun, "saw", *random.sample(VOCABULARY[:5], random.randint(1, 2)), "."])
    return {"sentences": sentences, "clusters": list(clusters.values())}


@pytest.fixture(scope="module")
def tiny_base(tmp_path_factory):
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("base")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY, *WOMEN, *MEN]
    words += [".", "?", "the", "light", "met", "saw", "she", "he", "##ed", "##ly"]
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "max_position_embeddings": 64}
    BertModel(BertConfig(vocab_size=len(words), num_hidden_layers=2, **sizes)).save_pretrained(folder)
    return folder


def keep_instances(monkeypatch, owner):
    made, initialise = [], owner.__init__
    monkeypatch.setattr(owner, "__init__", lambda self, *a, **k: (made.append(self), initialise(self, *a, **k))[1])
    return made


@pytest.mark.parametrize("encoder", ["bilstm", "transformer"])
def test_a_tagger_learns_and_runs_without_torch_as_it_did_with_it(encoder, tmp_path, tiny_base, monkeypatch):
    networks = keep_instances(monkeypatch, Network)
    (tmp_path / "vectors").write_text("the 1 0\nlight 0 1\n")
    options = {"vectors": tmp_path / "vectors"} if encoder == "bilstm" else {"base": tiny_base, "rank": 8}
    train = tagged_file(tmp_path / "train", VOCABULARY[:30])
    trained = pos.train(train, tmp_path / "model", schedule=replace(QUICK, epochs=8), language="en", **options)
    result = pos.evaluate(tagged_file(tmp_path / "test", VOCABULARY[30:]), model=trained.path)
    assert min(trained.dev_score, *result.metrics.values()) > 0.9
    assert 0 < result.unknown_words < result.words

    sentences = [["the", "light", "light"], [], ["zebra"], ["the", "river", "stoned", "riverly"] * 40]
    with torch.no_grad():
        chances = [networks[0]([words])[:, :4].softmax(1).max(1).values for words in sentences if words]
    found = [chance for each in pos.Tagger.load(trained.path).tag(sentences) for chance in each.upos_probabilities]
    assert found == pytest.approx(torch.cat(chances).tolist(), abs=0.1)


def test_the_commands_train_score_and_use_a_tagger(tmp_path):
    train, model = tagged_file(tmp_path / "train", VOCABULARY), tmp_path / "model"
    app(["train", "pos", str(train), "-o", str(model), "--epochs=3", "--batch-words=50"], standalone_mode=False)
    train.write_text(train.read_text().replace("ADV", "ADJ"))
    [scores] = json_lines(cli("eval", "pos", train, "--model", model, "--json").stdout)
    assert scores["upos"] < 0.9 < scores["xpos"]
    assert list(scores["confusions"][0].values())[:3] == ["upos", "ADJ", "ADV"]
    assert "is not empty" in cli("train", "pos", train, "-o", model, status=2).stderr
    assert "is not a coref model" in cli("annotate", "--say", "a", "--enrich", f"coref={model}", status=1).stderr


@pytest.fixture(scope="module")
def stories(tmp_path_factory, tiny_base):
    folder, random = tmp_path_factory.mktemp("coref"), Random(0)
    base = shutil.copytree(tiny_base, folder / "base")
    records = [story(random) | {"genre": "ab"[n % 2], "speakers": ["x", "y", "x"]} for n in range(120)]
    file = write_jsonl(folder / "train.jsonl", records)
    schedule = replace(QUICK, epochs=6, head_rate=2e-3)
    with pytest.MonkeyPatch.context() as monkeypatch:
        courses = keep_instances(monkeypatch, course.CorefCourse)
        options = {"layers": 1, "max_width": 3, "refine": True, "genres": True, "language": "en"}
        trained = coref.train(file, folder / "model", base=base, schedule=schedule, **options)
    shutil.rmtree(base)  # The model must not need it.
    return file, trained, courses[0].network


def test_a_coreference_model_learns_and_the_command_scores_it(stories):
    file, trained, _ = stories
    assert coref.evaluate(file, model=trained.path).f1 > 0.95
    [scores] = json_lines(cli("eval", "coref", file, "--model", trained.path, "--json").stdout)
    assert min(trained.dev_score, *(scores[name] for name in ("muc", "b3", "ceafe", "lea", "conll_f1"))) > 0.95
    config = json.loads((trained.path / "config.json").read_text())
    assert (config["genres"], config["speakers"], config["conventions"]) == (["a", "b"], True, [False])


STORY = "Eve met Max.\n\nHe saw river.\n\nShe saw bread."


def test_a_name_is_added_only_when_it_is_sure_enough_and_offsets_leave_out_the_title(stories, monkeypatch):
    def annotate(record, **options):
        [result] = retr.annotate_many([record], [CorefStage(stories[1].path, **options)], language="en")
        additions = result.stages["coref"].additions
        return result.fields, {result.text[each.start : each.end]: each.words for each in additions}

    title, _, rest = STORY.partition("\n\n")
    for record in ({"text": STORY}, {"title": title, "text": rest}):
        assert annotate(record) == ({"entities": ["Eve", "Max"]}, {"He": "Max", "She": "Eve"})
    assert annotate({"text": " "}) == ({"entities": []}, {})
    monkeypatch.setattr(stage, "referents", lambda *given: [(name, 0.6) for name, _ in referents(*given)])
    assert [len(annotate({"text": STORY}, **options)[1]) for options in ({}, {"min_confidence": 0.5})] == [0, 2]


def test_a_passage_is_found_by_the_name_that_it_refers_to(stories, tmp_path, words):
    sections = [{"start": STORY.index(word)} for word in ("He", "She")]
    records = [{"id": "story", "text": STORY, "retr_sections": sections}, {"id": "other", "text": "Sam saw bread."}]
    index, model = ("--index", tmp_path / "index"), shutil.copytree(stories[1].path, tmp_path / "model")
    retr.Index(index[1], model=words, reranker="none", enrich=f"coref={model}").add(records[1:])
    shutil.rmtree(model)  # The index has its own copy.
    assert retr.Index.open(index[1]).add(records).annotated == {"coref": 1}
    shown = cli("search", "Eve saw bread", "-k", 1, "--explain", "--where", "'Max' IN entities", *index).stdout
    assert "She saw bread." in shown
    assert "added: Eve" in shown


def test_annotate_shows_clusters_and_writes_corefud_that_reads_back(stories, tmp_path, capsys):
    arguments = ["annotate", "--say", STORY, f"--enrich=coref={stories[1].path}"]
    app(arguments, standalone_mode=False)
    assert capsys.readouterr().out.splitlines()[:4] == [
        *("[Eve]1 met [Max]2.", "[He]2 saw river.", "[She]1 saw bread."),
        "[1] Eve · She",
    ]
    app([*arguments, "--conllu"], standalone_mode=False)
    (tmp_path / "out").write_text(capsys.readouterr().out)
    assert read_documents(tmp_path / "out")[0].clusters == [[(0, 0), (8, 8)], [(2, 2), (4, 4)]]


def test_without_a_tagger_a_thing_is_named_by_the_phrase_that_introduces_it(stories, tmp_path):
    folder = shutil.copytree(stories[1].path, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"language": "eo", "common_mentions": ["she", "he"]}
    (folder / "config.json").write_text(json.dumps(config))
    text = "eve met max .\n\nhe saw river .\n\nshe saw bread ."
    found = retr.annotate(text, f"coref={folder}", language="eo").stages["coref"]
    assert [(text[each.start : each.end], each.words) for each in found.additions] == [("he", "max"), ("she", "eve")]


@pytest.mark.parametrize("count", [1, 2, 90])
def test_the_exported_linker_agrees_with_torch_for_any_number_of_spans(stories, count):
    _, trained, network = stories
    random = np.random.default_rng(count)
    facts = resolver.Words.of([list("abc")] * count, list("xy" * count)[:count]).facts(
        [(3 * n, 3 * n + n % 3) for n in range(count)]
    )
    inputs = {"words": random.standard_normal((3 * count, 384), np.float32), "facts": facts}
    inputs["proposed"] = random.standard_normal(count, np.float32)
    exported = Session(trained.path / resolver.LINKER_FILE).run(inputs)
    with torch.no_grad():
        expected = Eager(network["linker"]).run(inputs)
    assert exported[0] == pytest.approx(expected[0], abs=0.05)
    assert exported[2].max(1) == pytest.approx(expected[2].max(1), abs=0.1, rel=0.01)
    assert (exported[1][exported[2] > -1000] < np.nonzero(exported[2] > -1000)[0]).all()


def test_a_long_document_is_linked_in_bounded_blocks_that_join_up(stories, monkeypatch):
    file, trained, _ = stories
    model, sizes = resolver.Resolver.load(trained.path), []
    document = Document("long", [sentence for each in read_documents(file) for sentence in each.sentences])
    whole = model.mentions(document)
    run = model.linker.run
    monkeypatch.setattr(model.linker, "run", lambda inputs: (sizes.append(len(inputs["words"])), run(inputs))[1])
    monkeypatch.setattr(resolver, "_BLOCK", 200)
    monkeypatch.setattr(resolver, "_CONTEXT", 150)
    mentions = model.mentions(document, spread=True)
    assert len(sizes) > 5
    assert max(sizes) < 200 + 150 + 2 * 64
    assert [each.span for each in mentions] == [each.span for each in whole]
    links = [(each.span, mentions[position].span) for each in mentions for position, _ in each.antecedents]
    assert all(0 < own[0] - earlier[0] + (own[1] < earlier[1]) < max(sizes) for own, earlier in links)
    assert any(own[0] > 1000 for own, _ in links)


class Line:
    """Fits y = 3x, with noise in the steps so that a resumed run could go astray."""

    def __init__(self, scores=(), name="line"):
        torch.manual_seed(0)
        self.network = torch.nn.ModuleDict({"encoder": torch.nn.Linear(1, 4), "head": torch.nn.Linear(4, 1)})
        self.scores, self.name, self.checked = list(scores), name, []

    def identity(self):
        return self.name

    def batches(self, random):
        return random.sample(range(-5, 5), 10)

    def loss(self, batch, random):
        x = torch.tensor([batch + random.random()]) + torch.rand(1)
        return (self.network["head"](self.network["encoder"](x)) - 3 * x).square().sum()

    def dev_score(self):
        self.checked.append(self.weights())
        return self.scores.pop(0) if self.scores else 0.0

    def weights(self):
        return torch.nn.utils.parameters_to_vector(self.network.parameters()).tolist()


def fit(line, folder, schedule=QUICK, stop_at=None):
    def progress(stage, done, total):
        if stop_at and done >= stop_at:
            raise KeyboardInterrupt

    folder.mkdir(exist_ok=True)
    return loop.fit(line, schedule, folder, progress)


@pytest.mark.parametrize("stop_at", [13, 37, 100])
def test_a_resumed_run_ends_exactly_as_an_unbroken_one(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(loop, "SAVE_SECONDS", -1)
    unbroken, resumed = Line(), Line()
    fit(unbroken, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        fit(Line(), tmp_path / "resumed", stop_at=stop_at)
    assert load_file(tmp_path / "resumed" / "checkpoint.safetensors")
    with pytest.raises(retr.ModelError, match="other data or settings"):
        fit(Line(name="another"), tmp_path / "resumed")
    fit(resumed, tmp_path / "resumed")
    assert resumed.weights() == unbroken.weights() != Line().weights()


def test_the_weights_with_the_best_dev_score_are_kept(tmp_path):
    line = Line([0.2, 0.9, 0.5])
    assert fit(line, tmp_path, replace(QUICK, checks=3)) == 0.9
    assert line.weights() == line.checked[1] != line.checked[2]


def test_the_encoder_learns_at_its_own_rate_and_a_time_limit_ends_the_run(tmp_path):
    line = Line()
    fit(line, tmp_path, replace(QUICK, encoder_rate=1e-12, epochs=10**9, minutes=0.003))
    changes = np.abs(np.subtract(line.weights(), Line().weights()))
    assert changes[:8].max() < 1e-6 < changes[8:].max()


def test_batches_hold_every_example_once_beside_others_of_its_length():
    lengths = [Random(n).randint(1, 40) for n in range(500)] + [300]
    batches = by_length(lengths, 200, Random(0))
    assert sorted(position for batch in batches for position in batch) == list(range(501))
    assert all(sum(lengths[n] for n in batch) <= 200 or len(batch) == 1 for batch in batches)
    assert sum(len(batch) * max(lengths[n] for n in batch) for batch in batches) < 1.25 * sum(lengths)
