"""JSON Lines."""

import json
from collections.abc import Iterator
from typing import TextIO

from retr.errors import InputError
from retr.limits import MAX_RECORD_BYTES
from retr.readers.rows import TOO_DEEP, BadRow, Row, to_row


def read_json_lines(text: TextIO, name: str) -> Iterator[Row | BadRow]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD_BYTES + 1), ""), 1):
        place = f"{name}, line {number}"
        if len(line) > MAX_RECORD_BYTES:
            raise InputError(f"{place}: the line is longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
        if line.isspace():
            continue
        try:
            yield to_row(place, json.loads(line.removeprefix("\ufeff")))  # Joined files have marks inside.
        except json.JSONDecodeError as error:
            yield BadRow(place, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1})", line)
        except RecursionError:
            yield BadRow(place, TOO_DEEP, line[:200])
        except ValueError:
            yield BadRow(place, "a number has too many digits", line[:200])
