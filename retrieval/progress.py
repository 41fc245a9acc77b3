"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, float, float | None], None]
"""Called with a stage's name, the documents that it has done, and their total if that is known."""


def no_progress(stage: str, done: float, total: float | None) -> None:
    pass
