"""Timelines: events go in at given seconds, and titles come out."""

import msgspec
import pytest

from batchguard_notifier import desk as limits
from batchguard_notifier.alertmanager import alerts
from batchguard_notifier.desk import Desk
from batchguard_notifier.wording import message, summary
from batchguard_runtime.config.notify import Notify
from tests.notifier.findings import action, notice, verdict

T = 1_780_000_000
SETTINGS = Notify()
DRAINED = "wn03 is a black hole (drained)"


def found(second, *args, **more):
    return second, verdict(*args, at=T + second, **more)


def did(second, *args, **more):
    return second, action(*args, at=T + second, **more)


def noticed(second, *args, **more):
    return second, notice(*args, at=T + second, **more)


def refused(second, cause, node="wn03"):
    return did(second, node, "refused", cause=cause)


def play(timeline, seconds=120):
    """The desk at the end, and what it said when. It is stored and restored every second."""
    desk, said = Desk(), []
    for second in range(seconds):
        now = T + second
        for event in (event for when, event in timeline if when == second):
            desk.hear(event, now, now)
        desk.tick(now, SETTINGS)
        if desk.news_due(SETTINGS) <= now:
            said.append((second, message(list(desk.news.values()))))
            desk.news.clear()
        if desk.backlogs and desk.backlog_due("main", SETTINGS) <= now:
            said.append((second, summary("main", desk.backlogs.pop("main"))))
        desk = msgspec.msgpack.decode(msgspec.msgpack.encode(desk), type=Desk)
    return desk, [(when, each.title.removeprefix("batchguard main: ")) for when, each in said]


TIMELINES = {
    "joined": ([found(0), did(2)], [(7, DRAINED)]),
    "action first": ([did(0), found(1)], [(6, DRAINED)]),
    "reissued": ([found(0), did(0), found(60)], [(5, DRAINED)]),
    "no action, then a late one": (
        [found(0), did(60)],
        [(35, "wn03 is a black hole (no action yet)"), (65, DRAINED)],
    ),
    "the same refusal, then another result": (
        [found(0), refused(0, "limit"), found(20), refused(20, "limit"), found(40), did(40)],
        [(5, "wn03 is a black hole (not drained)"), (45, DRAINED)],
    ),
    "a suspect that is convicted at once": (
        [found(0, state="suspect"), found(2), did(3)],
        [(8, DRAINED)],
    ),
    "a suspect that is cleared": (
        [found(0, state="suspect"), found(20, state="suspect"), found(40, state="cleared")],
        [(5, "wn03 is suspect"), (45, "wn03 is cleared")],
    ),
    "exonerated": (
        [found(0), did(0), found(20, state="cleared"), did(30, action="release")],
        [(5, DRAINED), (35, "wn03 is cleared (released)")],
    ),
    "a verdict from before the release": (
        [found(0), did(0), did(20, action="release"), (30, found(10)[1]), refused(30, "released")],
        [(5, DRAINED), (25, "wn03 released")],
    ),
    "a relapse": (
        [found(0), did(0), did(20, action="release"),
         found(40, incident="2"), did(40, incident="2")],
        [(5, DRAINED), (25, "wn03 released"), (45, DRAINED)],
    ),
    "closed by an admin": (
        [found(0), refused(0, "not-ours")],
        [(5, "wn03 is a black hole (already closed)")],
    ),
    "a slow actuator does not split a rack": (
        [found(0, "wn01"), found(0, "wn02"), did(1, "wn01"), did(20, "wn02")],
        [(25, "wn[01-02] are black holes (drained)")],
    ),
    "a trickle is not held for ever": (
        [found(4 * n, f"wn{n:02}", "suspect") for n in range(12)],
        [(35, "wn[00-08] are suspect"), (49, "wn[09-11] are suspect")],
    ),
    "an old log": (
        [(0, verdict(at=5)), refused(0, "stale"), (9, verdict(at=900)),
         (20, notice("broken-workload", 7))],
        [(50, "1 black hole, 1 notice in old records")],
    ),
    "a backlog that reaches the present": (
        [(0, verdict(at=T - 3600)), refused(0, "stale"), found(10), did(10)],
        [(15, DRAINED), (30, "1 black hole in old records")],
    ),
    "a clock that is ahead": (
        [(0, verdict(at=T + 3600)), refused(0, "stale")],
        [(30, "1 black hole in old records")],
    ),
    "a silent source": (
        [noticed(0), noticed(20), noticed(40, resolved=True), noticed(60, resolved=True)],
        [(5, "the job records have stopped"), (45, "the job records are back")],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", TIMELINES)
def test_timeline(name):
    timeline, expected = TIMELINES[name]
    assert play(timeline)[1] == expected


def test_an_event_that_comes_again_is_no_news():
    once = [found(0), did(0), did(10, action="release")]
    assert play([*once, *((when + 50, event) for when, event in once)])[1] == play(once)[1]


@pytest.mark.parametrize(
    ("timeline", "expected"),
    [
        ([found(0, state="suspect"), found(9), did(9)], {"SuspectNode": False, "BlackHole": True}),
        ([found(0), refused(0, "limit"), did(9)], {"BlackHole": True}),
        ([found(0), did(0), did(9, action="release")], {"BlackHole": False}),
        ([found(0), did(0), did(9, "wn03", "failed", "release")], {"BlackHole": True}),
        ([found(0), did(0), (9, verdict(at=5, incident="old"))], {"BlackHole": True}),
        ([found(0), refused(0, "stale")], {}),
        (
            [found(0), did(0), found(9, state="cleared"), did(9, "wn03", "refused", "release")],
            {"BlackHole": False, "ClearedButDrained": True},
        ),
    ],
)
def test_what_fires_and_what_is_resolved(timeline, expected):
    desk, now = play(timeline, 10)[0], T + 10
    batch = alerts([case for case in desk.cases.values() if case.stands], desk.ended, now)
    assert {
        alert.labels["alertname"].removeprefix("Batchguard"): alert.ends_at.timestamp() > now
        for alert in batch
    } == expected


def test_memory_is_bounded_and_keeps_what_is_drained():
    desk, _ = play([found(0), did(0), noticed(0, "cluster-failure")], 10)
    for number in range(2 * limits.MAX_CASES):
        desk.hear(verdict(f"n{number}", "suspect", T), T, T)
    desk.tick(T, SETTINGS)
    assert len(desk.cases) == limits.MAX_CASES
    assert len(desk.seen) <= limits.MAX_SEEN
    desk.tick(T + 30 * 86400, SETTINGS)
    assert list(desk.cases) == ["main/node/wn03"]
