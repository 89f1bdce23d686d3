"""Looking after a closed node: finishing its drain, noticing what people did, releasing it."""

import time
from functools import partial

import structlog

from batchguard_actuator import limits, metrics
from batchguard_actuator.claims import Claimant
from batchguard_actuator.draining import Drain
from batchguard_actuator.ledger import Hold, Ledger, Wish
from batchguard_actuator.post import Post
from batchguard_actuator.wording import fingerprint, span
from batchguard_events.actions import Cause, Result
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import SchedulerError

RETRY_SECONDS = 60  # after an automatic release has failed
BY_HAND = Wish("operator", by="")
log = structlog.get_logger()


def due(post: Post, hold: Hold, ledger: Ledger, now: float) -> Wish | None:
    """The reason to release the node now, if there is one."""
    if hold.wish and hold.wish.trigger == "operator":
        return hold.wish
    if not hold.ours or ledger.paused(now) or now < hold.retry_at:
        return None
    ends = post.limits.probation_ends(hold)
    wish = hold.wish or (Wish("probation") if ends and now >= ends else None)
    if wish and hold.told == f"{wish.trigger} {_obstacle(post, hold, wish)}":
        return None
    return wish


def _obstacle(post: Post, hold: Hold, wish: Wish) -> Result | None:
    if post.dry_run:
        return "dry-run"
    return None if hold.marked or wish.trigger == "operator" else "refused"


class Tending:
    def __init__(self, post: Post, hold: Hold) -> None:
        self.post = post
        self.hold = hold  # as it was before the node was read
        self.claimant: Claimant = post.claimant(hold.host)

    async def run(self) -> None:
        post, hold = self.post, self.hold
        if hold.claim and hold.claim.alive(time.time()):
            return
        async with self.claimant:
            try:
                read = partial(post.scheduler.inspect, hold.host)
                gate = await (post.scheduler.insist(read) if hold.wish else read())
            except SchedulerError as error:
                log.warning("node not read", cluster=post.name, node=hold.host, cause=str(error))
                await post.books.record(partial(self._unreadable, str(error)))
                return
            if not (mine := await post.books.write(partial(self._judge, gate))):
                await post.books.publish()
            elif mine.phase == "draining":
                await Drain(post, mine, self.claimant, resumed=True).run(gate)
            else:
                await self._release(mine, gate)

    def _current(self, ledger: Ledger) -> Hold | None:
        """The hold, unless something has happened to it since the node was read."""
        hold, before = ledger.holds.get(self.hold.host), self.hold
        state = before.phase, before.since, before.claim
        return hold if hold and (hold.phase, hold.since, hold.claim) == state else None

    def _judge(self, gate: Gate, ledger: Ledger, now: float) -> Hold | None:
        """Bring the ledger in line with the node. Returns the hold if we have claimed it."""
        self.claimant.check()
        if not (hold := self._current(ledger)):
            return ledger.claimed(self.hold.host, self.claimant.token)
        landed = gate.closed == (hold.phase == "draining")
        if hold.claim and hold.claim.may_land(now) and not landed:
            return None
        if hold.phase == "draining":
            if not gate.closed and (hold.told or hold.wish):
                ledger.abandon(hold, now)
                return None
        elif not gate.closed:
            self._opened(hold, ledger, now)
            return None
        elif not hold.ours or fingerprint(gate.reason) != hold.seen:
            self._cede(hold, gate, ledger, now)
            return None
        elif not self._may_release(hold, ledger, now):
            return None
        hold.claim = self.claimant.claim(now)
        return hold

    def _may_release(self, hold: Hold, ledger: Ledger, now: float) -> bool:
        hold.phase, hold.claim = "drained", None
        if not (wish := due(self.post, hold, ledger, now)):
            return False
        match _obstacle(self.post, hold, wish):
            case "dry-run":
                _setback(hold, wish, "dry-run", "It stays drained: `drain` is false.", ledger, now)
            case "refused":
                reason = (
                    f"{_why(hold, wish, now)} The scheduler cannot show that the drain is still"
                    " ours alone: check, then run `batchguard release`."
                )
                _setback(hold, wish, "refused", reason, ledger, now, "no-marker")
            case _:
                hold.phase, hold.wish = "releasing", wish
        return hold.phase == "releasing"

    def _opened(self, hold: Hold, ledger: Ledger, now: float) -> None:
        wish = hold.wish
        if wish and hold.phase == "releasing":
            ledger.released(hold, wish, _why(hold, wish, now), now)
        else:
            asked = wish if wish and wish.trigger == "operator" else BY_HAND
            ledger.released(hold, asked, "It was reopened in the scheduler.", now)

    def _cede(self, hold: Hold, gate: Gate, ledger: Ledger, now: float) -> None:
        asked = hold.wish if hold.wish and hold.wish.trigger == "operator" else None
        if hold.ours or asked:
            cause, reason = limits.foreign(gate)
            ledger.answer(hold.case, asked or hold.wish or BY_HAND, "refused", reason, now, cause)
            ledger.watch(hold.host, hold.case, now)

    def _unreadable(self, error: str, ledger: Ledger, now: float) -> None:
        hold, inventory = self._current(ledger), self.post.scheduler.inventory
        if not hold or not (wish := due(self.post, hold, ledger, now)):
            return
        gone = inventory and inventory.at > hold.since and hold.host not in inventory.nodes
        if gone and wish.trigger == "operator":
            ledger.released(hold, wish, "The scheduler no longer lists the node.", now)
        else:
            self._failed(hold, wish, error, ledger, now)

    async def _release(self, hold: Hold, gate: Gate) -> None:
        scheduler, failure = self.post.scheduler, ""
        control = scheduler.control_through(self.claimant)
        try:
            async for attempt in scheduler.attempts():
                with attempt:
                    if attempt.num > 1:
                        gate = await scheduler.inspect(hold.host)
                    if gate.closed and fingerprint(gate.reason) == hold.seen:
                        await scheduler.call(control.release, hold.host, hold.parts)
                        gate = await scheduler.read_back(hold.host, closed=False)
                    if gate.closed and fingerprint(gate.reason) == hold.seen:
                        raise SchedulerError(
                            f"the command succeeded, but {hold.host} is still closed"
                        )
        except SchedulerError as error:
            failure = str(error)
        await self.post.books.record(partial(self._conclude, gate, failure))

    def _conclude(self, gate: Gate, failure: str, ledger: Ledger, now: float) -> None:
        hold = ledger.claimed(self.hold.host, self.claimant.token)
        if not hold or not hold.wish:
            return
        if failure:
            hold.phase, hold.claim = "drained", None
            self._failed(hold, hold.wish, failure, ledger, now)
        elif gate.closed:
            self._cede(hold, gate, ledger, now)
        else:
            self._opened(hold, ledger, now)

    def _failed(self, hold: Hold, wish: Wish, error: str, ledger: Ledger, now: float) -> None:
        metrics.FAILED.labels(self.post.name, "release").inc()
        hold.retry_at = now + RETRY_SECONDS
        _setback(hold, wish, "failed", f"The release failed: {error}.", ledger, now)


def _setback(
    hold: Hold,
    wish: Wish,
    result: Result,
    reason: str,
    ledger: Ledger,
    now: float,
    cause: Cause | None = None,
) -> None:
    """An operator hears of each one. What batchguard wishes itself is reported once."""
    news = f"{wish.trigger} {result}"
    if wish.trigger == "operator":
        hold.wish = None
    elif hold.told == news:
        return
    else:
        hold.told = news
    ledger.answer(hold.case, wish, result, reason, now, cause)


def _why(hold: Hold, wish: Wish, now: float) -> str:
    if wish.trigger == "probation":
        return f"Its hold of {span(now - hold.since)} is over, after offence {hold.offence}."
    if wish.trigger == "exoneration":
        return "The node has been cleared."
    return f"Released at the request of {wish.by}."
