"""Stores a tiny index in the present format, with a model folder of every kind. Run it once for each new format:

PYTHONPATH=tests python tests/formats/make.py
"""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import retr
from ferries import FERRIES, ferry_talks
from formats.observing import observe
from retr.indexers import merging, vectors
from retr.indexers.manifest import FORMAT_VERSION
from retr.tasks import coref, dialogue, pos, similarity
from retr.tasks.coref import network as linking
from retr.tasks.dialogue.data import read_dialogues
from retr.tasks.dialogue.delexicalising import label
from retr.tasks.dialogue.lessons import make_lessons
from retr.tasks.dialogue.tables import Table
from retr.tasks.learning.schedule import Schedule
from retr.tasks.pos import network as tagging
from support import VOCABULARY, sentence, write_jsonl

QUICK = Schedule(epochs=4, batch_words=100, head_rate=2e-3, encoder_rate=1e-2, checks=1)
random = Random(0)


def bert():
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *VOCABULARY, "ada", "bo", "met", "saw", "she", "he", "."]
    transformers.BertTokenizer(
        {w: n for n, w in enumerate([*words, "the", "##d"])}, model_max_length=64
    ).save_pretrained("bert")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "max_position_embeddings": 64}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(words) + 2, num_hidden_layers=1, **sizes)
    ).save_pretrained("bert")
    return "bert"


def gpt2(talks):
    lessons = make_lessons(label(read_dialogues(talks), {"ferry": Table("", FERRIES)})).values()
    tokenizer = Tokenizer(models.WordLevel(unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    texts = [text for own in lessons for lesson in own for text in (lesson.prompt, lesson.answer)]
    tokenizer.train_from_iterator(texts, trainers.WordLevelTrainer(special_tokens=["<pad>", "</s>", "<unk>"]))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="</s>").save_pretrained("gpt2")
    sizes = {"n_embd": 48, "n_layer": 1, "n_head": 4, "n_inner": 48, "n_positions": 768, "initializer_range": 0.2}
    config = transformers.GPT2Config(vocab_size=tokenizer.get_vocab_size(), eos_token_id=1, bos_token_id=1, **sizes)
    model = transformers.GPT2LMHeadModel(config)
    model.transformer.wpe.weight.data.zero_()
    model.save_pretrained("gpt2")
    return "gpt2"


def train():
    linking._WORD = linking._END = linking._SPAN = linking._SMALL = 32
    tagging._FEATURE, tagging._INPUT, tagging._HIDDEN, tagging.BiLstm.width = 4, 16, 16, 32
    base, talks = bert(), write_jsonl(Path("talks.jsonl"), ferry_talks(24))
    texts = [sentence(random, 4) for _ in range(60)]
    pairs = [(text, text[:-6] if n % 2 else texts[n - 1], n % 2) for n, text in enumerate(texts)]
    for kind in ("encoder", "reranker"):
        similarity.train(pairs, kind, kind=kind, base=base, learning_rate=0.003)
    Path("tagged").write_text("\n\n".join(f"the DET DT\n{w} NOUN NN\nstoned VERB VBD" for w in VOCABULARY))
    pos.train("tagged", "pos", base=base, rank=2, schedule=replace(QUICK, epochs=30, head_rate=0.02), language="en")
    pos.train("tagged", "kept/bilstm", schedule=replace(QUICK, epochs=20, head_rate=0.02), language="en")
    story = [["ada", "met", "bo", "."], ["she", "saw", "bread", "."]]
    stories = write_jsonl(Path("stories.jsonl"), [{"sentences": story, "clusters": [[[0, 0], [4, 4]]]}] * 60)
    coref.train(
        stories,
        "coref",
        base=base,
        rank=2,
        max_width=2,
        schedule=replace(QUICK, epochs=12, head_rate=0.01),
        language="en",
    )
    schedule = replace(QUICK, epochs=40, batch_words=300, head_rate=0.008)
    table = write_jsonl(Path("kept/ferry.jsonl"), FERRIES)
    dialogue.train(talks, "dialogue", db=[table], base=gpt2(talks), rank=16, schedule=schedule, language="en")


def build():
    stages = "coref=coref,pos=pos,dialogue=dialogue"
    options = {"model": "encoder", "reranker": "reranker", "chunk_tokens": 24, "quantise": False, "language": "en"}
    index = retr.Index.create("kept/index", enrich=stages, **options)
    vectors.APPROXIMATE_FROM, merging.MAX_MERGE_BYTES = (
        40,
        0,
    )  # So that it has a FAISS file, two segments and a deletion.
    typed = [
        {"id": n, "text": sentence(random, 3 + n), "year": 2000 + n, "price": n / 4, "day": f"2024-01-{n + 1:02}"}
        for n in range(30)
    ]
    index.add(
        [
            *typed,
            {"id": "odd", "title": "花园 PS-LX350H", "text": "ada met bo. she saw the river stoned.", "year": "?"},
        ],
        source="typed",
    )
    index.delete([3])
    talk = ferry_talks(1)[0]["turns"]
    said = [{"speaker": turn["speaker"], "text": turn["text"]} for turn in talk]
    own = {"id": "own", "text": typed[0]["text"], "tags": ["a", "é"], "vector": index.snapshot().vector_of(0).tolist()}
    index.add([{"id": "talk", "turns": said, "shop": {"city": "Köln"}}, own], vectors="vector", source="more")
    index.store_tuning(retr.Tuning(0.5, 0.2, 10))
    asked = [row["text"][:-3] for row in typed[:3]]
    index.store_matcher(index.match(asked, labels=[(n, n, 1) for n in range(3)]).matcher)


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name(f"format-{FORMAT_VERSION}")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        train()
        build()
        Path("kept/seen.json").write_text(json.dumps(observe(Path(work, "kept/index"))))
        shutil.make_archive(archive, "xztar", "kept")
