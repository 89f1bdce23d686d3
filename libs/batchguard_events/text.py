"""Users' text, made safe to show."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """`text` on one line, with terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """The lines of a table, the headers first. Numbers are set to the right; None is a dash."""
    padded = []
    for header, *values in zip(headers, *rows, strict=True):
        cells = [header, *("-" if value is None else printable(str(value)) for value in values)]
        width = min(60, max(map(len, cells)))  # one long cell must not widen every line
        numeric = any(isinstance(value, int | float) for value in values)
        padded.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
