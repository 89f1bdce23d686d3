"""Ids, names and hosts, spelled the same from lsb.acct and from bjobs."""

from collections.abc import Iterable

LONGEST_NAME = 200  # a job without a name goes by its command, which may be a whole script


def identity(number: str, index: str, name: str) -> tuple[str, str]:
    """A task is `12[3]`. Its name ends in the array's range in one place, its index in another."""
    if index == "0":
        return number, name[:LONGEST_NAME]
    task = number if index.startswith("-") else f"{number}[{index}]"  # negative: several at once
    return task, (name.rpartition("[")[0] or name)[:LONGEST_NAME]


def allocation(entries: Iterable[str]) -> tuple[tuple[str, ...], int]:
    """The hosts and the number of slots in entries like `a`, `4*a` or `a@cluster`."""
    hosts: dict[str, None] = {}
    slots = 0
    for entry in entries:
        times, _, host = entry.rpartition("*")
        if host:
            hosts[host.partition("@")[0]] = None
            slots += int(times[:9] or 1)
    return tuple(hosts), slots
