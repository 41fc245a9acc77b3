"""Hands a command's options to the SDK, whose keywords have the same names."""

from typing import Any

import typer

_ABOUT_OUTPUT = ("output", "as_json", "save")


def passed_on(context: typer.Context, *own: str) -> dict[str, Any]:
    """All that have a value, but those that the command uses itself."""
    given = ((name, value) for name, value in context.params.items() if value is not None)
    return {name: value for name, value in given if name not in (*own, *_ABOUT_OUTPUT)}
