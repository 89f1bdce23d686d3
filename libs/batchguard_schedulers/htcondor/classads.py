"""ClassAds in their long form: one `Name = value` a line."""

import re
from collections.abc import Iterable

# Values as written, by lower-case name: HTCondor ignores the case of names, and keeps the user's.
Ad = dict[str, str]


def pattern_for(names: Iterable[str]) -> re.Pattern[str]:
    """Finds those attributes, each after a newline. A value cannot hold one."""
    return re.compile(rf"\n({_choice(sorted(map(str.lower, names)))}) = (.*)", re.I | re.ASCII)


def _choice(words: list[str]) -> str:
    """`a|b|...` with common beginnings shared, so that most lines are passed over at once."""
    endings: dict[str, list[str]] = {}
    for word in words:
        endings.setdefault(word[:1], []).append(word[1:])
    branches = [first + _choice(rest) if first else "" for first, rest in endings.items()]
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def ad_of(pairs: Iterable[tuple[str, str]]) -> Ad:
    """Of a repeated attribute, the last is current."""
    return {name.lower(): value for name, value in pairs}


def string(value: str | None) -> str:
    """A string literal's text; empty for anything else. Only the quote is ever escaped."""
    if value and value[0] == '"':
        return value.rstrip()[1:-1].replace('\\"', '"')
    return ""


def integer(value: str | None) -> int | None:
    """None for `undefined`, an expression or anything else that is no 64-bit whole number."""
    if value and len(value) < 19:
        try:
            return int(value)
        except ValueError:
            pass
    return None


def real(value: str | None) -> float | None:
    try:
        number = float(value or "")
    except ValueError:
        return None
    return number if 0 <= number < 1e18 else None


def true(value: str | None) -> bool:
    return value is not None and value.strip().lower() == "true"
