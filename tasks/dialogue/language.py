"""What the dialogue steps need of a language model, whichever runtime it is on."""

from collections.abc import Sequence
from typing import Protocol

from tokenizers import Tokenizer

from retr.tasks.dialogue.prompts import NO, YES

LONGEST_PROMPT = 400  # Tokens. A prompt ends with what matters most, so a longer one loses its start.
LONGEST_ANSWER = 80


class Language(Protocol):
    def write(self, prompts: Sequence[str], openings: Sequence[str] | None = None) -> list[str]:
        """The likeliest answer to each prompt, word by word. An answer begins with its opening, if it has one."""

    def agree(self, prompts: Sequence[str]) -> list[float]:
        """The probability of yes, against no."""


class Tokens:
    """Text to tokens and back. The end token closes a prompt and an answer in both families of model."""

    def __init__(self, tokenizer: Tokenizer, end: int) -> None:
        self.tokenizer, self.end = tokenizer, end
        self.verdicts = [ids[0] for ids in self.openings([NO, YES])]

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        return [[*ids[1 - LONGEST_PROMPT :], self.end] for ids in self.openings(texts)]

    def answers(self, texts: Sequence[str]) -> list[list[int]]:
        return [[*ids, self.end][:LONGEST_ANSWER] for ids in self.openings(texts)]

    def openings(self, texts: Sequence[str]) -> list[list[int]]:
        return [one.ids for one in self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]

    def text(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(ids[: ids.index(self.end)] if self.end in ids else ids))).strip()
