import random

import pytest

from batchguard_events.notices import Notice
from tests.support.timeline import Timeline, in_state

HOUR = 3600


def notices(found):
    return [(each.kind, each.about) for each in found if isinstance(each, Notice)]


def test_a_broken_array_through_the_only_free_slot():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, rounds=4, user="bob")
    timeline.stream("free", 0, 300, 2, "failed")
    assert not timeline.conclusions()


def test_the_same_name_submitted_at_another_time_is_no_witness():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, rounds=4, submitted=-900)
    timeline.stream("free", 0, 100, 2, "failed")
    assert not in_state(timeline.conclusions())


def test_a_stretch_of_broken_tasks_in_a_good_array():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, every=2)
    timeline.stream("free", 30, 40, 2, "failed")
    timeline.peers(12, at=160, lasts=HOUR, every=2)
    assert not in_state(timeline.conclusions())


def test_a_broken_stretch_that_starts_among_good_tasks_and_is_followed_by_them():
    timeline = Timeline()
    timeline.peers(30, at=0, lasts=HOUR, every=0)
    timeline.peers(30, at=10, lasts=HOUR, every=0)
    timeline.stream("free", 0, 6, 1, "failed")
    timeline.job("free", 12, HOUR)
    timeline.stream("n1", 20, 20, 5, user="bob")
    assert not in_state(timeline.conclusions())


def test_a_broken_workload_is_named_once():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, rounds=4, user="bob")
    for node in range(1, 7):
        timeline.stream(f"n{node}", node, 200, 3, "failed", name="fit_17")
    found = timeline.conclusions()
    assert len(found) == 1
    assert notices(found) == [("broken-workload", "ada/q/fit_#")]


def test_an_outage_is_announced_once():
    timeline = Timeline()
    for user in "ada", "bob", "cy":
        timeline.peers(12, at=0, lasts=600, user=user)
        for node in range(1, 13):
            timeline.stream(f"n{node}", 700 + node, 60, 3, "failed", pause=5, user=user)
    found = timeline.conclusions()
    assert notices(found) == [("cluster-failure", "")]
    assert not in_state(found)


@pytest.mark.parametrize("rate", [0.25, 0.5, 0.9])
def test_work_that_fails_at_random_everywhere(rate):
    timeline, rng = Timeline(), random.Random(rate)
    for node in range(30):
        at = rng.randrange(300)
        while at < 3000:
            fails = rng.random() < rate
            lasts = rng.randint(1, 5) if fails else rng.randint(200, 400)
            timeline.job(f"n{node}", at, lasts, "failed" if fails else "ok")
            at += lasts + 1
    assert not in_state(timeline.conclusions())


@pytest.mark.parametrize(
    "how",
    [{"outcome": "cancelled"}, {"outcome": "requeued"}, {"outcome": "failed", "pinned": True}],
)
def test_jobs_that_count_for_nothing(how):
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, rounds=4)
    timeline.stream("target", 0, 40, 4, pause=6, **how)
    assert not timeline.conclusions()


def test_a_crash_is_one_event_however_many_jobs_it_takes():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=1500, every=20, rounds=4)
    for slot in range(32):
        timeline.job("crashed", slot * 20, 2000 - slot * 20, "node-failed", user=f"u{slot % 4}")
    assert not in_state(timeline.conclusions())


def test_a_node_that_is_three_times_as_quick():
    timeline = Timeline()
    for node in range(12):
        timeline.stream(f"n{node}", node, 20, 90)
    timeline.stream("new", 0, 60, 30)
    assert not timeline.conclusions()


def test_work_that_is_slower_to_fail_on_cold_nodes():
    timeline = Timeline()
    timeline.stream("warm", 0, 40, 0, "failed")
    timeline.peers(30, at=0, lasts=15, every=0, outcome="failed")
    assert not in_state(timeline.conclusions())


def test_a_busy_cluster_has_longer_runs_of_bad_luck():
    timeline = Timeline()
    for number in range(60_000):
        fails = number % 19 == 0
        lasts, outcome = (2, "failed") if fails else (300, "ok")
        timeline.job(f"n{number % 100}", number // 2, lasts, outcome)
    for at in 500, 29_000:
        timeline.stream(f"unlucky-at-{at}", at, 4, 2, "failed", pause=20)
    assert list(in_state(timeline.conclusions())) == ["unlucky-at-500"]


def test_one_witnessed_victim_does_not_speak_for_the_others():
    timeline = Timeline()
    for user in "ada", "bob", "eve":
        timeline.peers(40, at=0, lasts=600, every=1, user=user)
    timeline.job("unlucky", 5000, 1, "failed", submitted=5000)
    timeline.peers(8, at=5010, lasts=3000, submitted=5000)
    for at, user in (5130, "bob"), (5130, "eve"), (5140, "bob"), (5150, "eve"):
        timeline.job("unlucky", at, 20, "failed", user=user, submitted=5100)
    timeline.stream("n20", 5200, 5, 200, user="kim")
    assert not in_state(timeline.conclusions())


def test_one_broken_program_under_several_pool_accounts():
    timeline = Timeline()
    timeline.peers(40, at=0, lasts=600, every=1, name="other")
    for number, at in enumerate([1000, 1000, 1015, 1015, 1030]):
        timeline.job("first", at, 3, "failed", user=f"pool{number % 4}", submitted=990)
    for number in range(4):
        timeline.job(f"n{number}", 1015, 18, "failed", user=f"pool{number}", submitted=990)
    timeline.stream("n20", 1000, 40, 0, user="kim", name="other")
    assert not in_state(timeline.conclusions())


def test_many_later_successes_do_not_drown_the_victims_contemporaries():
    timeline = Timeline()
    for number in range(9):
        at = 100 * number
        timeline.job("unlucky", at, 20, submitted=at)
        for peer in range(4):
            timeline.job(f"n{4 * number + peer}", at + 1, 25, submitted=at)
    for peer in range(40):
        timeline.job(f"m{peer}", 850, 900, submitted=850)
    timeline.stream("unlucky", 900, 12, 20, user="bob", name="other")
    assert not in_state(timeline.conclusions())
