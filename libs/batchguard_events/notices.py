"""What is worth saying but is no node's fault."""

from typing import Literal

from batchguard_events.base import Event
from batchguard_events.jobs import Time

NoticeKind = Literal[
    "broken-workload", "cluster-failure", "silent-source", "clock-skew", "unreadable-source"
]


class Notice(Event, tag="notice"):
    cluster: str
    kind: NoticeKind
    at: Time
    reason: str
    about: str = ""  # the workload or source; with the kind, it names the condition
    resolved: bool = False  # the condition has ended

    @property
    def id(self) -> str:
        edge = "resolved" if self.resolved else "raised"
        return f"{self.kind}/{self.about}/{edge}/{int(self.at.timestamp())}"
