"""Converts a language model and its adapter for `retr.models.writer`, and checks it against the original."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from onnx import helper
from tokenizers import Tokenizer

from retr.errors import ModelError
from retr.models.catalog import MAX_TOKENS
from retr.models.convert import stepwise
from retr.models.convert.calibrate import Floats, choose_recipes, linear_layers
from retr.models.convert.checked import MIN_FIDELITY, MIN_FLOAT_FIDELITY, fidelity
from retr.models.convert.graph import CONTRIB, Graph
from retr.models.convert.parts import bare_tokenizer, merge_adapter
from retr.models.convert.probes import read_probes
from retr.models.convert.quantise import halve_embeddings, overflow_test, quantise
from retr.models.runtime import MODEL_FILE, OVERFLOW_FILE, SPEC_FILE, TOKENIZER_FILE, Feed, Spec, open_session
from retr.models.words import Base
from retr.models.writer import ENDS_FILE, STEP_FILE, Writer

_BLOCK = 128
_PROBES, _STEPS, _LONGEST = 6, 8, 128


def load_language_model(location: str, revision: str | None) -> tuple[Any, Tokenizer, int]:
    """The model, its tokenizer, and the token that ends a text."""
    config = transformers.AutoConfig.from_pretrained(location, revision=revision)
    wrapped = transformers.AutoTokenizer.from_pretrained(location, revision=revision)
    is_causal = any(name.endswith(("CausalLM", "LMHeadModel")) for name in config.architectures or ())
    if wrapped.eos_token_id is None or not (config.is_encoder_decoder or is_causal):
        raise ValueError("it does not write text, as a T5-style or GPT-2-style model does")
    family = transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForSeq2SeqLM
    tokenizer = bare_tokenizer(wrapped)
    return family.from_pretrained(location, revision=revision, dtype=torch.float32), tokenizer, wrapped.eos_token_id


def load_adapted(folder: Path) -> tuple[Any, Tokenizer, int]:
    base = Base.of(folder)
    model, tokenizer, end = load_language_model(base.location(folder), base.revision)
    merge_adapter(model, folder)
    return model.eval(), tokenizer, end


def convert(source: Path, folder: Path, *, quantised: bool) -> None:
    model, tokenizer, end = load_adapted(source)
    start = model.config.decoder_start_token_id if model.config.is_encoder_decoder else end
    (folder / ENDS_FILE).write_text(json.dumps({"start": start, "end": end}))
    overflow_test().save(folder / OVERFLOW_FILE)
    texts = [tokenizer.encode(passage, add_special_tokens=False).ids[:_LONGEST] for _, passage in read_probes()]
    prompts = [[*ids, end] for ids in texts[:_PROBES]]
    answers = np.array([[start, *np.resize(ids, _STEPS - 1)] for ids in texts[:_PROBES]])
    expected = np.concatenate([_logits(model, *pair) for pair in zip(prompts, answers.tolist(), strict=True)])

    def save_and_check(read: Graph, step: Graph) -> float:
        read.save(folder / MODEL_FILE)
        step.save(folder / STEP_FILE)
        decoding = Writer(open_session(folder), folder).begin(prompts)
        logits = np.stack([decoding.logits_after(tokens) for tokens in answers.T.copy()], axis=1)
        return fidelity(_relative(logits.reshape(expected.shape)), _relative(expected))

    (read, step), share = stepwise.build(model, MAX_TOKENS), 1.0
    feeds = [{"ids": np.array([[*ids, end]])} for ids in texts[_PROBES:]]
    for faster in _readers(read, feeds, folder / MODEL_FILE) if quantised else ():
        if (agreement := save_and_check(halve_embeddings(faster), halve_embeddings(_in_blocks(step)))) >= MIN_FIDELITY:
            break
    else:
        share, agreement = 0.0, save_and_check(read, step)
        if not agreement >= MIN_FLOAT_FIDELITY:
            raise ModelError("its ONNX form does not give the outputs that the original gives")
    spec = Spec("writer", MAX_TOKENS, "", "", False, None, expected.shape[1], agreement, share)
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    (folder / SPEC_FILE).write_text(json.dumps(asdict(spec), indent=1))


def _readers(read: Graph, feeds: list[Feed], scratch: Path) -> Iterator[Graph]:
    """The fastest first."""
    yield quantise(read, choose_recipes(read, feeds, scratch))
    yield _in_blocks(read)


def _logits(model: Any, prompt: list[int], answer: list[int]) -> Floats:
    with torch.inference_mode():
        if model.config.is_encoder_decoder:
            output = model(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([answer]))
        else:
            output = model(input_ids=torch.tensor([prompt[:-1] + answer]))
    return np.asarray(output.logits[0, -len(answer) :].numpy())


def _relative(logits: Floats) -> Floats:
    """A constant added to every logit changes nothing."""
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def _in_blocks(exact: Graph) -> Graph:
    """In int8, with a scale for each block of one row, so that no row of a batch affects another."""
    graph = exact.copy()
    for node in (node for nodes in linear_layers(graph).values() for node in nodes):
        inputs, outputs = graph.weights[node.input[1]].shape
        if inputs % _BLOCK == 0:
            blocks = graph.weights[node.input[1]].T.reshape(outputs, -1, _BLOCK)
            scales = np.maximum(np.abs(blocks).max(axis=2, keepdims=True), np.float32(1e-12)) / np.float32(127)
            integers = (np.rint(blocks / scales) + 128).astype(np.uint8)
            names = [node.input[0], graph.constant(integers), graph.constant(scales[..., 0])]
            sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
            node.CopyFrom(helper.make_node("MatMulNBits", names, list(node.output), domain=CONTRIB, **sizes))
    return graph
