import pytest

from batchguard_events.jobs import Job, Poll
from tests.support.timeline import T0, Timeline, conclusions, in_state

HOUR = 3600


def busy_cluster(nodes=12, **how):
    timeline = Timeline()
    timeline.peers(nodes, at=0, lasts=HOUR, rounds=4, **how)
    return timeline


@pytest.mark.parametrize(
    ("outcome", "kind"), [("failed", "fast"), ("node-failed", "fast"), ("ok", "silent")]
)
def test_a_node_that_ends_jobs_at_once_is_named(outcome, kind):
    timeline = busy_cluster()
    timeline.stream("bad", 0, 40, 4, outcome, pause=6)
    holes = in_state(timeline.conclusions())
    assert list(holes) == ["bad"]
    assert holes["bad"].kind == kind
    assert holes["bad"].evidence.victims <= 8


def test_the_verdict_shows_why():
    timeline = busy_cluster()
    timeline.stream("bad", 0, 40, 4, "failed", pause=6)
    verdict = in_state(timeline.conclusions())["bad"]
    evidence = verdict.evidence
    assert verdict.reason == (
        f"bad is a black hole: it failed {evidence.victims} of {evidence.victims} jobs from ada"
        " within 4 s each, since 2027-01-15 08:00:00 UTC. The same work is running normally on"
        f" {evidence.witnesses} other nodes."
    )
    assert evidence.users == ["ada"]
    assert evidence.onset.timestamp() == T0
    victims = [job.id for job in timeline.finished if job.nodes == ("bad",)]
    assert evidence.job_ids == victims[: evidence.victims]
    assert {sample.node for sample in evidence.samples} == {"bad", *evidence.witness_nodes}


def test_slow():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=4 * HOUR, every=120, rounds=5)
    timeline.stream("bad", 0, 12, 900, "failed")
    assert in_state(timeline.conclusions())["bad"].kind == "slow"


def test_hang():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=900, every=300, rounds=10)
    timeline.stream("bad", 0, 8, HOUR, "limit")
    assert in_state(timeline.conclusions())["bad"].kind == "hang"


def test_flaky():
    timeline = busy_cluster()
    for number in range(40):
        fails = number % 2
        timeline.job("bad", number * 8, 3 if fails else HOUR, "failed" if fails else "ok")
    assert in_state(timeline.conclusions())["bad"].kind == "flaky"


@pytest.mark.parametrize(("cpu_elsewhere", "holes"), [(1700, ["bad"]), (1, []), (None, [])])
def test_success_without_cpu_time_is_silent_only_if_the_work_computes(cpu_elsewhere, holes):
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=1800, every=120, rounds=8, cpu_seconds=cpu_elsewhere)
    timeline.stream("bad", 0, 15, 600, cpu_seconds=1)
    found = in_state(timeline.conclusions())
    assert [(node, verdict.kind) for node, verdict in found.items()] == [
        (n, "silent") for n in holes
    ]


def test_a_node_that_is_bad_for_one_account():
    timeline = Timeline()
    timeline.peers(12, at=0, lasts=HOUR, every=20, rounds=4)
    timeline.stream("bad", 0, 20, 5, "failed", pause=40)
    for slot in range(4):
        timeline.stream("bad", slot, 6, 150, user="bob")
    assert in_state(timeline.conclusions())["bad"].evidence.users == ["ada"]


def test_a_whole_rack():
    timeline = Timeline()
    timeline.peers(80, at=0, lasts=HOUR, every=2, rounds=4)
    rack = {f"rack{number}" for number in range(20)}
    for offset, node in enumerate(sorted(rack)):
        timeline.stream(node, offset % 7, 60, 4, "failed", pause=6)
    assert set(in_state(timeline.conclusions())) == rack


def test_one_user_on_three_nodes():
    timeline = Timeline()
    for node in "n1", "n2":
        timeline.stream(node, 0, 10, 60)
    timeline.stream("bad", 0, 100, 2, "failed")
    assert list(in_state(timeline.conclusions())) == ["bad"]


def test_of_a_multi_node_job_only_the_common_node_is_blamed():
    timeline = Timeline()
    for number in range(30):
        timeline.job(f"n{number % 10}+n{number % 10 + 10}", number * 10, HOUR)
        timeline.job(f"m{number // 3}+bad", number * 10, 4, "failed")
    assert list(in_state(timeline.conclusions())) == ["bad"]


def test_nodes_that_always_fail_together_cannot_be_told_apart():
    timeline = Timeline()
    for number in range(30):
        timeline.job(f"n{number % 10}+n{number % 10 + 10}", number * 10, HOUR)
        timeline.job("good+bad", number * 10, 4, "failed")
    assert not in_state(timeline.conclusions())


def test_launch_failures_across_users_need_only_other_nodes_that_start_jobs():
    timeline = busy_cluster(user="cy", name="other")
    for number in range(12):
        timeline.job("bad", number * 10, 0, "node-failed", user=f"u{number % 3}", start=None)
    assert list(in_state(timeline.conclusions())) == ["bad"]


def polled_cluster(polls_until, gone=()):
    starts = [
        Job(f"w{n}", "ada", "sim", "q", (f"n{n}",), T0, T0 + n, T0 + n, polled=True)
        for n in range(10)
    ]
    timeline = Timeline()
    timeline.stream("bad", 0, 30, 4, "failed", pause=0)
    polls = [Poll(T0 + at, gone if at == 12 else ()) for at in range(10, polls_until + 1, 2)]
    return sorted([*starts, *polls, *timeline.finished], key=lambda seen: seen.time)


def test_polled_jobs_are_witnesses_only_while_polls_see_them():
    assert list(in_state(conclusions(polled_cluster(polls_until=120)))) == ["bad"]
    assert not in_state(conclusions(polled_cluster(polls_until=10)))
    everyone = tuple(f"w{n}" for n in range(10))
    assert not in_state(conclusions(polled_cluster(polls_until=120, gone=everyone)))


def test_witnesses_that_are_told_of_only_after_the_last_victim():
    timeline = Timeline()
    timeline.stream("bad", 0, 20, 1, "failed")
    timeline.peers(4, at=3, lasts=300, every=2)
    ends_only = [job for job in timeline.events() if job.outcome]
    assert list(in_state(conclusions(ends_only))) == ["bad"]


def test_brief_bursts_on_several_nodes_wait_for_their_witnesses():
    timeline = Timeline()
    timeline.peers(60, at=0, lasts=HOUR, every=0)
    timeline.peers(60, at=6, lasts=HOUR, every=0)
    for node in "bad1", "bad2", "bad3":
        timeline.stream(node, 0, 8, 0, "failed")
    timeline.stream("n1", 10, 20, 5, user="bob")
    assert set(in_state(timeline.conclusions())) == {"bad1", "bad2", "bad3"}


def test_settings_hold():
    timeline = busy_cluster()
    timeline.stream("bad", 0, 40, 4, "failed", pause=6)

    def victims(**settings):
        return in_state(timeline.conclusions(**settings))["bad"].evidence.victims

    assert victims(sensitivity="high") <= victims() < victims(sensitivity="low")
    assert victims(min_victims=15) >= 15
    assert in_state(timeline.conclusions(min_witnesses=9))["bad"].evidence.witnesses >= 9
    assert not timeline.conclusions(ignore_users=frozenset({"ada"}))
    assert not timeline.conclusions(ignore_queues=frozenset({"q"}))


@pytest.mark.parametrize("outcome", ["failed", "ok"])
def test_a_hole_whose_latest_victims_are_always_of_new_work(outcome):
    timeline = Timeline()
    for number in range(600):
        work = {"user": f"user{number % 60}", "submitted": -60}
        timeline.job("bad", number // 10, 5, outcome, **work)
        timeline.job(f"n{number % 97}", number // 10, HOUR, **work)
    assert list(in_state(timeline.conclusions())) == ["bad"]


def test_a_silent_hole_among_jobs_that_only_ever_take_a_minute():
    timeline = Timeline()
    for node in "bad", "n1", "n2", "n3", "n4", "n5", "n6":
        timeline.stream(node, 0, 30 if node == "bad" else 90, 59)
    timeline.stream("bad", 1800, 600, 1)
    found = timeline.conclusions()
    assert [verdict.kind for verdict in in_state(found).values()] == ["silent"]
    assert not in_state(found, "cleared")


def test_a_hole_that_takes_hundreds_before_any_work_starts_elsewhere():
    timeline = Timeline()
    timeline.peers(20, at=0, lasts=9 * HOUR, every=0, name="earlier")
    for number in range(900):
        user = "abcdefghijklmnopqrstuvwx"[number % 24]
        timeline.job("bad", 600 + 2 * number, 1, "failed", user=user, name=user * 3)
    for node, user in ("n1", "g"), ("n2", "k"):
        timeline.job(node, 1900, HOUR, user=user, name=user * 3)
    assert in_state(timeline.conclusions())["bad"].at.timestamp() < T0 + 2000
