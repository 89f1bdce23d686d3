"""What there is to tell, before it is worded for a destination."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from batchguard_runtime.config.notify import MessageKind, MessageState

# What became of a finding, as a title says it.
Outcome = Literal[
    "", "drained", "dry run", "not drained", "drain failed", "no action yet",
    "already closed", "released", "not released", "release failed", "over",
]  # fmt: skip


class Item(Struct, frozen=True, omit_defaults=True):
    """Where one incident or condition stands."""

    cluster: str
    subject: str  # the node, or what a notice is about
    state: MessageState
    kind: MessageKind | Literal[""]  # empty for an action whose verdict we never saw
    at: datetime
    found: str = ""
    done: str = ""
    outcome: Outcome = ""
    cause: str = ""
    incident: str = ""
    drained: bool = False
    expires: float | None = None  # for what may never be called off

    @property
    def about_node(self) -> bool:
        return self.state not in ("notice", "report")

    @property
    def key(self) -> str:
        return f"{self.cluster}/{'node' if self.about_node else self.kind}/{self.subject}"

    @property
    def news_key(self) -> str:
        """Unsent news is replaced by later news under the same key."""
        return f"{self.key}/{self.incident}/{self.state}"

    @property
    def stands(self) -> bool:
        return self.drained or (self.state != "cleared" and self.outcome != "over")


class Backlog(Struct):
    """Findings from too long ago to act on: worth one summary."""

    first: datetime
    last: datetime
    since: float  # when we heard the first of them, and the latest
    latest: float
    counts: dict[str, int] = {}  # by state
    black_holes: list[str] = []
    examples: list[str] = []


class Message(Struct, frozen=True):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"] = "info"
