"""What an accounting record's codes and requests say of an attempt."""

import re
from functools import lru_cache
from typing import NamedTuple

from batchguard_events.jobs import Outcome
from batchguard_schedulers.gridengine.units import time_limit

# By the `failed` field: see sge_status(5), and Open Cluster Scheduler's sge_diagnostics(1).
_CODES: dict[Outcome, tuple[int, ...]] = {
    "node-failed": (*range(1, 12), 13, 15, 18, 19, 20, 21, 31, 34, 36, 39),
    "failed": (26, 27, 28, 29, 30, 32, 33, 35, 38),
    "requeued": (24, 25),
    "limit": (37, 44, 46, 47),  # from 44 on, Univa's
    "cancelled": (22,),
}
_BY_CODE = {code: outcome for outcome, codes in _CODES.items() for code in codes}
_RAN = (0, 12, 14, 16)  # to its own end; at most the tidying up went wrong
_SIGNALLED = (17, 100)
# By 128 + signal. No qdel sends these; any other signal may be one.
_BY_SIGNAL: dict[int, Outcome] = {
    **dict.fromkeys((132, 133, 134, 135, 136, 139, 141, 159), "failed"),
    **dict.fromkeys((152, 153), "limit"),
}
_DAEMONS = ("execd", "qmaster", "sge_execd", "sge_qmaster")

_WALL = re.compile(r"[ ,][hs]_rt=([\d:.]+)")
_HOSTNAME = re.compile(r"[ ,]hostname=([^ ,]+)")
_QUEUES = re.compile(r" -(?:master)?q (\S+)")
_NEGATED = re.compile(r"!\([^()]*\)|![^|&()]*")
_TERM = re.compile(r"[^|&()]+")


class Request(NamedTuple):
    wall: int | None  # the first limit to strike
    hosts: tuple[str, ...]  # names and wildcards; neither host groups nor hosts to avoid

    def chose(self, host: str) -> bool:
        """A wildcard is a class of hosts, unless it spells this one out."""
        short = host.partition(".")[0].lower()
        return any(short in each or not ("*" in each or "?" in each) for each in self.hosts)


@lru_cache(maxsize=4096)
def request_of(category: str) -> Request:
    """From a category such as `-q all.q@wn01 -l h_rt=600 -soft -l hostname=wn02`."""
    category = f" {category}"
    walls = map(time_limit, _WALL.findall(category.partition(" -soft")[0]))
    places = _HOSTNAME.findall(category)
    for queues in _QUEUES.findall(category):
        places += [queue.partition("@")[2] for queue in queues.split(",")]
    terms = (term for place in places for term in _TERM.findall(_NEGATED.sub("", place)))
    return Request(
        min(filter(None, walls), default=None),
        tuple(term.lower() for term in terms if not term.startswith("@")),
    )


def outcome_of(failed: int, status: int, out_of_time: bool, deleted_by: str) -> Outcome:
    if failed in _RAN and not status:
        return "ok"
    known = _BY_CODE.get(failed)
    if known == "requeued":
        return known
    if out_of_time and known != "node-failed":
        return "limit"
    user, at, _ = deleted_by.partition("@")
    if at and user not in _DAEMONS:
        return "cancelled"
    if failed in _RAN:
        return "failed"
    if failed in _SIGNALLED:
        return _BY_SIGNAL.get(status, "unknown")
    return known or "unknown"
