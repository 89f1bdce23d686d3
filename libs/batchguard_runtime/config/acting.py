"""The [clusters.X.acting] table: how far batchguard may go, and by which commands."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from batchguard_schedulers.custom import Commands
from batchguard_schedulers.hostlist import expand

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d{1,4}(?:\.\d+)?) *(d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ecs?)?) *")


def duration(text: str) -> float:
    """Seconds in `90s`, `30m`, `1h30m` or `2d`. Raises ValueError."""
    plain = text.strip().lower()
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in _PART.findall(plain))
    if _PART.sub("", plain) or not total:
        raise ValueError(f"{text!r} is not a duration such as 90s, 30m, 1h30m or 2d")
    return total


class Acting(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    max_nodes: Annotated[int, Meta(ge=0)] = 3
    max_percent: Annotated[float, Meta(ge=0, le=100)] = 5
    protected: str | tuple[str, ...] = ()  # host lists
    probation: str = ""  # the first hold, as a duration; empty leaves each release to a person
    attempts: Annotated[int, Meta(ge=1, le=10)] = 3
    watch_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 5  # between looks at drained nodes
    commands: Commands = Commands()

    def __post_init__(self) -> None:
        _ = self.protected_nodes, self.first_hold

    @property
    def protected_nodes(self) -> list[str]:
        lists = self.protected if isinstance(self.protected, str) else " ".join(self.protected)
        return [name for each in lists.split() for name in expand(each.strip(","))]

    @property
    def first_hold(self) -> float | None:
        return duration(self.probation) if self.probation else None
