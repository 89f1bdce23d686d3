"""The readers, state and control against a real Son of Grid Engine."""

import time

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.clock import zone_named
from batchguard_schedulers.site import Processes, SchedulerError, Site
from tests.support.gridengine import NODES, gridengine_fixture  # noqa: F401
from tests.support.reading import read
from tests.support.testbed import until

pytestmark = pytest.mark.testbed

LONG = "a_queue_name_of_more_than_thirty_characters"


@pytest.fixture(scope="module")
def configured(gridengine):
    gridengine.flush_every(1)
    gridengine.add_project("atlas")
    gridengine.run("qconf", "-au", "nobody", "arusers")
    gridengine.run("qconf", "-au", "@nogroup", "members")
    gridengine.load("-Ahgrp", group_name="@big", hostlist="wn03")
    limits = {"h_rt": "0:30:0,[@big=1::],[wn04=600]", "h_cpu": "2:00:00"}
    gridengine.add_queue("short", hostlist="@big wn04", slots=1, seq_no=1, **limits)
    access = {"projects": "atlas", "user_lists": "members"}
    gridengine.add_queue(LONG, hostlist="wn01", slots=1, priority=5, **access)
    gridengine.add_queue("empty", hostlist="NONE")
    return gridengine


@pytest.fixture
def cluster(configured):
    yield configured
    configured.clear()


def by_name(things):
    return {thing.name: thing for thing in things}


def attempts(cluster, numbers, count):
    def written():
        jobs = read(cluster.accounting.read_bytes())[0] if cluster.accounting.exists() else []
        ours = [job for job in jobs if job.id.partition(".")[0] in numbers]
        return len(ours) >= count and ours

    return until(written)


def test_each_way_to_end_has_its_outcome(cluster):
    cases = {
        "ok": ("true",),
        "failed": ("exit 3",),
        "failed-crash": ("kill -SEGV $$",),
        "failed-cwd": ("true", "-wd", "/no/such/place"),
        "failed-output": ("true", "-o", "/no/such/place/out"),
        "limit-hard": ("sleep 60", "-l", "h_rt=2"),
        "limit-soft": ("sleep 60", "-l", "s_rt=2"),
        "unknown-kill": ("kill -KILL $$",),
        "ok-colons": ("true", "-l", "arch=*|x:1:2:3"),
    }
    numbers = [cluster.submit(*how, "-N", name) for name, how in cases.items()]
    jobs = attempts(cluster, numbers, len(cases))
    assert {job.name: job.outcome for job in jobs} == {name: name.split("-")[0] for name in cases}
    assert all(abs(job.time - time.time()) < 120 for job in jobs)


def test_a_requeued_job_has_two_attempts(cluster):
    number = cluster.submit('[ "$RESTARTED" = 1 ] || exit 99')
    found = [(job.outcome, job.attempt) for job in attempts(cluster, [number], 2)]
    assert found == [("requeued", 1), ("ok", 2)]


def test_a_failed_prolog_is_the_hosts_fault(cluster):
    attempts(cluster, [cluster.submit("true")], 1)
    cluster.run("qconf", "-aattr", "queue", "prolog", "/bin/false", "all.q@wn02")
    try:
        [job] = attempts(cluster, [cluster.submit("true", "-q", "all.q@wn02")], 1)
    finally:
        cluster.run("qconf", "-purge", "queue", "prolog", "all.q@wn02")
    assert (job.outcome, job.nodes, job.start, job.pinned) == ("node-failed", ("wn02",), None, True)
    assert abs(job.time - time.time()) < 120
    node = by_name(state_of(cluster.site).nodes())["wn02"]
    assert (node.state, node.reason) == ("down", "in error")
    assert control_of(cluster.site).drain("wn02", "") == ["all.q@wn02"]


def test_a_tight_parallel_job_is_one_attempt_on_all_its_hosts(cluster):
    script = 'for host in $(cut -d" " -f1 $PE_HOSTFILE); do qrsh -inherit $host true; done; true'
    number = cluster.submit(script, "-q", "all.q", "-pe", "mpi", "8")
    [job] = attempts(cluster, [number], 1)
    assert (sorted(job.nodes), job.cores, job.outcome) == (list(NODES), 8, "ok")


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_running_jobs_are_spelled_as_their_records(cluster, zone):
    site = Site(scheduler="gridengine", runner=Processes(cluster.prefix), zone=zone_named(zone))
    name = "a<long&name_of_more_than_ten"
    number = cluster.submit("sleep 3", "-N", name, "-P", "atlas", "-q", LONG, "-t", "7")
    [seen] = until(state_of(site).running)
    [done] = attempts(cluster, [number], 1)
    for job in seen, done:
        assert (job.id, job.user, job.name) == (f"{number}.7", "nobody", name)
        assert (job.queue, job.nodes) == (LONG, ("wn01",))
    assert seen.submitted == done.submitted
    assert abs(seen.start - done.start) <= 2


def test_queues_have_their_limits_and_access(cluster):
    queues = by_name(state_of(cluster.site).queues())
    short = queues["short"]
    assert (short.default_wall, short.max_wall, short.max_cpu) == (600, 3600, 7200)
    assert (queues["all.q"].max_wall, queues["all.q"].slots, queues["all.q"].free) == (None, 8, 8)
    assert (queues[LONG].priority, queues[LONG].accounts.allowed) == (5, ("atlas",))
    assert queues[LONG].groups.allowed == ("nogroup",)
    assert not queues["empty"].starting


def test_a_limit_on_a_hosts_slots_holds_across_its_queues(cluster):
    cluster.run("qconf", "-aattr", "exechost", "complex_values", "slots=1", "wn03")
    try:
        state = state_of(cluster.site)
        assert by_name(state.nodes())["wn03"].slots == 1
        assert by_name(state.queues())["all.q"].free == 7
    finally:
        cluster.run("qconf", "-dattr", "exechost", "complex_values", "slots", "wn03")


def test_jobs_in_every_state(cluster):
    before = int(time.time())
    cluster.submit("sleep 600", "-N", "wide", "-q", "all.q", "-pe", "mpi", "8", "-l", "h_rt=900")
    cluster.submit("sleep 600", "-N", "big", "-q", "short@@big", "-P", "atlas")
    stopped = cluster.submit("sleep 600", "-N", "stopped", "-q", "short@wn04")
    until(lambda: len(state_of(cluster.site).running()) == 3)
    cluster.run("qmod", "-sj", stopped)
    cluster.submit("true", "-N", "array", "-t", "1-99:2", "-q", "all*")
    cluster.submit("true", "-N", "either", "-q", "short,all.q")
    cluster.submit("true", "-N", "group", "-q", "*@@big")
    cluster.submit("true", "-N", "held", "-h", "-l", "h=wn02,arch=*|\x01<")
    jobs = by_name(state_of(cluster.site).jobs())
    assert {name: (job.state, set(job.queues), job.tasks) for name, job in jobs.items()} == {
        "wide": ("running", {"all.q"}, 1),
        "big": ("running", {"short"}, 1),
        "stopped": ("suspended", {"short"}, 1),
        "array": ("pending", {"all.q"}, 50),
        "either": ("pending", {"all.q", "short"}, 1),
        "group": ("pending", {"all.q", "short"}, 1),
        "held": ("held", {"all.q"}, 1),
    }
    assert (jobs["wide"].nodes, jobs["wide"].slots, jobs["wide"].wall_limit) == (NODES, 8, 900)
    assert (jobs["big"].account, jobs["big"].wall_limit) == ("atlas", 3600)
    assert all(job.group == "nogroup" for job in jobs.values())
    assert all(before <= job.submitted <= (job.start or time.time()) for job in jobs.values())


def test_an_advance_reservation_names_its_hosts(cluster):
    cluster.as_user("qrsub", "-a", "203601010000", "-d", "600", "-q", "all.q@wn02")
    try:
        [held] = state_of(cluster.site).reservations()
    finally:
        cluster.run("qrdel", "-u", "nobody")
    assert (held.nodes, held.user, held.end - held.start) == (("wn02",), "nobody", 600)


def test_a_drain_lets_running_jobs_finish(cluster):
    control, state = control_of(cluster.site), state_of(cluster.site)
    number = cluster.submit("sleep 4", "-l", "h=wn03")
    until(state.running)
    parts = control.drain("wn03", "testing")
    assert set(parts) == cluster.disabled() == {"all.q@wn03", "short@wn03"}
    assert control.inspect("wn03").closed
    assert by_name(state.nodes())["wn03"].state == "drained"
    assert by_name(state.queues())["all.q"].free == 6
    assert attempts(cluster, [number], 1)[0].outcome == "ok"
    control.release("wn03", parts)
    assert not control.inspect("wn03").closed
    assert not cluster.disabled()


def test_an_instance_that_an_admin_disabled_stays_disabled(cluster):
    control = control_of(cluster.site)
    cluster.run("qmod", "-d", "short@wn03")
    assert not control.inspect("wn03").closed
    control.release("wn03", control.drain("wn03", "testing"))
    assert cluster.disabled() == {"short@wn03"}


def test_an_instance_disabled_in_the_instant_before_is_not_ours(cluster):
    def overtaken(argv, env):
        if argv[0] == "qmod":
            cluster.run("qmod", "-d", "short@wn03")
        return cluster.site.runner(argv, env)

    control = control_of(Site(scheduler="gridengine", runner=overtaken))
    assert control.drain("wn03", "testing") == ["all.q@wn03"]


def test_a_drain_that_is_allowed_in_part_is_undone(cluster):
    cluster.run("qconf", "-mattr", "queue", "owner_list", "nobody", "short")
    nobody = [*cluster.prefix, "setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    with pytest.raises(SchedulerError, match="no permission"):
        control_of(Site(scheduler="gridengine", runner=Processes(nobody))).drain("wn03", "")
    assert not cluster.disabled()


@pytest.mark.parametrize("node", ["master", "wn0*", "wn01,wn02"])
def test_only_one_worker_can_be_drained(cluster, node):
    with pytest.raises(SchedulerError):
        control_of(cluster.site).drain(node, "testing")
    assert not cluster.disabled()


def test_a_queue_with_a_dead_host_is_closed_and_keeps_its_limits(cluster):
    cluster.run("qconf", "-ke", "wn01")
    state = state_of(cluster.site)
    until(lambda: by_name(state.nodes())["wn01"].state == "down")
    queue = by_name(state.queues())[LONG]
    assert (queue.accepting, queue.starting, queue.slots, queue.free) == (False, False, 1, 0)
    assert len(control_of(cluster.site).drain("wn01", "testing")) == 2
    cluster.start()


@pytest.mark.parametrize("query", ["nodes", "queues", "jobs", "running", "reservations"])
def test_a_cluster_that_cannot_be_reached_is_an_error(cluster, query):
    runner = Processes([*cluster.prefix, "SGE_QMASTER_PORT=6449"])
    with pytest.raises(SchedulerError, match="exited with 1"):
        getattr(state_of(Site(scheduler="gridengine", runner=runner)), query)()
