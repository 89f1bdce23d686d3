import random

import pytest

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_events.jobs import Poll
from batchguard_events.notices import Notice
from tests.support.timeline import T0, Timeline, conclusions, in_state

HOUR = 3600
DAY = 24 * HOUR


def with_a_hole(victims=40, witnesses_last=HOUR, **how):
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=witnesses_last, **how)
    timeline.stream("bad", 0, victims, 4, "failed", pause=6)
    return timeline


def test_silence_is_not_recovery():
    timeline = with_a_hole(victims=12)
    timeline.peers(12, at=HOUR, lasts=HOUR, every=600, rounds=20)
    assert [verdict.state for verdict in timeline.conclusions()] == ["black-hole"]


def test_an_undrained_hole_is_reissued_under_one_incident():
    verdicts = with_a_hole(victims=120).conclusions()
    assert [verdict.state for verdict in verdicts] == ["black-hole"] * 4
    assert len({verdict.incident for verdict in verdicts}) == 1
    assert len({verdict.id for verdict in verdicts}) == 4
    assert not set(verdicts[0].evidence.job_ids) & set(verdicts[-1].evidence.job_ids)


@pytest.mark.parametrize("present", ["polls", "records"])
def test_an_old_log_gives_old_verdicts_though_the_present_is_known(present):
    today = Timeline()
    today.stream("n1", 5 * HOUR, 3, 200, user="bob")
    now = today.events() if present == "records" else [Poll(T0 + 5 * HOUR + at) for at in (0, 30)]
    old = with_a_hole(victims=120).events()
    verdicts = conclusions([*now, *old, Poll(T0 + 6 * HOUR), Poll(T0 + 6 * HOUR + 2)])
    assert verdicts
    assert all(verdict.at.timestamp() < T0 + 2 * HOUR for verdict in verdicts)


def test_exoneration_when_the_witnesses_were_only_slower_to_fail():
    timeline = with_a_hole(victims=12, witnesses_last=80, outcome="failed")
    timeline.stream("n1", 100, 30, 30, user="bob")
    guilty, cleared, notice = timeline.conclusions()
    assert (guilty.state, cleared.state) == ("black-hole", "cleared")
    assert cleared.incident == guilty.incident
    assert isinstance(notice, Notice)


def test_the_queue_moving_on_to_another_bad_node_exonerates_nobody():
    timeline = with_a_hole(victims=8, rounds=4)
    timeline.stream("n1", 90, 100, 4, "failed", pause=6)
    found = timeline.conclusions()
    assert set(in_state(found)) == {"bad", "n1"}
    assert not in_state(found, "cleared")


def test_a_node_that_does_well_again_is_cleared():
    timeline = with_a_hole(victims=12)
    timeline.stream("bad", HOUR, 20, 600)
    assert [verdict.state for verdict in timeline.conclusions()] == ["black-hole", "cleared"]


def victims_after_release(probation):
    detector = Detector("test", Settings())
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, every=4, rounds=10)
    timeline.stream("bad", 0, 20, 4, "failed", pause=26)
    events = timeline.events()
    before = [job for job in events if job.time < T0 + 200]
    (first,) = detector.observe(before)
    detector.release("bad", T0 + 200, probation)
    second = detector.observe(events[len(before) :])[0]
    assert second.incident != first.incident
    assert second.evidence.onset.timestamp() >= T0 + 200
    return second.evidence.victims


def test_a_release_voids_the_evidence_and_a_relapse_on_probation_is_convicted_sooner():
    assert victims_after_release(probation=True) < victims_after_release(probation=False)


def test_strong_evidence_without_witnesses_is_only_suspect():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, user="zed")
    for number in range(60):
        timeline.job("bad", 200 + number * 5, 2, "failed", user=f"u{number // 10}")
    assert [(each.node, each.state) for each in timeline.conclusions()] == [("bad", "suspect")]


def test_a_node_that_fails_more_than_its_peers_over_days_is_suspect():
    timeline, rng = Timeline(), random.Random(1)
    for node in range(20):
        for at in range(node, 6 * DAY, 1800):
            fails = rng.random() < (0.16 if node == 7 else 0.03)
            timeline.job(f"n{node}", at, 1500, "failed" if fails else "ok", submitted=at)
    (verdict,) = timeline.conclusions()
    assert (verdict.node, verdict.state) == ("n7", "suspect")
    assert "fails more than its peers" in verdict.reason
