"""Reading, listing, closing and reopening on a real HTCondor pool."""

import time

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import Processes, SchedulerError, Site
from tests.support.htcondor import NODES, pool  # noqa: F401
from tests.support.reading import read
from tests.support.testbed import until

pytestmark = [pytest.mark.testbed, pytest.mark.timeout(900)]

REASON = "batchguard: failed 7 of 7 jobs (2 users), 14:02:11"
NODE = "wn03.test"


@pytest.fixture
def htc(pool):  # noqa: F811
    yield pool
    pool.reset()


@pytest.fixture
def control(htc):
    return control_of(htc.site)


def attempts(log, job_id):
    jobs, rejections = read(log.read_bytes() if log.exists() else b"")
    assert not rejections
    return [job for job in jobs if job.id == job_id]


def node_of(htc, name):
    return next(node for node in state_of(htc.site).nodes() if node.name == name)


def test_the_pool_is_listed(htc):
    state = state_of(htc.site)
    assert [(n.name, n.state, n.slots, n.memory) for n in state.nodes()] == [
        (name, "up", 2, 2000 * 2**20) for name in NODES
    ]
    assert state.details()["version"][0].isdigit()
    assert state.jobs() == state.running() == []


def test_a_running_job_is_spelled_as_its_finish_record(htc):
    state = state_of(htc.site)
    lines = [r'+JobBatchName = "a \"b\" c\d é"', "accounting_group = physics"]
    (job,) = htc.submit("sleep 6", on=NODE, lines=lines)
    (held,) = htc.submit("true", lines=["hold = true"])
    (start,) = until(state.running)
    assert {each.id: each.state for each in state.jobs()} == {job: "running", held: "held"}
    htc.await_gone(job)
    for log in (htc.history, htc.epoch_history):
        (end,) = until(lambda log=log: attempts(log, job))
        same = ("id", "user", "name", "queue", "nodes", "submitted", "start", "attempt", "pinned")
        assert [getattr(start, field) for field in same] == [getattr(end, field) for field in same]
        assert (end.name, end.queue, end.nodes) == ('a "b" c\\d é', "physics", (NODE,))
        assert (end.outcome, end.pinned) == ("ok", True)
    printed, _ = read(htc.run("condor_history", "-long"))
    assert sorted(printed, key=repr) == sorted(read(htc.history.read_bytes())[0], key=repr)


def test_a_full_node_is_open(htc, control):
    htc.await_running(*htc.submit("sleep 600", jobs=2, on=NODE))
    assert control.inspect(NODE) == Gate(closed=False)
    until(lambda: node_of(htc, NODE).used == 2)
    assert node_of(htc, NODE).state == "up"


def test_a_drain_lets_jobs_finish_and_starts_no_more(htc, control):
    gate = htc.folder / "jobs" / "may-finish"
    jobs = htc.submit(f"until [ -e {gate} ]; do sleep 0.2; done", jobs=4, on=NODE)
    htc.await_running(*jobs[:2])
    assert control.drain(NODE, REASON) == []
    assert control.inspect(NODE) == Gate(True, REASON)
    until(lambda: node_of(htc, NODE).state == "drained")
    assert node_of(htc, NODE).reason == REASON

    gate.touch()
    htc.await_gone(*jobs[:2])
    time.sleep(6)  # the schedd tries its claims once more, is refused, and then gives them up
    until(lambda: htc.queued(*jobs) == dict.fromkeys(jobs[2:], 1))
    for job in jobs[:2]:
        assert [each.outcome for each in attempts(htc.epoch_history, job)] == ["ok"]
    for job in jobs[2:]:  # a refused claim is not the node's fault
        assert {each.outcome for each in attempts(htc.epoch_history, job)} <= {"requeued"}

    control.release(NODE, [])
    assert control.inspect(NODE) == Gate(closed=False)
    htc.await_gone(*jobs)


def test_an_admins_drain_is_seen_and_outlasts_a_release(htc, control):
    control.drain(NODE, REASON)
    htc.run("condor_drain", "-reason", "new disk", NODE)
    try:
        control.release(NODE, [])
        assert control.inspect(NODE) == Gate(True, "new disk")
    finally:
        htc.run("condor_drain", "-cancel", NODE)
    until(lambda: not control.inspect(NODE).closed)


def test_an_admins_start_policy_is_seen_and_outlasts_a_release(htc, control):
    control.drain(NODE, REASON)
    htc.configure(NODE, "START = false")
    try:
        control.release(NODE, [])
        assert control.inspect(NODE) == Gate(True, "START is false")
    finally:
        htc.configure(NODE)
    until(lambda: not control.inspect(NODE).closed)


def test_a_start_that_depends_on_the_job_is_open_and_can_be_closed(htc, control):
    htc.configure(NODE, 'START = TARGET.Owner == "games" && ($(START))')
    try:
        until(lambda: "Owner" in htc.run("condor_status", "-direct", NODE, "-af:r", "Start"))
        assert control.inspect(NODE) == Gate(closed=False)
        control.drain(NODE, REASON)
        assert control.inspect(NODE) == Gate(True, REASON)
    finally:
        htc.configure(NODE)


def test_condor_off_is_seen_and_outlasts_a_release(htc, control):
    node = "wn02.test"
    (job,) = htc.submit("sleep 600", on=node)
    htc.await_running(job)
    until(lambda: "Busy" in htc.run("condor_status", "-direct", node, "-af", "Activity"))
    htc.run("condor_off", "-peaceful", "-daemon", "startd", "-name", node)
    try:
        until(lambda: control.inspect(node).closed)
        control.release(node, [])
        assert control.inspect(node).closed and htc.queued(job) == {job: 2}
        htc.run("condor_rm", job)
        until(lambda: node not in htc.run("condor_status", "-af", "Machine"))
        assert control.inspect(node) == Gate(True, "the startd is off")
    finally:
        htc.run("condor_on", "-daemon", "startd", "-name", node)
        until(lambda: node in htc.run("condor_status", "-af", "Machine"))


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [("START = true", "its START"), ("SETTABLE_ATTRS_ADMINISTRATOR =", "SETTABLE_ATTRS")],
)
def test_a_node_without_the_configuration_is_left_as_it_was(htc, control, setting, complaint):
    htc.configure(NODE, setting)
    time.sleep(2)
    control.patience = 3
    try:
        with pytest.raises(SchedulerError, match=complaint):
            control.drain(NODE, REASON)
        until(lambda: not htc.marker(NODE))
        assert control.inspect(NODE) == Gate(closed=False)
    finally:
        htc.configure(NODE)
        time.sleep(2)


def test_an_unknown_node_and_missing_rights_are_errors(htc, control):
    with pytest.raises(SchedulerError):
        control.inspect("wn09.test")
    become = ["setpriv", "--reuid", "games", "--regid", "nogroup", "--clear-groups"]
    unprivileged = control_of(Site(scheduler="htcondor", runner=Processes(htc.prefix + become)))
    with pytest.raises(SchedulerError, match="ADMINISTRATOR"):
        unprivileged.drain(NODE, REASON)
    assert not htc.marker(NODE)


def test_a_job_whose_owner_edited_its_host_is_not_confirmed_there(htc, control):
    (job,) = htc.submit("sleep 6; exit 1", on="wn01.test")
    htc.await_running(job)
    htc.run_as("games", "condor_qedit", job, "RemoteHost", f'"slot1@{NODE}"')
    htc.await_gone(job)
    assert attempts(htc.epoch_history, job)[0].nodes == ("wn01.test",)
    assert control.confirmed(NODE, [job]) == []
    assert until(lambda: control.confirmed("wn01.test", [job, "9999.0"])) == [job]
    assert control.confirmed("wn01.test", [job], int(time.time()) - 60, False) == [job]
    assert control.confirmed("wn01.test", [job], int(time.time()) + 3600, False) == []


def test_a_starter_that_fails_is_the_nodes_fault(htc, control):
    execute = htc.folder / "pool/wn04/execute"
    moved = execute.rename(execute.with_name("moved"))
    try:
        (job,) = htc.submit("true", on="wn04.test")
        first = until(lambda: attempts(htc.epoch_history, job))[0]
    finally:
        moved.rename(execute)
    assert (first.outcome, first.nodes) == ("node-failed", ("wn04.test",))
    assert until(lambda: control.confirmed("wn04.test", [job])) == [job]
