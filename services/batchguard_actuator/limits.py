"""What stands between a verdict and a drain. A dry run goes through all of it."""

from collections.abc import Collection
from typing import NamedTuple

from batchguard_actuator.inventory import WHOLE_CLUSTER, Inventory, Names
from batchguard_actuator.ledger import Case, Hold, Ledger
from batchguard_actuator.wording import count, moment, span
from batchguard_events.actions import Cause
from batchguard_events.text import printable
from batchguard_events.verdicts import Evidence
from batchguard_runtime.config.acting import Acting
from batchguard_schedulers.control import Gate

OLDEST_VERDICT = 600
FURTHEST_AHEAD = 60
HOLD_GROWTH = 4
LAST_OFFENCE = 3  # left to a person


class Refusal(NamedTuple):
    cause: Cause
    reason: str


class Limits:
    def __init__(self, acting: Acting, dry_run: bool) -> None:
        self.acting = acting
        self.dry_run = dry_run
        self.protected = Names(acting.protected_nodes)

    def most(self, size: int | None) -> int:
        """How many nodes may be drained at once, on a cluster whose size may be unknown."""
        if size is None:
            return self.acting.max_nodes
        share = int(size * self.acting.max_percent / 100)
        return min(max(self.acting.max_nodes, share), size // 3)

    def bar(self, case: Case, onset: float, ledger: Ledger, now: float) -> Refusal | None:
        """What can be told without the scheduler."""
        if refusal := staleness(case.at, now):
            return refusal
        last = ledger.last_release(case.node)
        if last and (case.at <= last.at or (case.incident == last.incident and onset < last.at)):
            when = moment(last.at)
            return Refusal("released", f"The node was released or cleared since, at {when}.")
        if pause := ledger.paused(now):
            return Refusal("paused", f"Acting was paused by {pause.by} at {moment(pause.since)}.")
        if self.protected.matching(case.node):
            return PROTECTED
        return None

    def excess(
        self, case: Case, host: str, ledger: Ledger, inventory: Inventory | None, now: float
    ) -> Refusal | None:
        """Whether one more drain would be too many."""
        if self.protected.matching(host):
            return PROTECTED
        taken = ledger.taken(self.dry_run, now)
        taken.pop(host, None)
        size = len(inventory.nodes) if inventory else None
        if len(taken) >= (most := self.most(size)):
            whole = f" of the {size}" if size else ""
            verb = "would hold" if self.dry_run else "holds"
            return Refusal(
                "limit",
                f"At most {most}{whole} nodes may be drained, and batchguard {verb} {len(taken)}.",
            )
        for other in taken.values():
            if case.sole_user and other.sole_user == case.sole_user:
                return Refusal(
                    "one-user",
                    f"The victims are all one user's, whose jobs already hold {other.node}.",
                )
        return None

    def last_node(
        self, host: str, ledger: Ledger, inventory: Inventory, now: float
    ) -> Refusal | None:
        for queue, left in inventory.others_open(host, ledger.taken(self.dry_run, now)).items():
            if not left:
                whose = "the cluster" if queue == WHOLE_CLUSTER else f"queue {queue}"
                return Refusal("last-node", f"It is the last open node of {whose}.")
        return None

    def probation_ends(self, hold: Hold) -> float | None:
        first = self.acting.first_hold
        if first is None or not hold.ours or hold.offence >= LAST_OFFENCE:
            return None
        return hold.since + first * int(HOLD_GROWTH ** (hold.offence - 1))


PROTECTED = Refusal("protected", "It is on the protected list.")


def staleness(at: float, now: float) -> Refusal | None:
    if now - at > OLDEST_VERDICT:
        return Refusal("stale", f"The verdict is {span(now - at)} old.")
    if at - now > FURTHEST_AHEAD:
        return Refusal(
            "stale",
            f"The verdict is {span(at - now)} in the future: check the source's clock and zone.",
        )
    return None


def unknown(node: str, hosts: list[str]) -> Refusal | None:
    if not hosts:
        return Refusal("unknown-node", f"The scheduler lists no node named {node}.")
    if len(hosts) > 1:
        return Refusal("unknown-node", f"{node} could be {' or '.join(sorted(hosts)[:5])}.")
    return None


def unconfirmed(evidence: Evidence, confirmed: Collection[str]) -> Refusal | None:
    """Half will do: a scheduler forgets finished jobs, and a forger must not shield a node."""
    victims = set(evidence.job_ids)
    known = len(victims.intersection(confirmed))
    if 2 * known >= len(victims):
        return None
    return Refusal(
        "unconfirmed",
        f"The scheduler confirms {known} of {count(len(victims), 'victim')} on this node:"
        " the records may be forged.",
    )


def sole_user(evidence: Evidence, confirmed: Collection[str]) -> str:
    """The one user whose jobs convict the node. Unconfirmed records add no second user."""
    users = set(evidence.users)
    if set(evidence.job_ids).difference(confirmed):
        users = {sample.user for sample in evidence.samples if sample.id in confirmed} or users
    return min(users) if len(users) == 1 and evidence.cluster_users > 1 else ""


def foreign(gate: Gate) -> Refusal:
    said = f": {printable(gate.reason[:120])}" if gate.reason else ""
    return Refusal("not-ours", f"Someone else has closed the node{said}. It is left as it is.")
