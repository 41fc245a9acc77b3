"""Writes to the terminal. Users' text passes through `printable`, so it cannot act on the terminal."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from retr.progress import Progress

# Control characters, and those that reorder what follows them.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ACTIVE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LOGGED_PROGRESS_SECONDS = 30
_EXCERPT = 160


def printable(text: str) -> str:
    """One character for one, so that offsets still hold."""
    return _ACTIVE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def notice(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(self.format(record))


def to_json(value: Any) -> str:
    line = json.dumps(value, ensure_ascii=False, default=_plain)
    return _ACTIVE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def print_json(values: Iterable[Any]) -> None:
    for value in values:
        print(to_json(value))


def _plain(value: Any) -> Any:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return float(value) if hasattr(value, "as_integer_ratio") else str(value)


def cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return to_json(value)
    return "" if value is None else printable(str(value))


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    """A table on a terminal; in a pipe, tab-separated lines that nothing has been cut from."""
    if not sys.stdout.isatty():
        for row in [header, *rows] if header else rows:
            print("\t".join(cell(value).replace("\t", " ").replace("\n", " ") for value in row))
        return
    from rich.table import Column, Table

    rows = list(rows)
    columns = [Column(printable(name), overflow="fold") for name in header or [""] * len(rows[0])]
    table = Table(*columns, box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(table)


def print_metrics(metrics: Mapping[str, float], *, as_json: bool) -> None:
    if as_json:
        print_json([metrics])
    else:
        print_table(
            None, [(name, value if isinstance(value, int) else f"{value:.4f}") for name, value in metrics.items()]
        )


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def excerpt(text: str) -> str:
    """Short on a terminal, and whole in a pipe."""
    text = " ".join(text.split())
    return f"{text[:_EXCERPT]}…" if len(text) > _EXCERPT and sys.stdout.isatty() else text


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress_bar(unit: str) -> Iterator["Progress"]:
    """A bar with the rate and the time left; where standard error is a log, a line now and then."""
    if not sys.stderr.isatty():
        yield _ProgressLines(unit)
        return
    from rich import progress

    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "{task.fields[rate]}",
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=False) as bar:

        def update(stage: str, done: float, total: float | None) -> None:
            if not bar.tasks or bar.tasks[0].description != stage:
                for finished in bar.task_ids:
                    bar.remove_task(finished)
                bar.add_task(stage, total=total, rate="")
            task = bar.tasks[0]
            bar.update(task.id, completed=done, rate=_rate(task.speed or 0, unit))

        yield update


def _rate(speed: float, unit: str) -> str:
    return f"{speed:,.0f} {unit}/s" if speed >= 10 else f"{speed:.2g} {unit}/s"


class _ProgressLines:
    def __init__(self, unit: str) -> None:
        self._unit, self._stage = unit, ""
        self._began = self._printed = 0.0

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began, self._printed = stage, now, now
        elif now - self._printed > _LOGGED_PROGRESS_SECONDS and done:
            self._printed, rate = now, done / (now - self._began)
            if self._unit == "percent":
                notice(f"{stage}: {done:.0f}%, {(100 - done) / rate / 60:.1f} min left")
                return
            left = f" of {total:,.0f}, {(total - done) / rate / 60:.1f} min left" if total else ""
            notice(f"{stage}: {done:,.0f}{left}, {_rate(rate, self._unit)}")
