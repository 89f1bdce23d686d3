"""Output for people and for scripts. Colour appears on a terminal only."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import msgspec

from batchguard_events.errors import BatchguardError
from batchguard_events.text import columns

_encode_lines = msgspec.json.Encoder().encode_lines


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Rich's own take a millisecond a row, and ours may have 100,000."""
    long_table(headers, [rows])


def long_table(headers: Sequence[str], parts: Iterable[Iterable[Sequence[object]]]) -> None:
    """Print a table that need not fit in memory. Each part has column widths of its own."""
    for number, rows in enumerate(parts):
        head, *body = columns(headers, rows)
        if not number:
            click.secho(head, bold=True)
        sys.stdout.write("".join(f"{line}\n" for line in body))


def save(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BatchguardError(f"{path}: {error.strerror}") from None


def json_lines(objects: Iterable[object]) -> None:
    sys.stdout.buffer.write(_encode_lines(objects))
    sys.stdout.buffer.flush()
