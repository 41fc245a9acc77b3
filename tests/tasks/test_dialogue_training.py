import json
import re
from dataclasses import replace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ferries import FERRIES, ferry_talks
from retr.cli.main import app
from retr.errors import ModelError
from retr.tasks import dialogue
from retr.tasks.dialogue.data import read_dialogues
from retr.tasks.dialogue.delexicalising import label
from retr.tasks.dialogue.lessons import make_lessons
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.network import Network
from retr.tasks.dialogue.tables import Table
from support import cli, write_jsonl

pytestmark = pytest.mark.usefixtures("converting_in_this_process")

SCHEDULES = {
    "t5": replace(dialogue.SCHEDULE, epochs=14, batch_words=600, head_rate=8e-3, checks=1),
    "gpt2": replace(dialogue.SCHEDULE, epochs=16, batch_words=300, head_rate=8e-3, checks=1),
}


@pytest.fixture
def talks(tmp_path):
    write_jsonl(tmp_path / "ferry_db.jsonl", FERRIES)
    return write_jsonl(tmp_path / "talks.jsonl", ferry_talks(24))


@pytest.fixture
def lessons(talks):
    made = make_lessons(label(read_dialogues(talks), {"ferry": Table("", FERRIES)}))
    return [lesson for of_kind in made.values() for lesson in of_kind]


def tiny_base(folder, family, lessons):
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    texts = [text for lesson in lessons for text in (lesson.prompt, lesson.answer)]
    tokenizer.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["<pad>", "</s>", "<unk>"]))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained(folder)
    torch.manual_seed(0)
    shared = {"vocab_size": tokenizer.get_vocab_size(), "eos_token_id": 1, "pad_token_id": 0}
    if family == "gpt2":
        sizes = {"n_embd": 128, "n_layer": 2, "n_head": 4, "n_inner": 128, "initializer_range": 0.1, "bos_token_id": 1}
        config = transformers.GPT2Config(**shared, **sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
        model = transformers.GPT2LMHeadModel(config)
        model.transformer.wpe.weight.data *= 0.2
    else:
        sizes = {"d_model": 128, "d_kv": 32, "d_ff": 128, "num_layers": 1, "num_heads": 4, "decoder_start_token_id": 0}
        config = transformers.T5Config(**shared, **sizes, dropout_rate=0, feed_forward_proj="gated-gelu")
        model = transformers.T5ForConditionalGeneration(config)
        for name, weight in model.named_parameters():
            # As in a trained T5, the layers outweigh the embeddings, which would otherwise just predict themselves.
            weight.data *= 4 if name.endswith(("o.weight", ".q.weight")) else 1
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_a_model_learns_a_new_domain_and_runs_without_torch_as_it_did_with_it(
    family, tmp_path, talks, lessons, monkeypatch
):
    base = tiny_base(tmp_path / "base", family, lessons)
    folder = dialogue.train(
        talks, tmp_path / "model", base=base, rank=16, schedule=SCHEDULES[family], language="en"
    ).path
    base.rename(tmp_path / "moved")
    metrics = dialogue.evaluate(talks, model=folder).metrics
    assert metrics.keys() == {"joint_goal_accuracy", "slot_f1", "inform", "success", "bleu"}
    assert min(metrics.values()) >= 0.6, metrics

    asked = [lesson.prompt for lesson in lessons[::7]]
    ours, theirs = DialogueModel(folder).language, Network.of_folder(folder)
    for openings in (None, ["inform vessel" * (n % 2) for n in range(len(asked))]):
        written = ours.write(asked, openings)
        assert sum(a == b for a, b in zip(written, theirs.write(asked, openings), strict=True)) >= 0.9 * len(asked)
    assert all(text.startswith("inform vessel") for text in written[1::2])
    assert ours.write(asked[:6]) == [ours.write([prompt])[0] for prompt in asked[:6]]
    checks = [lesson.prompt for lesson in lessons[-8:]]
    assert ours.agree(checks) == pytest.approx(theirs.agree(checks), abs=0.05)
    assert json.loads((folder / "config.json").read_text())["domains"]["ferry"]["comparisons"]["leaves"] == ">="

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    said = b"A ferry to mull.\nAfter 13:00.\n/quit\nHello\n"
    done = cli("chat", "--db", tmp_path / "ferry_db.jsonl", "--model", folder, "--explain", stdin=said)
    assert re.search(r"ferry WHERE leaves >= '1\d:00' AND port = '[A-Z]\w+': \d rows?\n", done.stdout)
    assert done.stdout.splitlines()[-1] in {f"{row['vessel']} leaves at {row['leaves']}." for row in FERRIES}
    assert " torch" not in done.stderr


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_logits_are_for_answers_only_and_padding_changes_none(family, tmp_path, lessons):
    network = Network.of_base(str(tiny_base(tmp_path, family, lessons)), None).eval()
    asked, answers = [[5, 6, 7, 8, 9, 1], [10, 1]], [[11, 1], [12, 13, 14, 1]]
    alone = torch.cat([network([prompt], [answer]) for prompt, answer in zip(asked, answers, strict=True)])
    assert len(alone) == 6
    torch.testing.assert_close(network(asked, answers), alone, atol=1e-4, rtol=1e-4)
    if family == "t5":
        expected = network.model(torch.tensor(asked[:1]), labels=torch.tensor(answers[:1])).logits[0]
    else:
        expected = network.model(torch.tensor([asked[0] + answers[0]])).logits[0, 5:7]
    torch.testing.assert_close(alone[:2], expected, atol=1e-4, rtol=1e-4)


def test_a_base_that_cannot_write_is_refused(tmp_path, talks, lessons):
    base = tiny_base(tmp_path / "base", "t5", lessons)
    transformers.BertConfig(architectures=["BertModel"]).save_pretrained(base)
    with pytest.raises(ModelError, match="does not write text"):
        dialogue.train(talks, tmp_path / "model", base=base, language="en")


def test_the_commands_train_and_score(talks, lessons, tmp_path, capsys):
    base, model = tiny_base(tmp_path / "base", "t5", lessons), str(tmp_path / "model")
    options = ["--base", str(base), "--epochs=1", "--rate=0.01", "--checks=1", "--rank=2"]
    app(["train", "dialogue", str(talks), "-o", model, *options], standalone_mode=False)
    app(["eval", "dialogue", str(talks), "--model", model, "--no-replies", "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["dialogues"] == 24
