"""A cluster's nodes, and which of them a job record means."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from batchguard_schedulers.model import Node

WHOLE_CLUSTER = ""  # counted like a queue, for schedulers that have none


def short(name: str) -> str:
    return name.partition(".")[0].lower()


def same_host(one: str, other: str) -> bool:
    """Whether the names are equal, or one is the other with a domain added."""
    one, other = one.lower().rstrip(".") + ".", other.lower().rstrip(".") + "."
    return one.startswith(other) or other.startswith(one)


class Names:
    """Finds a host under its long or its short name."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_short: defaultdict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(names):
            self._by_short[short(name)].append(name)

    def matching(self, name: str) -> list[str]:
        alike = self._by_short.get(short(name), [])
        return [name] if name in alike else [each for each in alike if same_host(each, name)]


class Inventory(Names):
    def __init__(self, nodes: Iterable[Node], at: float) -> None:
        self.at = at  # when the scheduler was asked
        self.nodes = {node.name: node for node in nodes}
        super().__init__(self.nodes)
        self._open = Counter(
            queue for node in self.nodes.values() if node.state == "up" for queue in _queues(node)
        )

    def others_open(self, host: str, closed: Iterable[str]) -> dict[str, int]:
        """How many nodes each of the host's queues keeps without it and the `closed` ones."""
        left = {queue: self._open[queue] for queue in _queues(self.nodes[host])}
        for name in {host, *closed}:
            node = self.nodes.get(name)
            if node and node.state == "up":
                for queue in left.keys() & _queues(node):
                    left[queue] -= 1
        return left


def _queues(node: Node) -> tuple[str, ...]:
    return (*dict.fromkeys(node.queues), WHOLE_CLUSTER)
