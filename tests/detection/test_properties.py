from functools import cache

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import LAST_TIME, Job, Poll
from batchguard_simulation.formats import torque
from tests.support.reading import read
from tests.support.timeline import HOLE, T0, conclusions, in_state, runs_with_a_hole

few = settings(max_examples=15)
randoms = st.randoms(use_true_random=True)


@cache
def log():
    events = read("".join(torque.log(runs_with_a_hole(wide_share=0.1))))[0]
    assert list(in_state(conclusions(events))) == [HOLE]
    return events


@few
@given(st.lists(st.floats(0, 1), max_size=6))
def test_batch_borders_and_restarts_change_nothing(borders):
    detector, found, begin = Detector("test", Settings()), [], 0
    for end in [*sorted(int(border * len(log())) for border in borders), None]:
        found += detector.observe(log()[begin:end])
        detector, begin = Detector.restore("test", Settings(), detector.snapshot()), end
    assert found == conclusions(log())


@few
@given(randoms)
def test_repeats_change_nothing(rng):
    events = []
    for at, job in enumerate(log()):
        events.append(job)
        if rng.random() < 0.3:
            events.append(log()[max(0, at - rng.randrange(20))])
    assert conclusions(events) == conclusions(log())


@few
@given(randoms)
def test_late_and_reordered_events_convict_the_same_node(rng):
    def arrival(job):
        return job.time + (rng.uniform(0, 600) if rng.random() < 0.01 else rng.uniform(0, 10))

    assert list(in_state(conclusions(sorted(log(), key=arrival)))) == [HOLE]


@few
@given(st.floats(0, 0.999), st.sampled_from([0, 86400, T0 + 10**8, LAST_TIME]), st.booleans())
def test_one_absurd_time_does_no_harm(where, time, start_too):
    events = list(log())
    at = int(where * len(events))
    start = time if start_too or not events[at].outcome else events[at].start
    events.insert(at, replace(events[at], id="odd", start=start, time=time))
    found, usual = in_state(conclusions(events)), in_state(conclusions(log()))
    assert list(found) == [HOLE]
    assert abs((found[HOLE].at - usual[HOLE].at).total_seconds()) <= 60


def test_a_verdict_uses_only_what_was_known_at_its_time():
    verdict = in_state(conclusions(log()))[HOLE]
    until_then = [job for job in log() if job.time <= verdict.at.timestamp()]
    assert in_state(conclusions(until_then))[HOLE] == verdict


times = st.integers(T0, T0 + 400)
jobs = st.builds(
    Job,
    id=st.sampled_from("abcdefghijklmnop"),
    user=st.sampled_from("uv"),
    name=st.just("x"),
    queue=st.just("q"),
    nodes=st.lists(st.sampled_from("123"), unique=True).map(tuple),
    submitted=st.none() | times,
    start=st.none() | times,
    time=times,
    outcome=st.sampled_from([None, "ok", "failed", "failed", "node-failed", "limit", "unknown"]),
    polled=st.booleans(),
)


@given(st.lists(jobs | st.builds(Poll, times, st.just(("a", "b"))), min_size=40, max_size=120))
def test_any_events_leave_a_state_that_a_snapshot_keeps(events):
    detector = Detector("test", Settings(sensitivity="high", min_victims=2))
    detector.observe(events[:30])
    restored = Detector.restore(
        "test", Settings(sensitivity="high", min_victims=2), detector.snapshot()
    )
    assert restored.observe(events[30:]) == detector.observe(events[30:])
    assert restored.snapshot() == detector.snapshot()


def test_memory_follows_the_cluster_and_not_the_log():
    detector, sizes = Detector("test", Settings()), []
    for part in range(6):
        for number in range(part * 32_768, (part + 1) * 32_768):
            name = "".join(chr(103 + int(digit)) for digit in str(number // 3))
            start = T0 + number * 5
            job = Job(str(number), "ada", name, "q", (f"n{number % 20}",), start, start, start)
            lost = number % 500 == 0
            detector.observe([job] if lost else [job, replace(job, time=start + 200, outcome="ok")])
        sizes.append(len(detector.snapshot()))
    assert sizes[-1] < 1.15 * sizes[1]


def test_a_newer_snapshot_is_refused():
    newer = msgspec.msgpack.encode({"format": 99, "knowledge": None})
    with pytest.raises(BatchguardError, match="upgrade batchguard"):
        Detector.restore("test", Settings(), newer)
