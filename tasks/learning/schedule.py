"""How long and how fast to train."""

from dataclasses import dataclass

from retr.arguments import require_positive


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    batch_words: int
    head_rate: float
    encoder_rate: float
    minutes: float | None = None
    """Wind down by then, even if epochs are left."""
    checks: int = 8
    """How often to score the dev set, at even intervals."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_words", "head_rate", "encoder_rate", "minutes", "checks"):
            require_positive(name, getattr(self, name))
