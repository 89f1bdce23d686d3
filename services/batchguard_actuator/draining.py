"""Carrying out an intent to drain, whether just written or left by a worker that died."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from batchguard_actuator import limits, metrics
from batchguard_actuator.claims import Claimant
from batchguard_actuator.ledger import Decision, Hold, Ledger
from batchguard_actuator.limits import Refusal
from batchguard_actuator.post import Post
from batchguard_actuator.wording import fingerprint, marker
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import SchedulerError

RESERVATIONS_WAIT = 1  # for the report of a drain, never for the drain


class Drain:
    def __init__(self, post: Post, hold: Hold, claimant: Claimant, resumed: bool = False) -> None:
        self.post = post
        self.hold = hold
        self.claimant = claimant
        self.control = post.scheduler.control_through(claimant)
        self.resumed = resumed  # an earlier worker's command may have closed the node
        self.issued = False  # a command of ours has succeeded
        self.unsure = False  # the node has not been read since the last command
        self.parts = list(hold.parts)

    async def run(self, gate: Gate) -> None:
        """`gate` has just been read."""
        post = self.post
        # Asked now, as the scheduler moves reservations off a drained node.
        reserved = asyncio.create_task(post.scheduler.reservations(self.hold.host))
        try:
            outcome = await self._close(gate)
            if isinstance(outcome, Refusal):
                await post.books.record(partial(self._give_way, outcome))
                return
            await asyncio.wait([reserved], timeout=RESERVATIONS_WAIT)
            names = reserved.result() if reserved.done() else []
            await post.books.record(partial(self._succeed, outcome, names))
        except SchedulerError as error:
            metrics.FAILED.labels(post.name, "drain").inc()
            await post.books.record(partial(self._fail, str(error)))
        finally:
            reserved.cancel()

    async def _close(self, gate: Gate) -> Gate | Refusal:
        try:
            outcome = await self._insist(gate)
        except SchedulerError:
            if self.unsure:  # a command can do its work and still fail
                with suppress(SchedulerError):
                    gate, self.unsure = await self.post.scheduler.inspect(self.hold.host), False
            if not gate.closed:
                raise
            outcome = gate
        if isinstance(outcome, Gate) and not self._is_ours(outcome):
            return limits.foreign(outcome)
        return outcome

    async def _insist(self, gate: Gate) -> Gate | Refusal:
        scheduler, hold = self.post.scheduler, self.hold
        async for attempt in scheduler.attempts():
            with attempt:
                if attempt.num > 1:
                    gate, self.unsure = await scheduler.inspect(hold.host), False
                if gate.closed:
                    continue
                if (self.resumed or attempt.num > 1) and (refusal := await self._overtaken()):
                    return refusal
                if attempt.num == 1:
                    late = max(0, time.time() - hold.case.at)
                    metrics.RECORD_TO_DRAIN.labels(self.post.name).observe(late)
                self.unsure = True
                parts = await scheduler.call(self.control.drain, hold.host, hold.reason)
                self.issued = True
                if parts:
                    self.parts = list(dict.fromkeys([*self.parts, *parts]))
                    await self.post.books.write(self._keep_parts)
                gate, self.unsure = await scheduler.read_back(hold.host, closed=True), False
                if not gate.closed:
                    raise SchedulerError(f"the command succeeded, but {hold.host} still takes jobs")
        return gate

    def _is_ours(self, gate: Gate) -> bool:
        if marker(self.hold.reason) in gate.reason:
            return True
        if self.control.shows_reason:
            return self.issued and not gate.reason
        return self.issued or self.resumed or self.claimant.hung

    async def _overtaken(self) -> Refusal | None:
        """Time has passed since the intent was written."""
        ledger, case = await self.post.books.read(), self.hold.case
        if self.post.dry_run:
            return Refusal("paused", "Draining was switched off before the drain was made.")
        return self.post.limits.bar(case, case.at, ledger, time.time())

    def _keep_parts(self, ledger: Ledger, now: float) -> None:
        """Even without the claim: nobody else knows them."""
        hold = ledger.holds.get(self.hold.host)
        if hold and hold.reason == self.hold.reason:
            hold.parts = list(dict.fromkeys([*hold.parts, *self.parts]))

    def _succeed(self, gate: Gate, reservations: list[str], ledger: Ledger, now: float) -> None:
        if hold := ledger.claimed(self.hold.host, self.claimant.token):
            hold.seen, hold.marked = fingerprint(gate.reason), marker(hold.reason) in gate.reason
            ledger.drained(hold, now, reservations)

    def _give_way(self, refusal: Refusal, ledger: Ledger, now: float) -> None:
        if hold := ledger.claimed(self.hold.host, self.claimant.token):
            ledger.abandon(hold, now)
            if refusal.cause == "not-ours":
                ledger.watch(hold.host, hold.case, now)
            decision = Decision(hold.case, "refused", refusal.reason, refusal.cause, hold.host)
            ledger.decide(decision, now)

    def _fail(self, error: str, ledger: Ledger, now: float) -> None:
        if hold := ledger.claimed(self.hold.host, self.claimant.token):
            if self.unsure or self.claimant.hung:
                hold.told = "failed"  # it keeps its place in the limit until the node is read
            else:
                ledger.abandon(hold, now)
            reason = f"The drain failed: {error}."
            ledger.decide(Decision(hold.case, "failed", reason, host=hold.host), now)
