"""What was done to a node, or why not; and the off switch. Together they are the audit trail."""

from typing import Literal

from msgspec import field

from batchguard_events.base import Event
from batchguard_events.jobs import Time

Action = Literal["drain", "release"]
Result = Literal["done", "dry-run", "refused", "failed"]
Trigger = Literal["verdict", "operator", "exoneration", "probation"]

# Why an action was refused.
Cause = Literal[
    "stale",  # the verdict is too old, or ahead of our clock: a backlog or an old log
    "released",  # the verdict's evidence is from before the node's last release
    "paused",
    "protected",
    "limit",  # too many nodes are drained already
    "last-node",  # of a queue
    "one-user",  # the same user's jobs hold another node already
    "unconfirmed",  # the scheduler does not know the victims
    "unknown-node",  # no node has this name, or several do
    "already-drained",  # by batchguard, in an earlier incident
    "not-ours",  # someone else closed the node
    "no-marker",  # the scheduler cannot show that the drain is still ours
]


class NodeAction(Event, tag="node-action"):
    cluster: str
    node: str  # as the job records spell it
    action: Action
    result: Result
    reason: str
    at: Time
    incident: str  # empty for the release of a node that has none
    trigger: Trigger = "verdict"
    cause: Cause | None = None  # of a refusal
    by: str = "batchguard"  # who asked; empty for a release made in the scheduler
    reservations: list[str] = field(default_factory=list)  # that the node held when drained
    unchecked: list[str] = field(default_factory=list)  # what a dry run could not ask
    id: str = ""  # the same if the event is delivered again


class Switch(Event, tag="switch"):
    """Acting was paused or resumed."""

    cluster: str
    paused: bool
    reason: str
    at: Time
    by: str
    until: Time | None = None  # when a pause ends by itself
    id: str = ""
