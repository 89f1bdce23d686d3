"""What was done to a node, or why not."""

from typing import Literal

from batchguard_events.base import Event
from batchguard_events.jobs import Time

Action = Literal["drain", "release"]
Result = Literal["done", "dry-run", "refused", "failed"]
Trigger = Literal["verdict", "operator", "exoneration", "probation"]


class NodeAction(Event, tag="node-action"):
    cluster: str
    node: str  # as the job records spell it
    action: Action
    result: Result
    reason: str
    at: Time
    incident: str
    trigger: Trigger = "verdict"
