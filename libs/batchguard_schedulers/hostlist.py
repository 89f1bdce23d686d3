"""Host lists such as `wn[01-04,07],gpu1`."""

import re
from collections.abc import Iterable
from itertools import product
from math import prod

MOST_NAMES = 100_000
LONGEST_NAME = 253

# Nothing that NodeSet would take for a group, a wildcard or a set operator.
_NAME = re.compile(rf"[\w.-]{{1,{LONGEST_NAME}}}", re.ASCII)
_TERM = re.compile(r"(?:[\w.-]++|\[[\d,-]++\])++", re.ASCII)
_LIST = re.compile(rf"{_TERM.pattern}(?:,{_TERM.pattern})*+", re.ASCII)
_BRACKETS = re.compile(r"[\[\]]")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?")


def expand(text: str, most: int = MOST_NAMES) -> tuple[str, ...]:
    """The names in a host list, each once, in the order written. Raises ValueError.

    NodeSet cannot do this: it refuses `wn[01-128]` and `n[1-2][3-4]`, which Slurm takes.
    """
    if _NAME.fullmatch(text):
        return (text,)
    if text and not _LIST.fullmatch(text):
        raise ValueError(f"{text[:60]!r} is not a host list")
    names: list[str] = []
    for term in _TERM.finditer(text):
        parts = _BRACKETS.split(term[0])
        if sum(map(len, parts[::2])) + len(parts) // 2 > LONGEST_NAME:
            raise ValueError(f"a host name is longer than {LONGEST_NAME} characters")
        brackets = [list(map(_range, part.split(",", most))) for part in parts[1::2]]
        if len(names) + prod(sum(len(span) for span, _ in each) for each in brackets) > most:
            raise ValueError(f"the list has more than {most:,} names")
        numbers = [[str(n).zfill(width) for span, width in each for n in span] for each in brackets]
        names += map("%s".join(parts[::2]).__mod__, product(*numbers))
    return tuple(dict.fromkeys(names))


def _range(text: str) -> tuple[range, int]:
    """The numbers in `08-11`, and the width to which they are padded."""
    match = _RANGE.fullmatch(text)
    if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ValueError(f"the list has a bad range, {text[:60]!r}")
    return span, len(match[1])


def fold(names: Iterable[str]) -> str:
    """A short host list. Names that no host list can hold follow it as they are."""
    plain: list[str] = []
    odd: list[str] = []
    for name in dict.fromkeys(names):
        (plain if _NAME.fullmatch(name) else odd).append(name)
    if len(plain) > 1:
        from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

        try:
            plain = [str(NodeSet.fromlist(plain, resolver=RESOLVER_NOGROUP))]
        except NodeSetException:  # such as a number too long for a range
            plain.sort()
    return ",".join(plain + odd)
