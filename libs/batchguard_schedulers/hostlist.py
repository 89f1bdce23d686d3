"""Host lists such as `wn[01-04,07],gpu1`. ClusterShell is imported only when one is folded."""

import re
from collections.abc import Iterable
from functools import lru_cache
from math import prod

MOST_NAMES = 100_000
LONGEST_NAME = 253

# Nothing that NodeSet would take for a group, a wildcard or a set operator.
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_TERM = re.compile(r"(?:[\w.-]++|\[[\d,-]++\])++", re.ASCII)
_LIST = re.compile(rf"{_TERM.pattern}(?:,{_TERM.pattern})*+", re.ASCII)
_BRACKETS = re.compile(r"\[(.*?)\]")
_RANGE = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?")


def expand(text: str) -> tuple[str, ...]:
    """The names in a host list, each once, in the order of its terms. Raises ValueError."""
    if not text:
        return ()
    if not _LIST.fullmatch(text):
        raise ValueError(f"{text[:60]!r} is not a host list")
    terms = _TERM.findall(text)
    sizes = []
    total = 0
    for term in terms:
        sizes.append(_size(term))
        total += sizes[-1]
        if total > MOST_NAMES:
            raise ValueError(f"the host list has more than {MOST_NAMES:,} names")
    names: list[str] = []
    for term, size in zip(terms, sizes, strict=True):
        names += (term,) if "[" not in term else _small(term) if size <= 64 else _names(term)
    return tuple(dict.fromkeys(names))


def fold(names: Iterable[str]) -> str:
    """A short host list. Names that no host list can hold follow it as they are."""
    plain, odd = [], []
    for name in dict.fromkeys(names):
        foldable = len(name) <= LONGEST_NAME and _NAME.fullmatch(name)
        (plain if foldable else odd).append(name)
    if len(plain) > 1:
        from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

        try:
            plain = [str(NodeSet.fromlist(plain, resolver=RESOLVER_NOGROUP))]
        except NodeSetException:  # such as a number too long for a range
            plain.sort()
    return ",".join(plain + odd)


def _size(term: str) -> int:
    """How many names a term stands for, without making them."""
    shortest, brackets = _BRACKETS.subn("0", term)
    if len(shortest) > LONGEST_NAME:
        raise ValueError(f"a host name is longer than {LONGEST_NAME} characters")
    if not brackets:
        return 1
    return prod(sum(map(_span, ranges.split(","))) for ranges in _BRACKETS.findall(term))


def _span(text: str) -> int:
    match = _RANGE.fullmatch(text)
    if not match or (span := int(match[2] or match[1]) - int(match[1]) + 1) < 1:
        raise ValueError(f"the host list has a bad range, {text[:60]!r}")
    return span


def _names(term: str) -> tuple[str, ...]:
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return tuple(NodeSet(term, resolver=RESOLVER_NOGROUP))
    except NodeSetException as error:
        raise ValueError(f"bad host list: {str(error)[:100]}") from None


_small = lru_cache(maxsize=4096)(_names)
