"""Where a job ran, and where its user asked it to run."""

import re
from collections.abc import Iterable, Mapping

from batchguard_schedulers.hostlist import MOST_NAMES

_NAMING_HOSTS = ("nodes", "select", "host", "vnode", "hostlist")  # not neednodes: Maui rewrites it
_SEPARATOR = re.compile("[+:,]")
_DOMAIN_OR_VNODE = re.compile(r"[.\[]")


def allocation(exec_host: str) -> tuple[tuple[str, ...], int]:
    """The hosts and the number of cores in `a/0+a/1`, `a/0*8+b/0*8` or `a/0-3,7`."""
    if exec_host.count("+") >= MOST_NAMES:
        raise ValueError(f"the host list has more than {MOST_NAMES:,} names")
    hosts: dict[str, None] = {}
    cores = 0
    for entry in exec_host.split("+"):
        host, _, slots = entry.partition("/")
        if host:
            hosts[host.partition(":")[0]] = None
            cores += 1 if slots.isdigit() else slot_count(slots)
    return tuple(hosts), min(cores, 2**32)


def slot_count(slots: str) -> int:
    """The number of cores in `0*8` or `0-3,7`."""
    if "*" in slots:
        return int(slots.partition("*")[2])
    spans = (span.partition("-") for span in slots.split(","))
    return sum(int(last) - int(first) + 1 if last else 1 for first, _, last in spans)


def named_hosts(request: Mapping[str, str]) -> frozenset[str]:
    """Words in a Resource_List that may be hosts. Torque spells a property the same way."""
    names = set()
    for resource in _NAMING_HOSTS:
        for part in _SEPARATOR.split(request.get(resource, "")):
            key, _, name = part.rpartition("=")
            if key in ("", "host", "vnode") and name and not name.isdigit():
                names.add(_short(name))
    return frozenset(names)


def is_pinned(nodes: Iterable[str], named: frozenset[str]) -> bool:
    return any(_short(node) in named for node in nodes)


def _short(name: str) -> str:
    return _DOMAIN_OR_VNODE.split(name, 1)[0].lower()
