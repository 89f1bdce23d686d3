"""Which queues a waiting job's requests allow."""

from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cached_property

from batchguard_schedulers.gridengine.client import environment, output
from batchguard_schedulers.site import Site


def matches(name: str, expression: str) -> bool:
    """Wildcards joined by `|`, `&` and `!`. Brackets are understood around a whole expression."""
    if expression.startswith("!(") and expression.endswith(")"):
        return not matches(name, expression[2:-1].replace("(", ""))
    return any(
        all(fnmatchcase(name, term.strip("!() ")) != ("!" in term) for term in option.split("&"))
        for option in expression.split("|")
    )


class Placement:
    """Works each distinct request out once: a long queue holds few."""

    def __init__(self, site: Site, instances: list[str]) -> None:
        self.site = site
        self.hosts: dict[str, list[str]] = defaultdict(list)
        for instance in instances:
            queue, _, host = instance.partition("@")
            self.hosts[queue].append(host)
        self._known: dict[tuple[object, ...], tuple[str, ...]] = {}
        self._members: dict[str, set[str]] = {}

    def queues(self, wanted: tuple[str, ...], qname: str, hostname: str) -> tuple[str, ...]:
        """For `-q wanted -l qname=...,hostname=...`. If none fits, the request as it was made."""
        key = (wanted, qname, hostname)
        if key not in self._known:
            allowed = tuple(
                queue
                for queue in self.hosts
                if matches(queue, qname)
                and any(self._fits(queue, each, hostname) for each in wanted or ["*"])
            )
            self._known[key] = allowed or wanted or (f"{qname}@{hostname}",)
        return self._known[key]

    def _fits(self, queue: str, request: str, hostname: str) -> bool:
        name, _, place = request.partition("@")
        return matches(queue, name or "*") and any(
            self._within(host, place or "*") and self._within(host, hostname)
            for host in self.hosts[queue]
        )

    def _within(self, host: str, place: str) -> bool:
        if not place.startswith("@"):
            return matches(host.lower(), place.lower())
        return any(host in self._group(name) for name in self._groups if matches(name, place))

    @cached_property
    def _groups(self) -> list[str]:
        answer = self.site.run("qconf", "-shgrpl", env=environment(self.site))
        if "no host group" in answer.complaint:
            return []
        return (output(self.site, "qconf", "-shgrpl") if answer.status else answer.stdout).split()

    def _group(self, name: str) -> set[str]:
        if name not in self._members:
            self._members[name] = set(output(self.site, "qconf", "-shgrp_resolved", name).split())
        return self._members[name]
