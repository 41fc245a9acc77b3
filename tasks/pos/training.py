"""Trains a part-of-speech tagger."""

import gzip
import json
import os
from typing import Any

import numpy as np

from retr.arguments import require_positive
from retr.errors import UsageError
from retr.progress import Progress, no_progress
from retr.tasks.learning.batches import hold_out
from retr.tasks.learning.files import File, Files, each_file
from retr.tasks.learning.folder import Trained, prepare_output, publishing
from retr.tasks.learning.languages import language_of
from retr.tasks.learning.schedule import Schedule
from retr.tasks.pos.data import LAYERS, UNKNOWN, read_examples
from retr.tasks.pos.features import Vocabulary, normal
from retr.tasks.pos.lemmas import learn_rules
from retr.tasks.pos.tagger import LEXICON_FILE
from retr.tasks.pos.vectors import read_vectors

BILSTM_SCHEDULE = Schedule(epochs=30, batch_words=1000, head_rate=4e-3, encoder_rate=4e-3)
TRANSFORMER_SCHEDULE = Schedule(epochs=6, batch_words=1000, head_rate=1e-3, encoder_rate=5e-4)


def train(
    files: Files,
    output: str | os.PathLike[str],
    *,
    dev: Files = (),
    base: str | os.PathLike[str] | None = None,
    layers: int | None = None,
    rank: int = 32,
    vectors: File | None = None,
    schedule: Schedule | None = None,
    language: str | None = None,
    device: str | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Train a BiLSTM, or with `base` an adapter over that transformer. Called again after a stop, it resumes.

    Without `dev`, a tenth of the sentences is held out.
    """
    require_positive("layers", layers)
    require_positive("rank", rank)
    if vectors if base else layers:
        raise UsageError("Word vectors are for the BiLSTM, and layers for a transformer, which --base chooses.")
    schedule = schedule or (TRANSFORMER_SCHEDULE if base else BILSTM_SCHEDULE)
    examples, held = ([e for file in each_file(part) for e in read_examples(file, encoding)] for part in (files, dev))
    if not held:
        examples, held = hold_out(examples, "sentence")
    vector_words, table = read_vectors(vectors) if vectors else ([], np.zeros((0, 1), np.float32))
    words = [word for example in examples for word in example.words]
    vocabulary = Vocabulary.learn([] if base else words, vector_words)
    config: dict[str, Any] = {"language": language_of([example.words for example in examples], language), "base": None}
    config |= {layer: sorted({tag for each in examples for tag in each.tags(layer)} - {UNKNOWN}) for layer in LAYERS}
    lexicon = {
        "features": vocabulary.features,
        "vector_words": vector_words,
        "seen": sorted(set(map(normal, set(words)))),
        "lemmas": learn_rules(examples),
    }
    folder = prepare_output(output)

    import torch

    from retr.tasks.learning.adapter import AdaptedEncoder
    from retr.tasks.learning.loop import choose_device, fit
    from retr.tasks.pos.course import PosCourse
    from retr.tasks.pos.network import BiLstm, Network

    place = choose_device(device)
    torch.manual_seed(schedule.seed)
    encoder = AdaptedEncoder(base, layers=layers, rank=rank) if base else BiLstm(vocabulary, table)
    if isinstance(encoder, AdaptedEncoder):
        config |= {"base": (encoder.ref.revision, layers), "rank": rank}
    network = Network(encoder, sum(len(config[layer]) for layer in LAYERS)).to(place)
    score = fit(PosCourse(network, config, lexicon, (examples, held), schedule.batch_words), schedule, folder, progress)
    with publishing(folder, "pos", config) as draft:
        config |= {"base": encoder.save(draft) if base else None, "dev_score": round(score, 4)}
        network.save(draft)
        (draft / LEXICON_FILE).write_bytes(gzip.compress(json.dumps(lexicon).encode(), mtime=0))
    return Trained(folder, score)
