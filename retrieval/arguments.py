"""Checks of the numbers that callers give."""

from numbers import Integral
from typing import Any

from retr.errors import UsageError
from retr.limits import MAX_K


def require_count(name: str, value: Any, least: int, most: int = MAX_K) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"{name} is {value!r}, and must be a whole number from {least} to {most:,}.")


def require_share(name: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        raise UsageError(f"{name} is {value}, and must be from 0 to 1.")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not value > 0:
        raise UsageError(f"{name} is {value}, and must be more than 0.")
