"""Joins verdicts with actions, and decides what is news and when it goes out. No I/O, no clock."""

from hashlib import blake2b
from heapq import nsmallest
from itertools import islice
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from batchguard_events.actions import NodeAction, Switch
from batchguard_events.notices import Notice
from batchguard_events.verdicts import NodeVerdict, State
from batchguard_notifier.news import Backlog, Item, Outcome
from batchguard_runtime.config.notify import Notify

Finding = NodeVerdict | NodeAction | Notice | Switch

HOUR = 3600
OLD, EARLY = 600, 60  # seconds behind and ahead of its publication that make a finding history
LONGEST_BACKLOG = HOUR
# Nothing need ever call these off. Each notice of an outbreak is of a new one.
OUTBREAKS = {"broken-workload": 12 * HOUR, "cluster-failure": HOUR}
LIFETIMES = {"suspect": 7 * 24 * HOUR, **OUTBREAKS}
MAX_CASES, MAX_NEWS, MAX_SEEN, MAX_TEXT = 5000, 1000, 5000, 600
MAX_NAMED, MAX_EXAMPLES = 200, 10

OUTCOMES: dict[tuple[str, str], Outcome] = {
    ("drain", "done"): "drained",
    ("drain", "dry-run"): "dry run",
    ("drain", "refused"): "not drained",
    ("drain", "failed"): "drain failed",
    ("release", "done"): "released",
    ("release", "dry-run"): "released",
    ("release", "refused"): "not released",
    ("release", "failed"): "release failed",
}
UNANSWERED = "The actuator has not said what it did. Is it running?"


class Desk(Struct):
    """All that one route knows and has yet to say. It is stored whole, so it is bounded."""

    cases: dict[str, Item] = {}  # the latest on each node and condition, oldest first
    waiting: dict[str, float] = {}  # since when each verdict has waited for its action
    news: dict[str, Item] = {}
    ended: list[Item] = []  # cases that no longer stand as they did
    backlogs: dict[str, Backlog] = {}
    reports: dict[str, Item] = {}  # each goes out alone, and at once
    seen: dict[int, None] = {}
    first_news: float = 0
    latest_news: float = 0

    @property
    def full(self) -> bool:
        """The rest can wait on the broker until this much has gone out."""
        return len(self.news) >= MAX_NEWS

    def hear(self, event: Finding, published: float, now: float) -> None:
        if event.id and not self.first_time(event.cluster, event.id):
            return
        old = not -EARLY <= published - event.at.timestamp() <= OLD
        match event:
            case NodeVerdict():
                self._verdict(event, old, now)
            case NodeAction():
                self._action(event, now)
            case Notice():
                self._notice(event, old, now)
            case Switch():
                item = Item(event.cluster, "", "notice", "pause", event.at, clip(event.reason))
                until = event.until.timestamp() if event.until else None
                outcome: Outcome = "" if event.paused else "over"
                self._tell(replace(item, outcome=outcome, expires=until), now)

    def recall(self, event: Finding, published: float) -> None:
        """Learn where things stand from an event too long past to be news."""
        self.hear(event, published, published)
        for tray in self.waiting, self.news, self.ended, self.backlogs:
            tray.clear()

    def _announce(self, item: Item, now: float) -> None:
        if not self.news:
            self.first_news = now
        self.latest_news = now
        self.news.pop(replace(item, state="suspect").news_key, None)  # overtaken
        self.news[item.news_key] = item

    def tick(self, now: float, settings: Notify) -> None:
        for key, since in list(self.waiting.items()):
            if now - since >= settings.action_seconds:
                self.stop_waiting(key, now)
        for key, case in list(self.cases.items()):
            if case.expires and case.expires <= now:
                self._forget(key)
        for key in nsmallest(len(self.cases) - MAX_CASES, self.cases, key=self._worth):
            if key not in self.waiting:
                self._forget(key)

    def stop_waiting(self, key: str, now: float) -> None:
        self._tell(replace(self.cases[key], outcome="no action yet", done=UNANSWERED), now)

    def news_due(self, settings: Notify) -> float:
        """A burst goes out when it has ended, but nothing is held back for long."""
        if not self.news:
            return inf
        if self.full:
            return 0
        latest = self.first_news + settings.action_seconds + settings.group_seconds
        return latest if self.waiting else min(latest, self.latest_news + settings.group_seconds)

    def backlog_due(self, cluster: str, settings: Notify) -> float:
        backlog = self.backlogs[cluster]
        return min(backlog.latest + settings.action_seconds, backlog.since + LONGEST_BACKLOG)

    def _verdict(self, verdict: NodeVerdict, old: bool, now: float) -> None:
        item = Item(
            verdict.cluster, verdict.node, verdict.state, verdict.kind, verdict.at,
            clip(verdict.reason), incident=verdict.incident,
        )  # fmt: skip
        case = self.cases.get(item.key)
        if case and case.incident == item.incident:
            if not case.kind and case.state == item.state:  # its action came first
                self._complete(replace(case, kind=item.kind, at=item.at, found=item.found), now)
                return
            if case.state == item.state or (case.state, item.state) == ("black-hole", "suspect"):
                return
            if item.at < case.at and item.state != "cleared":
                return
            old = old and item.state != "cleared"
        elif case and case.stands and item.state != "black-hole" and case.state != "suspect":
            return  # a lesser matter must not hide a black hole
        if old:
            self._shelve(item, now)
            return
        if item.key in self.waiting:
            self.stop_waiting(item.key, now)
        item = replace(item, drained=bool(case and case.drained))
        if item.state == "black-hole" or item.drained:
            self._file(item, now)
            self.waiting[item.key] = now
        else:
            self._tell(item, now)

    def _action(self, action: NodeAction, now: float) -> None:
        draining = action.action == "drain"
        state: State = "black-hole" if draining else "cleared"
        blank = Item(action.cluster, action.node, state, "", action.at, incident=action.incident)
        case = self.cases.get(blank.key)
        if case is None or (draining and (case.incident, case.state) != (action.incident, state)):
            overtaken = case and (case.incident == action.incident or case.key in self.waiting)
            if draining and overtaken and action.result != "done":
                return
            case = blank
        outcome, cause = OUTCOMES[action.action, action.result], action.cause or ""
        if draining and cause in ("already-drained", "not-ours"):
            outcome = "already closed"
        if (outcome, cause) == (case.outcome, case.cause):
            return
        if draining and case.outcome == "drained" and action.result == "refused":
            return
        if cause in ("stale", "released") and case.outcome != "no action yet":
            if case.key in self.waiting and not case.drained:
                self._forget(case.key)
                if cause == "stale":
                    self._shelve(case, now)
            return
        done = clip(action.reason)
        if action.reservations:
            done += clip(f" Reservations on the node: {', '.join(action.reservations)}.")
        item = replace(case, outcome=outcome, cause=cause, done=done)
        if outcome == "released":
            found = case.found if case.state == "cleared" else ""
            item = replace(item, state="cleared", at=action.at, found=found, drained=False)
        elif outcome == "drained":
            item = replace(item, drained=True)
        self._tell(item, now)

    def _notice(self, notice: Notice, old: bool, now: float) -> None:
        item = Item(
            notice.cluster, clip(notice.about), "notice", notice.kind, notice.at,
            clip(notice.reason), outcome="over" if notice.resolved else "",
        )  # fmt: skip
        case = self.cases.get(item.key)
        stands = bool(case and case.stands)
        outbreak = notice.kind in OUTBREAKS and not notice.resolved
        if outbreak and old:
            self._shelve(replace(item, incident=notice.id), now)
        elif outbreak or stands != item.stands:
            self._tell(item, now)

    def _tell(self, item: Item, now: float) -> None:
        self._file(item, now)
        self._announce(item, now)

    def _complete(self, item: Item, now: float) -> None:
        self._file(item, now)
        if item.news_key in self.news:
            self._announce(item, now)

    def _file(self, item: Item, now: float) -> None:
        if lifetime := LIFETIMES.get(item.state) or LIFETIMES.get(item.kind):
            item = replace(item, expires=now + lifetime)
        self._forget(item.key)
        self.cases[item.key] = item

    def _worth(self, key: str) -> tuple[bool, bool, bool, bool]:
        case = self.cases[key]
        return key in self.waiting, case.drained, case.stands, case.state == "black-hole"

    def _forget(self, key: str) -> None:
        case = self.cases.pop(key, None)
        if self.waiting.pop(key, None) is None and case and case.stands:
            self.ended.append(case)

    def _shelve(self, item: Item, now: float) -> None:
        if item.state == "cleared" or not self.first_time(item.key, item.incident, item.state):
            return
        backlog = self.backlogs.setdefault(item.cluster, Backlog(item.at, item.at, now, now))
        backlog.first, backlog.last = min(backlog.first, item.at), max(backlog.last, item.at)
        backlog.latest = now
        backlog.counts[item.state] = backlog.counts.get(item.state, 0) + 1
        if item.state == "black-hole":
            backlog.black_holes = [*backlog.black_holes, item.subject][:MAX_NAMED]
            backlog.examples = [*backlog.examples, item.found][-MAX_EXAMPLES:]

    def first_time(self, *names: str) -> bool:
        digest = int.from_bytes(blake2b(repr(names).encode(), digest_size=7).digest())
        if digest in self.seen:
            return False
        self.seen[digest] = None
        if len(self.seen) > MAX_SEEN:
            self.seen = dict(islice(self.seen.items(), MAX_SEEN // 10, None))
        return True


def clip(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…"
