"""What the detector concludes about a node, and why."""

from typing import Literal

from msgspec import Struct

from batchguard_events.base import Event
from batchguard_events.jobs import Time

State = Literal["suspect", "black-hole", "cleared"]
Kind = Literal["fast", "silent", "slow", "hang", "flaky"]


class Sample(Struct):
    """One attempt, as it looked when the verdict was given."""

    id: str
    node: str
    user: str
    start: Time
    end: Time | None  # None while it was running
    harmed: bool


class Evidence(Struct):
    onset: Time
    victims: int  # jobs harmed on the node since the onset
    jobs: int  # victims, and jobs that did well there
    users: list[str]  # whose jobs the victims were
    witnesses: int  # other nodes on which the same work did well
    witness_nodes: list[str]  # some of them
    job_ids: list[str]  # the latest victims
    score: float  # log odds that the node is at fault, not the work
    cluster_users: int  # users with recent jobs anywhere on the cluster
    samples: list[Sample] = []  # jobs here, beside the same work elsewhere


class NodeVerdict(Event, tag="node-verdict"):
    cluster: str
    node: str
    state: State
    kind: Kind
    at: Time  # log time of the decision
    reason: str
    incident: str  # the same from the first verdict on a fault to its last
    evidence: Evidence

    @property
    def id(self) -> str:
        """The same whenever the same jobs lead to this verdict again."""
        return f"{self.incident}/{self.state}/{int(self.at.timestamp())}"
