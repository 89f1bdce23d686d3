"""Slurm's readers, queries and controls against the real thing."""

import time
from collections import Counter
from zoneinfo import ZoneInfo

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import SchedulerError
from batchguard_schedulers.slurm.columns import EXPORT
from tests.support.reading import read
from tests.support.slurm import NODES, as_user, imitation, slurm_cluster
from tests.support.testbed import until

pytestmark = pytest.mark.testbed

REASON = "batchguard: failed 7 of 7 jobs from 2 users within 9 s each (since 14:02:11)"
LIKE_SUDO = ("env", "-u", "SLURM_TIME_FORMAT", "-u", "SLURM_BITSTR_LEN")
AWKWARD_NAMES = [
    "a|b,c d=e",
    "two\nlines|pipe\n",
    "x JobState=FAILED NodeList=wn01",
    "x\n77|nobody|x|FAILED|batch|1|1798900974|1798900974|wn01|1|1798900974|0:0|1:0|0|0|",
    "%j %N <0123456789ab> naïve",
]


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def slurm(cluster):
    cluster.reset()
    return cluster


@pytest.fixture
def control(slurm):
    return control_of(slurm.site())


@pytest.fixture
def state(slurm):
    return state_of(slurm.site())


def logged(slurm):
    return read(slurm.jobcomp.read_bytes())[0]


def polled(state, since, ids):
    """The attempts of those jobs, once accounting has them all."""

    def complete():
        jobs = [job for job in state.finished(since, pytest.fail) if job.id in ids]
        return jobs if {job.id for job in jobs} == set(ids) else None

    return until(complete)


def test_a_drain_lets_running_jobs_finish_and_is_undone(slurm, control):
    job = slurm.submit("sleep 3", "-w", "wn03")
    slurm.wait_until_running(job)
    assert control.inspect("wn03") == Gate(False)
    control.drain("wn03", REASON)
    assert slurm.node_state("wn03") == "draining"
    assert control.inspect("wn03") == Gate(True, REASON)
    control.drain("wn03", REASON)  # a retry
    slurm.wait_until_empty()
    assert slurm.states(job) == ["COMPLETED"]
    control.release("wn03", [])
    assert control.inspect("wn03") == Gate(False)
    control.release("wn03", [])


def test_an_administrators_drain_is_not_overwritten(slurm, control):
    theirs = "bad DIMM [ticket 7] State=IDLE"
    slurm.update("wn02", "state=drain", f"reason={theirs}")
    with pytest.raises(SchedulerError, match="closed already"):
        control.drain("wn02", REASON)
    assert control.inspect("wn02") == Gate(True, theirs)


def test_a_node_set_down_after_our_drain_stays_down(slurm, control):
    control.drain("wn02", REASON)
    slurm.update("wn02", "state=down", "reason=smoke")
    control.release("wn02", [])
    assert control.inspect("wn02") == Gate(True, "smoke")


@pytest.mark.parametrize("name", ["ALL", "wn03,zzz", "wn0[1-2]", "nope", "wn03.example.org", "-a"])
def test_only_one_known_node_is_drained(slurm, control, name):
    with pytest.raises(SchedulerError):
        control.drain(name, REASON)
    assert [slurm.node_state(node) for node in NODES] == ["idle"] * 4


def test_a_drain_without_rights_fails(slurm):
    control = control_of(slurm.site(*as_user("nobody")))
    with pytest.raises(SchedulerError, match="Invalid user id"):
        control.drain("wn03", REASON)
    assert not control.inspect("wn03").closed


def test_nodes_queues_and_reservations(slurm, state):
    slurm.wait_until_running(slurm.submit("sleep 60", "-w", "wn01"))
    slurm.update("wn02", "state=down", "reason=smoke")
    slurm.update("wn03", "state=drain", "reason=fan")
    nodes = [(n.name, n.state, n.slots, n.free, n.queues, n.reason) for n in state.nodes()]
    assert nodes == [
        ("wn01", "up", 2, 1, ("batch",), ""),
        ("wn02", "down", 2, 0, ("batch",), "smoke"),
        ("wn03", "drained", 2, 0, ("batch", "short"), "fan"),
        ("wn04", "up", 2, 2, ("batch", "short"), ""),
    ]
    limits = "GrpJobs=7", "GrpSubmit=90", "MaxJobsPU=3", "MaxWall=20"
    slurm.run("sacctmgr", "-i", "add", "qos", "brief", *limits)
    until(lambda: "brief" in slurm.run("scontrol", "show", "assoc_mgr", "flags=qos"))
    slurm.run("scontrol", "update", "partition=short", "qos=brief")
    assert [
        (q.name, q.slots, q.free, q.max_wall, q.max_running, q.max_jobs, q.max_running_per_user)
        for q in state.queues()
    ] == [("batch", 8, 3, 172800, None, None, None), ("short", 4, 2, 1200, 7, 90, 3)]
    slurm.run("scontrol", "update", "partition=short", "allowgroups=games", "denyaccounts=ops,x")
    short = state.queues()[1]
    slurm.run("scontrol", "update", "partition=short", "allowgroups=ALL", "denyaccounts=")
    assert (short.groups.allowed, short.accounts.barred) == (("games",), ("ops", "x"))
    assert state.reservations() == []
    when = "start=now+30days", "duration=60"
    slurm.run("scontrol", "create", "reservation=repair", *when, "users=nobody", "nodes=wn[01,04]")
    [held] = state.reservations()
    slurm.run("scontrol", "delete", "reservation=repair")
    assert (held.id, held.nodes, held.user) == ("repair", ("wn01", "wn04"), "nobody")
    assert held.end - held.start == 3600
    assert held.start == pytest.approx(time.time() + 30 * 86400, abs=3700)
    assert state.details()["version"] in slurm.run("sinfo", "-V").split()


@pytest.mark.parametrize("prefix", [(), LIKE_SUDO])
def test_jobs_in_every_state(slurm, prefix):
    array = slurm.submit("sleep 60", "-a", "1-50%2", "-J", AWKWARD_NAMES[1])
    scattered = slurm.submit("true", "-H", "-a", ",".join(str(n * n) for n in range(31)))
    stepped = slurm.submit("true", "-H", "-a", "1-99:2")
    later = slurm.submit("true", "--begin=now+1hour", "-p", "batch,short", "-t", "9", user="games")
    until(lambda: slurm.states(array).count("RUNNING") == 2)
    jobs = state_of(slurm.site(*prefix)).jobs()
    tasks = Counter()
    for job in jobs:
        tasks[job.id.partition("_")[0], job.state] += job.tasks
    assert len(jobs) == 6
    assert tasks == {
        (array, "running"): 2,
        (array, "pending"): 48,
        (scattered, "held"): 31,
        (stepped, "held"): 50,
        (later, "pending"): 1,
    }
    by_id = {job.id: job for job in jobs}
    waiting, running = by_id[later], by_id[f"{array}_1"]
    assert (waiting.user, waiting.queues, waiting.start) == ("games", ("batch", "short"), None)
    assert waiting.wall_limit == 540
    assert running.name == AWKWARD_NAMES[1]
    assert running.start == pytest.approx(time.time(), abs=60)


def test_starts_and_all_finish_records_agree(slurm, state):
    since, gate = int(time.time()), slurm.folder / "jobs" / "go"
    script = f"until [ -e {gate} ]; do sleep 0.2; done"
    slurm.submit(script, "-a", "1-2", "-J", "sweep 7")
    slurm.submit(script, "-J", "mixed", ":", "-J", "mixed")
    pinned = slurm.submit(script, "-N2", "-w", "wn[03-04]", "-J", "wide", user="games")
    until(lambda: len(state.running()) == 5)
    running = state.running()
    gate.touch()
    slurm.wait_until_empty()

    def facts(jobs):
        return sorted((j.id, j.user, j.name, j.queue, j.nodes, j.submitted, j.start) for j in jobs)

    ids = {job.id for job in running}
    ended = polled(state, since, ids)
    exported, _ = read(slurm.run(*EXPORT.split()))
    assert facts(ended) == facts(running)
    assert facts(job for job in logged(slurm) if job.id in ids) == facts(running)
    assert facts(job for job in exported if job.id in ids) == facts(running)
    assert [job.id for job in running if job.pinned] == [pinned]
    assert [job.id for job in ended if job.pinned] == [pinned]
    control = control_of(slurm.site())
    for job in running:
        assert control.confirmed(job.nodes[0], [job.id]) == ([] if job.pinned else [job.id])


def test_polling_gives_each_outcome_and_real_cpu_time(slurm, state):
    since = int(time.time())
    lost = slurm.submit("sleep 60", "-w", "wn04", "--no-requeue")
    again = slurm.submit("sleep 60", "-w", "wn03", "--requeue")
    slurm.wait_until_running(lost, again)
    slurm.run("scontrol", "requeue", again)
    slurm.update("wn04", "state=down", "reason=smoke")
    dropped = slurm.submit("true", "-H")
    slurm.run("scancel", dropped)
    busy = slurm.submit("python3 -c 'import time\nwhile time.process_time() < 1: pass'")
    expected = {
        lost: ("node-failed", None),
        again: ("requeued", None),
        dropped: ("cancelled", None),
        busy: ("ok", 0),
        slurm.submit("exit 3"): ("failed", 3),
        slurm.submit("srun sh -c 'kill -USR1 $$'; true"): ("failed", 138),
    }
    jobs = {job.id: job for job in polled(state, since, expected)}
    assert {job.id: (job.outcome, job.exit_code) for job in jobs.values()} == expected
    assert 0.9 < jobs[busy].cpu_seconds < 3
    assert (jobs[dropped].nodes, jobs[dropped].start) == ((), None)
    assert state.finished(int(time.time()) + 1, pytest.fail) == []


def test_no_name_breaks_or_forges_a_polled_record(slurm, state):
    since = int(time.time()) + 1
    time.sleep(1)
    names = {slurm.submit("true", "-J", name, "-A", name): name for name in AWKWARD_NAMES}
    polled(state, since, names)
    jobs = state.finished(since, pytest.fail)
    assert {job.id: job.name for job in jobs} == names
    assert all(job.outcome == "ok" and job.nodes == (slurm.node_of(job.id),) for job in jobs)


def test_another_zone_is_read_right_or_refused(slurm):
    since = int(time.time())
    job = slurm.submit("true")
    slurm.wait_until_running(slurm.submit("sleep 60"))
    far = "TZ=Pacific/Kiritimati"
    expected = polled(state_of(slurm.site()), since, [job])
    assert polled(state_of(slurm.site("env", far)), since, [job]) == expected
    told = state_of(slurm.site(*LIKE_SUDO, far, zone=ZoneInfo(far[3:])))
    assert polled(told, since, [job]) == expected
    untold = state_of(slurm.site(*LIKE_SUDO, far, zone=ZoneInfo("UTC")))
    with pytest.raises(SchedulerError, match="time zone"):
        untold.finished(since, pytest.fail)
    with pytest.raises(SchedulerError, match="time zone"):
        untold.running()


def check_confirmation(slurm):
    control = control_of(slurm.site())
    elsewhere = slurm.submit("true")
    slurm.wait_until_empty()
    target = next(node for node in NODES if node != slurm.node_of(elsewhere))
    others = ",".join(node for node in NODES if node != target)
    named, cornered = slurm.submit("false", "-w", target), slurm.submit("false", "-x", others)
    slurm.update(others, "state=drain", "reason=test")
    failed, silent = slurm.submit("false"), slurm.submit("true", "-x", slurm.node_of(elsewhere))
    for forged_id in ("999999", elsewhere):
        slurm.submit("true", "-J", imitation(forged_id, target))
    slurm.wait_until_empty()
    running = slurm.submit("sleep 60")
    slurm.wait_until_running(running)

    blamed = {job.id for job in logged(slurm) if job.nodes == (target,)}
    assert {"999999", elsewhere} <= blamed  # the log alone cannot tell
    claimed = ["999999", elsewhere, named, cornered, failed, silent, running, "1;x", "--help"]
    assert control.confirmed(target, claimed) == [failed, silent]
    assert control.confirmed(target, ["999999"]) == []
    assert control.confirmed(target, claimed, succeeded=False) == [failed]
    assert control.confirmed(target, claimed, succeeded=True) == [silent]
    assert control.confirmed(target, claimed, since=int(time.time()) + 5) == []


def test_only_real_victims_are_confirmed(slurm):
    check_confirmation(slurm)


def test_victims_are_confirmed_without_slurmdbd():
    with slurm_cluster(accounting=False) as slurm:
        check_confirmation(slurm)
        with pytest.raises(SchedulerError, match="storage is disabled"):
            state_of(slurm.site()).finished(int(time.time()), pytest.fail)


def test_a_requeued_attempt_is_confirmed(slurm, control):
    array = slurm.submit("sleep 60", "--requeue", "-a", "4")
    slurm.wait_until_running(array)
    node = slurm.node_of(array)
    slurm.update(node, "state=down", "reason=smoke")
    assert until(lambda: control.confirmed(node, [f"{array}_4"])) == [f"{array}_4"]
    assert control.confirmed(next(n for n in NODES if n != node), [f"{array}_4"]) == []
