"""From a black-hole verdict to a refusal, a dry run or an intent to drain."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from batchguard_actuator import limits, metrics
from batchguard_actuator.claims import Claimant
from batchguard_actuator.draining import Drain
from batchguard_actuator.inventory import Inventory
from batchguard_actuator.ledger import Case, Decision, Hold, Ledger
from batchguard_actuator.limits import Refusal
from batchguard_actuator.post import Post
from batchguard_actuator.wording import drain_reason, moment
from batchguard_events.verdicts import NodeVerdict
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import SchedulerError

T = TypeVar("T")
OLDEST_LIST = 300
NEWEST_LIST = 2  # a node that a list this young lacks is not looked for again
FEW_NODES = 16  # with no more than these left in a queue, the warm list is not trusted


def case_of(verdict: NodeVerdict) -> Case:
    user = limits.sole_user(verdict.evidence, verdict.evidence.job_ids)
    return Case(verdict.node, verdict.incident, verdict.at.timestamp(), user)


class Admission:
    def __init__(self, post: Post, verdict: NodeVerdict, decided: Callable[[], object]) -> None:
        self.post = post
        self.verdict = verdict
        self.case = case_of(verdict)
        self.host = verdict.node
        self.inventory: Inventory | None = None
        self.unchecked: dict[str, str] = {}  # what a dry run could not ask, and why
        self._decided = decided

    async def run(self, ledger: Ledger) -> None:
        try:
            if refusal := self._bar(ledger, time.time()) or await self._locate(ledger):
                self._decided()
                await self.post.books.record(partial(self._refuse, refusal))
            else:
                await self._examine(ledger)
        except SchedulerError as error:
            metrics.FAILED.labels(self.post.name, "drain").inc()
            decision = Decision(self.case, "failed", f"The scheduler cannot be asked: {error}.")
            await self.post.books.record(lambda ledger, now: ledger.decide(decision, now))

    def _bar(self, ledger: Ledger, now: float) -> Refusal | None:
        return self.post.limits.bar(self.case, self.verdict.evidence.onset.timestamp(), ledger, now)

    async def _locate(self, ledger: Ledger) -> Refusal | None:
        """Name the host, and refuse at once what is over the limit: a rack costs no commands."""
        node, inventory = self.case.node, self.post.scheduler.inventory
        known = inventory and inventory.matching(node)
        if not inventory or time.time() - inventory.at > (OLDEST_LIST if known else NEWEST_LIST):
            inventory = await self._ask("the node list", self.post.scheduler.list_nodes)
        if inventory:
            hosts = inventory.matching(node)
            if refusal := limits.unknown(node, hosts):
                return refusal
            self.inventory, self.host = inventory, hosts[0]
        return self._held(ledger) or self.post.limits.excess(
            self.case, self.host, ledger, self.inventory, time.time()
        )

    async def _examine(self, ledger: Ledger) -> None:
        post, scheduler, victims = self.post, self.post.scheduler, self.verdict.evidence.job_ids
        since = int(self.verdict.evidence.onset.timestamp())
        claims = self.host, victims, since, self.verdict.kind == "silent"
        confirm = partial(scheduler.call, scheduler.control.confirmed, *claims)
        async with post.claimant(self.host) as claimant:
            # The node's state is read last, unless the rest is quick: it must be fresh.
            began = time.monotonic()
            read = partial(self._ask, "the node's state", partial(scheduler.inspect, self.host))
            gate, confirmed, _ = await asyncio.gather(
                read(), self._ask("the victims", confirm), self._recount(ledger)
            )
            if gate and time.monotonic() - began > 1:
                gate = await read()
            confirmed = victims if confirmed is None else confirmed
            self.case.sole_user = limits.sole_user(self.verdict.evidence, confirmed)
            doubt = limits.unconfirmed(self.verdict.evidence, confirmed)
            reserved = []
            if post.dry_run and self.inventory:
                with suppress(TimeoutError):
                    reserved = await asyncio.wait_for(scheduler.reservations(self.host), 1)
            hold = await post.books.write(partial(self._decide, claimant, gate, doubt, reserved))
            self._decided()
            if hold and gate:
                await Drain(post, hold, claimant).run(gate)
        await post.books.publish()

    async def _recount(self, ledger: Ledger) -> None:
        if inventory := self.inventory:
            left = inventory.others_open(self.host, ledger.holds)
            if min(left.values()) <= FEW_NODES:
                fresh = await self._ask("the node list", self.post.scheduler.list_nodes)
                self.inventory = fresh or inventory

    async def _ask(self, what: str, ask: Callable[[], Awaitable[T]]) -> T | None:
        try:
            return await self.post.scheduler.insist(ask)
        except SchedulerError as error:
            if not self.post.dry_run:
                raise
            self.unchecked[what] = str(error)
            return None

    def _held(self, ledger: Ledger) -> Refusal | None:
        hold = ledger.holds.get(self.host)
        if hold and hold.ours:
            return Refusal("already-drained", f"batchguard holds it since {moment(hold.since)}.")
        return None

    def _decide(
        self,
        claimant: Claimant,
        gate: Gate | None,
        doubt: Refusal | None,
        reserved: list[str],
        ledger: Ledger,
        now: float,
    ) -> Hold | None:
        """Everything is checked again, against the ledger that the intent goes into."""
        claimant.check()
        if mine := ledger.claimed(self.host, claimant.token):
            return mine
        case, host, inventory, rules = self.case, self.host, self.inventory, self.post.limits
        refusal = self._held(ledger) or self._bar(ledger, now)
        if not refusal and gate and gate.closed:
            ledger.watch(host, case, now)
            refusal = limits.foreign(gate)
        refusal = refusal or doubt or rules.excess(case, host, ledger, inventory, now)
        if not refusal and inventory:
            refusal = limits.unknown(host, inventory.matching(host)) or rules.last_node(
                host, ledger, inventory, now
            )
        if refusal:
            self._refuse(refusal, ledger, now)
        elif self.post.dry_run:
            reason = "It would be drained with `drain = true`."
            if self.unchecked:
                cause = next(iter(self.unchecked.values()))
                reason += f" Not checked: {', '.join(self.unchecked)} ({cause})."
            decision = Decision(case, "dry-run", reason, host=host)
            ledger.decide(decision, now, unchecked=list(self.unchecked), reservations=reserved)
        else:
            return ledger.intend(host, case, drain_reason(self.verdict), claimant.claim(now))
        return None

    def _refuse(self, refusal: Refusal, ledger: Ledger, now: float) -> None:
        hold = ledger.holds.get(self.host) or ledger.hold_of(self.case.node)
        if hold and hold.ours and hold.case.incident == self.case.incident:
            return  # another replica has the same verdict, and its action is the answer
        if hold and refusal.cause == "already-drained":
            hold.case = self.case  # the incident whose exoneration releases it
        decision = Decision(self.case, "refused", refusal.reason, refusal.cause, self.host)
        ledger.decide(decision, now)
