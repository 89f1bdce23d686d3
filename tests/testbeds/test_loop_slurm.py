"""batchguard guarding a real Slurm cluster."""

import re
import time
from datetime import datetime, timedelta

import pytest

from tests.support import loop
from tests.support.command import events
from tests.support.loop import MOST_LOST, Flood, guarding
from tests.support.slurm import NODES, USERS, imitation, slurm_cluster
from tests.support.testbed import until

pytestmark = pytest.mark.testbed

THEIRS = "bad DIMM, ticket 7"


@pytest.fixture
def slurm():
    """A new one for each test: batchguard would act on the records of the last."""
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def guard(slurm, tmp_path):
    with guarding(slurm, tmp_path, drain=True) as guard:
        yield guard


@pytest.mark.parametrize(
    ("source", "users"),
    [("jobcomp", ()), ("jobcomp", USERS[:1]), ("jobcomp", USERS), ("sacct", ()), ("sacct", USERS)],
    ids=["jobcomp-array", "jobcomp-one-user", "jobcomp-users", "sacct-array", "sacct-users"],
)
def test_a_black_hole_takes_at_most_20_of_200_jobs(slurm, tmp_path, source, users):
    source = slurm.jobcomp if source == "jobcomp" else source
    with guarding(slurm, tmp_path, drain=True, source=source) as guard:
        flood = loop.stop_black_hole(slurm, guard, users=users)
        assert len(flood.lost) <= MOST_LOST
        evidence = r"\d+ of \d+ jobs from \d users? failed quickly since .* on [23] other nodes"
        assert re.fullmatch(rf"batchguard \w+: {evidence}", slurm.reasons()[slurm.bad])
        verdict = guard.printed("node-verdict")[0]
        assert set(verdict["evidence"]["users"]) <= set(users or USERS[:1])
        until(lambda: guard.service.metric("batchguard_jobs_total", outcome="ok"))
        assert guard.service.metric("batchguard_jobs_total", outcome="failed") == len(flood.lost)


def test_running_jobs_finish_and_the_operator_can_release(slurm, guard):
    loop.operate(slurm, guard)


def test_a_broken_users_jobs_drain_nothing(slurm, guard):
    loop.run_broken_work(slurm, guard)


def test_names_that_imitate_records_drain_nothing(slurm, guard):
    real = slurm.submit("true")
    slurm.wait_until_empty()
    target, *others = [node for node in NODES if node != slurm.node_of(real)]
    for _ in range(20):
        slurm.submit("true", "-J", f"x JobState=FAILED NodeList={target} ExitCode=1:0")
    slurm.wait_until_empty()
    time.sleep(1)
    now = int(time.time())
    for number in range(12):
        user, start = USERS[number % 3], now + number // 2
        witness = imitation(9100 + number, others[number % 2], user, start, 10, "COMPLETED")
        victim = imitation(9000 + number if number else real, target, user, start)
        for name in victim, witness:
            slurm.submit("true", "-J", name, "-x", target)
    action = guard.await_action()
    assert (action["node"], action["result"], action["cause"]) == (target, "refused", "unconfirmed")
    slurm.wait_until_empty()
    assert not guard.changes()
    assert not slurm.closed()


def test_an_earlier_drain_by_an_admin_is_never_changed(slurm, guard):
    loop.come_second(slurm, guard, lambda: slurm.update("wn03", "state=drain", f"reason={THEIRS}"))
    assert slurm.reasons() == {"wn03": THEIRS}


def test_a_later_drain_by_an_admin_is_never_changed(slurm, tmp_path):
    with guarding(slurm, tmp_path, drain=True, acting={"probation": "8s"}) as guard:
        Flood(slurm)
        guard.await_action(result="done")
        slurm.update(slurm.bad, "state=drain", f"reason={THEIRS}")
        time.sleep(10)  # past the hold, after which batchguard would release a drain of its own
        assert guard("release", slurm.bad).returncode == 1
        assert [entry["cause"] for entry in guard.status()["refused"]] == ["not-ours"]
        assert len(guard.changes()) == 1
    assert slurm.reasons() == {slurm.bad: THEIRS}


def test_neither_a_dry_run_nor_yesterdays_log_changes_anything(slurm, tmp_path):
    with guarding(slurm, tmp_path / "dry") as guard:
        flood = loop.observe_only(slurm, guard)
    # An old log has no running jobs to poll: its witnesses must finish amid the victims.
    until(lambda: flood.done and flood.lost.times()[-1] > flood.done.times()[0] + 4)
    slurm.reset()

    def day_before(found):
        return (datetime.fromisoformat(found[0]) - timedelta(days=1)).isoformat()

    old = tmp_path / "yesterday.log"
    old.write_text(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}", day_before, slurm.jobcomp.read_text()))
    assert slurm.bad in {event.get("node") for event in events("scan", old)}
    with guarding(slurm, tmp_path / "old", drain=True, source=old) as guard:
        action = guard.await_action()
        assert (action["node"], action["result"], action["cause"]) == ("wn03", "refused", "stale")
        assert not guard.changes()
    assert not slurm.closed()
