"""All that the actuators of one cluster remember, and each way in which it changes.

Nothing here does I/O or reads a clock. A change and the event that reports it are stored
together, so a crash cannot leave one without the other.
"""

from __future__ import annotations

from typing import Any, Literal
from uuid import uuid4

from msgspec import Struct

from batchguard_actuator.inventory import same_host
from batchguard_events.actions import Action, Cause, NodeAction, Result, Switch, Trigger
from batchguard_events.base import utc

DAY = 86_400
CLAIM_SECONDS = 5  # a worker that has not renewed its claim for this long starts no command
REHEARSAL_SECONDS = 3600  # a dry run's drain counts this long after the node's last verdict
OFFENCE_SECONDS = 30 * DAY
# The ledger is one message on the broker, so what no safety rests on is bounded.
MOST_DECISIONS = 400
MOST_RELEASES = 1000

Phase = Literal["draining", "drained", "releasing", "foreign"]


class Case(Struct, omit_defaults=True):
    """What acting needs of a verdict."""

    node: str  # as the job records spell it
    incident: str
    at: float
    sole_user: str = ""  # set if the victims are all one user's, on a cluster with several


class Claim(Struct):
    """One worker's right to run commands on a node."""

    token: str
    renewed: float
    timeout: float  # of its commands

    def alive(self, now: float) -> bool:
        return now <= self.renewed + CLAIM_SECONDS

    def may_land(self, now: float) -> bool:
        """A command outlives the worker that started it."""
        return self.alive(now - self.timeout)


class Wish(Struct, omit_defaults=True):
    """A reason to release a node."""

    trigger: Trigger
    by: str = "batchguard"
    id: str = ""  # of the event that an operator waits for


class Hold(Struct, omit_defaults=True):
    """A closed node. A `foreign` one was closed by someone else, and is only watched."""

    host: str  # as the scheduler spells it
    case: Case
    phase: Phase
    since: float
    reason: str = ""  # as given to the scheduler
    seen: str = ""  # the fingerprint of the reason as it read back
    marked: bool = False  # our marker read back, so a later drain by someone else would show
    parts: list[str] = []
    offence: int = 1
    claim: Claim | None = None
    wish: Wish | None = None
    told: str = ""  # the last setback reported, which is not reported again
    retry_at: float = 0

    @property
    def ours(self) -> bool:
        return self.phase != "foreign"


class Decision(Struct, omit_defaults=True):
    """Why a convicted node is not drained."""

    case: Case
    result: Result
    reason: str
    cause: Cause | None = None
    host: str = ""
    at: float = 0  # of the latest verdict's handling

    @property
    def stands(self) -> bool:
        """The verdict was about the node as it is now."""
        return self.cause not in ("stale", "released")


class Release(Struct, omit_defaults=True):
    at: float
    incident: str = ""
    offences: int = 0  # drains in a row that probation ended


class Request(Struct):
    """An operator's `release`, waiting for an actuator."""

    case: Case
    wish: Wish
    expires: float


class Pause(Struct):
    by: str
    since: float
    until: float | None = None


class Terms(Struct):
    """How the latest actuator to start is set, for `status`."""

    dry_run: bool
    limit: int


class Ledger(Struct):
    cluster: str
    holds: dict[str, Hold] = {}  # by host
    decisions: dict[str, Decision] = {}  # by node, the oldest first
    releases: dict[str, Release] = {}  # by node, the oldest first
    requests: dict[str, Request] = {}  # by id
    pause: Pause | None = None
    terms: Terms | None = None
    outbox: list[NodeAction | Switch] = []

    def hold_of(self, node: str) -> Hold | None:
        return next(
            (hold for hold in self.holds.values() if node in (hold.case.node, hold.host)), None
        )

    def claimed(self, host: str, token: str) -> Hold | None:
        hold = self.holds.get(host)
        return hold if hold and hold.claim and hold.claim.token == token else None

    def last_release(self, node: str) -> Release | None:
        alike = (release for name, release in self.releases.items() if same_host(name, node))
        return max(alike, key=lambda release: release.at, default=None)

    def paused(self, now: float) -> Pause | None:
        pause = self.pause
        return pause if pause and (pause.until is None or now < pause.until) else None

    def taken(self, dry_run: bool, now: float) -> dict[str, Case]:
        """The hosts that count against the limits. A dry run's count in a dry run only."""
        rehearsed = {
            decision.host: decision.case
            for decision in self.decisions.values()
            if dry_run and decision.result == "dry-run" and now - decision.at < REHEARSAL_SECONDS
        }
        return rehearsed | {host: hold.case for host, hold in self.holds.items() if hold.ours}

    def tell(
        self, case: Case, action: Action, result: Result, reason: str, now: float, **more: Any
    ) -> None:
        more["id"] = more.get("id") or uuid4().hex
        self.outbox.append(
            NodeAction(
                self.cluster, case.node, action, result, reason, utc(now), case.incident, **more
            )
        )

    def answer(
        self,
        case: Case,
        wish: Wish,
        result: Result,
        reason: str,
        now: float,
        cause: Cause | None = None,
    ) -> None:
        self.tell(
            case, "release", result, reason, now,
            trigger=wish.trigger, by=wish.by, id=wish.id, cause=cause,
        )  # fmt: skip

    def decide(self, decision: Decision, now: float, **more: Any) -> None:
        """Note that a node was not drained, and say so unless this incident has heard it."""
        case = decision.case
        before = self.decisions.pop(case.node, None)
        decision.at = now
        self.decisions[case.node] = decision
        _keep_latest(self.decisions, MOST_DECISIONS)
        news = case.incident, decision.result, decision.cause
        if not before or news != (before.case.incident, before.result, before.cause):
            self.tell(
                case, "drain", decision.result, decision.reason, now, cause=decision.cause, **more
            )

    def intend(self, host: str, case: Case, reason: str, claim: Claim) -> Hold:
        last, now = self.last_release(case.node), claim.renewed
        offences = last.offences if last and now - last.at < OFFENCE_SECONDS else 0
        hold = Hold(host, case, "draining", now, reason, offence=offences + 1, claim=claim)
        self.holds[host] = hold
        return hold

    def abandon(self, hold: Hold, now: float) -> None:
        """The intent came to nothing. An operator who asked for a release has it."""
        if hold.wish and hold.wish.trigger == "operator":
            self.released(hold, hold.wish, "The node was not drained. Its evidence is void.", now)
        else:
            del self.holds[hold.host]

    def watch(self, host: str, case: Case, now: float) -> None:
        """Someone else has closed the node. Their release will void the evidence too."""
        self.holds[host] = Hold(host, case, "foreign", now)

    def drained(self, hold: Hold, now: float, reservations: list[str]) -> None:
        hold.phase, hold.since, hold.claim, hold.told = "drained", now, None, ""
        self.decisions = {
            node: each
            for node, each in self.decisions.items()
            if node != hold.case.node and each.host != hold.host
        }
        self.tell(hold.case, "drain", "done", hold.reason, now, reservations=reservations)

    def void(self, node: str, release: Release) -> None:
        """From now on, earlier verdicts on the node drain nothing."""
        self.decisions.pop(node, None)
        self.releases.pop(node, None)
        self.releases[node] = release
        _keep_latest(self.releases, MOST_RELEASES)

    def released(self, hold: Hold, wish: Wish, reason: str, now: float) -> None:
        del self.holds[hold.host]
        offences = hold.offence if wish.trigger == "probation" else 0
        self.void(hold.case.node, Release(now, hold.case.incident, offences))
        self.answer(hold.case, wish, "done", reason, now)

    def switch(self, pause: Pause | None, by: str, reason: str, now: float) -> Switch:
        self.pause = pause
        until = utc(pause.until) if pause and pause.until else None
        event = Switch(self.cluster, bool(pause), reason, utc(now), by, until, uuid4().hex)
        self.outbox.append(event)
        return event

    def expire(self, now: float) -> None:
        if self.pause and not self.paused(now):
            self.switch(None, "batchguard", f"The pause set by {self.pause.by} has run out.", now)
        self.decisions = {
            node: decision for node, decision in self.decisions.items() if now - decision.at < DAY
        }
        self.requests = {id: each for id, each in self.requests.items() if now < each.expires}
        self.holds = {
            host: hold
            for host, hold in self.holds.items()
            if hold.ours or now - hold.since < OFFENCE_SECONDS
        }


def _keep_latest(entries: dict[str, Any], most: int) -> None:
    while len(entries) > most:
        del entries[next(iter(entries))]
