"""The language model in torch: T5-style or GPT-2-style, with low-rank changes to its linear layers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from retr.models.convert.writing import load_adapted, load_language_model
from retr.tasks.dialogue.language import LONGEST_ANSWER, Tokens
from retr.tasks.learning.bases import half_precision, loading
from retr.tasks.learning.batches import by_length
from retr.tasks.learning.lowrank import Adapter

Ids = Sequence[Sequence[int]]

_REACH = 4.0
_BATCH_TOKENS = {"cuda": 200_000, "cpu": 4_000}
# cuDNN's kernel is built anew for every shape of batch.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, tokenizer: Tokenizer, end: int) -> None:
        super().__init__()
        self.model, self.tokens = model, Tokens(tokenizer, end)
        self.has_encoder: bool = model.config.is_encoder_decoder
        self.model.requires_grad_(False)
        for name, layer in self.model.named_modules():
            if name.endswith("relative_attention_bias"):  # The fast kernels refuse T5's bias in its own layout.
                layer.register_forward_hook(lambda _, given, bias: bias.movedim(-1, 0).contiguous().movedim(0, -1))

    @classmethod
    def of_base(cls, location: str, revision: str | None) -> "Network":
        with loading(f"{location!r} as a base"):
            return cls(*load_language_model(location, revision))

    @classmethod
    def of_folder(cls, folder: Path) -> "Network":
        with loading(f"the model in {folder}"):
            return cls(*load_adapted(folder))

    def adapt(self, rank: int) -> None:
        """Each change is in proportion to its weight: in T5 some layers' weights are twenty times others'."""
        self.adapter = Adapter(self.model, rank, lambda layer: _REACH * float(layer.weight.std()))

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        # Dropout takes a third of a CPU's time, and a CPU makes too few passes to need it.
        self.model.train(mode and self.model.device.type != "cpu")
        return self

    def forward(self, prompts: Ids, answers: Ids) -> torch.Tensor:
        """Logits for each token of each answer, in order, and for no token of a prompt."""
        if self.has_encoder:
            start = self.model.config.decoder_start_token_id
            inputs = self._padded(prompts)
            inputs["decoder_input_ids"] = self._padded([[start, *answer[:-1]] for answer in answers])["input_ids"]
            firsts = [0] * len(prompts)
        else:
            inputs = self._padded([[*prompt, *answer[:-1]] for prompt, answer in zip(prompts, answers, strict=True)])
            firsts = [len(prompt) - 1 for prompt in prompts]
        width = inputs.get("decoder_input_ids", inputs["input_ids"]).shape[1]
        places = np.concatenate([row * width + firsts[row] + np.arange(len(ids)) for row, ids in enumerate(answers)])
        wanted = torch.from_numpy(places).to(self.model.device)
        # Only these places reach the output layer, which is the widest by far.
        hook = self.model.get_output_embeddings().register_forward_pre_hook(
            lambda _, given: given[0].flatten(0, 1).index_select(0, wanted)
        )
        with hook, self._running():
            return self.model(**inputs, use_cache=False).logits.float()

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def write(self, prompts: Sequence[str], openings: Sequence[str] | None = None) -> list[str]:
        asked, begun = self.tokens.prompts(prompts), self.tokens.openings(openings or [""] * len(prompts))
        texts = [""] * len(prompts)
        for batch in by_length(list(map(len, asked)), _BATCH_TOKENS.get(self.model.device.type, 4_000)):
            inputs = self._padded([asked[at] for at in batch], on_left=not self.has_encoder)
            first = 1 if self.has_encoder else inputs["input_ids"].shape[1]
            forcing = _Forcing(self._padded([begun[at] for at in batch]), first)
            with self._running():
                written = self.model.generate(
                    **inputs,
                    max_new_tokens=LONGEST_ANSWER,
                    do_sample=False,
                    num_beams=1,
                    eos_token_id=self.tokens.end,
                    pad_token_id=self.tokens.end,
                    logits_processor=transformers.LogitsProcessorList([forcing]),
                )
            for at, ids in zip(batch, written[:, first:].tolist(), strict=True):
                texts[at] = self.tokens.text(ids)
        return texts

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def agree(self, prompts: Sequence[str]) -> list[float]:
        asked, chances = self.tokens.prompts(prompts), np.zeros(len(prompts))
        for batch in by_length(list(map(len, asked)), _BATCH_TOKENS.get(self.model.device.type, 4_000)):
            logits = self([asked[at] for at in batch], [[self.tokens.end]] * len(batch))
            chances[batch] = logits[:, self.tokens.verdicts].softmax(-1)[:, 1].cpu().numpy()
        return list(map(float, chances))

    @contextmanager
    def _running(self) -> Iterator[None]:
        is_exact = self.model.device.type == "cpu" and not self.training
        with (
            nullcontext() if is_exact else half_precision(self.model.device),
            sdpa_kernel(_KERNELS),
        ):
            yield

    def _padded(self, rows: Ids, *, on_left: bool = False) -> dict[str, Any]:
        lengths = np.array([[len(row)] for row in rows])
        width = -(-int(lengths.max()) // 8) * 8  # A GPU's matrix units want multiples of eight.
        mask = np.arange(width)[:: -1 if on_left else 1] < lengths
        ids = np.full(mask.shape, self.tokens.end, np.int64)
        ids[mask] = np.concatenate(rows)
        arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in arrays.items()}


class _Forcing:
    """Makes each answer begin with its opening."""

    def __init__(self, openings: dict[str, Any], first: int) -> None:
        self._ids, self._mask, self._first = openings["input_ids"], openings["attention_mask"], first

    def __call__(self, written: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        step = written.shape[1] - self._first
        if step >= self._ids.shape[1]:
            return scores
        return scores.scatter_add(1, self._ids[:, step, None], 1e6 * self._mask[:, step, None].to(scores.dtype))
