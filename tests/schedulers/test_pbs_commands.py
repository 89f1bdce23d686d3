"""Neither family runs here: the answers are written after their documentation and source."""

import json

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.model import Access, Queue, QueuedJob, Reservation
from batchguard_schedulers.site import Answer, SchedulerError
from tests.support.runner import scripted_site

NOON, NOON_TEXT = 1_780_315_200, "Mon Jun  1 12:00:00 2026"


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def xml(tag, *items):
    return tags(Data="".join(tags(**{tag: tags(**item)}) for item in items)) + "\n"


def pro(section, items):
    return json.dumps({"pbs_version": "23.06", section: items}, indent=4, separators=(",", ":"))


def vnode(host, state="free", used=0, pool="a", **more):
    available = {"host": host, "ncpus": 4, "mem": "2gb", "pool": pool}
    return {
        "state": state,
        "resources_available": available,
        "resources_assigned": {"ncpus": used},
        **more,
    }


def torque_job(job_id, state, **more):
    common = {"Job_Name": "R&D", "Job_Owner": "ann@login", "queue": "long", "ctime": NOON}
    return {"Job_Id": job_id, "job_state": state, **common, **more}


def pro_job(state, **more):
    common = {"Job_Name": "sim", "euser": "ann", "queue": "long", "ctime": NOON_TEXT}
    return {"job_state": state, **common, **more}


TORQUE = {
    "pbsnodes -x": xml(
        "Node",
        {
            "name": "wn1",
            "state": "free",
            "np": 8,
            "properties": "big,ssd",
            "jobs": "0-2,5/1.srv, 6/2[1].srv",
            "status": "ncpus=8,physmem=1024kb",
        },
        {"name": "wn2", "state": "offline", "np": 8, "note": "new disk"},
        {"name": "wn3", "state": "down,offline", "np": 8, "properties": "gpu"},
    ),
    "qstat -Q -f": """Queue: long
    queue_type = Execution
    Priority = -5
    max_queuable = 500
    max_running = 20
    max_user_run = 4
    resources_max.walltime = 48:00:00
    resources_max.cput = 96:00:
\t00
    enabled = True
    started = True

Queue: gpu
    queue_type = Execution
    resources_default.neednodes = gpu
    enabled = False
    started = True

Queue: entry
    queue_type = Route
    route_destinations = gpu
""",
    "qstat -B -f": "Server: srv\n    pbs_version = 6.1.3\n    resources_default.walltime = 01:00\n",
    "qstat -t -x": '<?xml version="1.0"?>\n'
    + xml("Job", torque_job("1.srv", "R", exec_host="wn1/0-2,5", start_time=NOON + 5))
    + xml(
        "Job",
        torque_job("2[2].srv", "Q", Resource_List=tags(nodes="2:ppn=4+wn1", walltime="00:10:00")),
        torque_job("2[3].srv", "Q"),
        torque_job("3.srv", "H", Job_Name="\x1b[0m"),
    ),
}
PRO = {
    "pbsnodes -F json -av": pro(
        "nodes",
        {
            "wn1[0]": vnode("wn1", used=1),
            "wn1[1]": vnode("wn1", "job-exclusive", 1),
            "wn2": vnode("wn2", "offline", pool="a,b", comment="new disk"),
            "wn3": vnode("wn3", queue="own"),
        },
    ),
    "qstat -Q -f -F json": pro(
        "Queue",
        {
            "long": {"max_run": "[o:PBS_ALL=20],[u:PBS_GENERIC=4]", "started": "True"},
            "b": {"default_chunk": {"pool": "b", "ncpus": 1}},
            "own": {"enabled": "True"},
        },
    ),
    "qstat -B -f -F json": pro("Server", {"srv": {"pbs_version": "23.06"}}),
    "qstat -t -f -F json": pro(
        "Jobs",
        {
            "2[].srv": pro_job("B"),
            "2[1].srv": pro_job("R", exec_host="wn1/0*2", stime=NOON_TEXT),
            "2[2].srv": pro_job("Q", Resource_List={"ncpus": 2}),
            "2[3].srv": pro_job("Q"),
        },
    ),
    "pbs_rstat -f": f"""Resv ID: R9.srv
Reserve_Owner = ann@login
reserve_state = RESV_CONFIRMED
reserve_start = {NOON_TEXT}
reserve_end = Mon Jun 01 13:00:00 2026
resv_nodes = (wn1[0]:ncpus=1+wn1[1]:ncpus=1)+(wn3:ncpus=4)

""",
}
ANSWERS = {"torque": TORQUE, "pbs": PRO}


def state(family, changes=None):
    return state_of(scripted_site(family, ANSWERS[family] | (changes or {})))


def nodes(family):
    return [
        (node.name, node.state, node.slots, node.used, node.queues, node.memory, node.reason)
        for node in state(family).nodes()
    ]


def test_torque_nodes():
    assert nodes("torque") == [
        ("wn1", "up", 8, 5, ("long",), 2**20, ""),
        ("wn2", "drained", 8, 0, ("long",), None, "new disk"),
        ("wn3", "down", 8, 0, ("long", "gpu"), None, ""),
    ]


def test_pro_vnodes_add_up_to_hosts():
    assert nodes("pbs") == [
        ("wn1", "up", 8, 5, ("long",), 2**32, ""),
        ("wn2", "drained", 4, 0, ("long", "b"), 2**31, "new disk"),
        ("wn3", "up", 4, 0, ("own",), 2**31, ""),
    ]


def test_torque_queues():
    long, gpu, entry = state("torque").queues()
    assert long == Queue(
        name="long", slots=24, free=3, max_wall=172_800, default_wall=60, max_cpu=345_600,
        max_running=20, max_jobs=500, max_running_per_user=4, priority=-5,
        details={"type": "Execution"},
    )  # fmt: skip
    assert (gpu.accepting, gpu.starting, gpu.slots, gpu.free) == (False, False, 8, 0)
    assert entry.slots == 8


@pytest.mark.parametrize(
    ("switches", "users", "groups"),
    [
        ([], Access(), Access()),
        (["group_enable"], Access(), Access(("atlas", "cms"))),
        (["user_enable"], Access(barred=("bob",)), Access()),
        (["user_enable", "group_enable", "logic_or"], Access(), Access()),
    ],
)
def test_access_lists_count_where_they_are_enabled(switches, users, groups):
    listing = "Queue: grid\n    acl_groups = atlas,+cms\n    acl_users = -bob@login,+\n"
    listing += "".join(f"    acl_{switch} = True\n" for switch in switches)
    [queue] = state("torque", {"qstat -Q -f": listing}).queues()
    assert (queue.users, queue.groups) == (users, groups)


def test_pro_limits():
    long = state("pbs").queues()[0]
    assert (long.max_running, long.max_running_per_user, long.max_wall) == (20, 4, None)


def test_torque_jobs():
    running, array, held = state("torque").jobs()
    assert running == QueuedJob(
        id="1.srv", user="ann", state="running", name="R&D", queues=("long",), nodes=("wn1",),
        slots=4, submitted=NOON, start=NOON + 5,
    )  # fmt: skip
    assert (array.id, array.tasks, array.slots, array.wall_limit) == ("2[].srv", 2, 9, 600)
    assert held.state == "held"


def test_pro_jobs():
    assert [(j.id, j.state, j.slots, j.tasks, j.start) for j in state("pbs").jobs()] == [
        ("2[1].srv", "running", 2, 1, NOON),
        ("2[].srv", "pending", 2, 2, None),
    ]
    assert [(job.id, job.nodes) for job in state("pbs").running()] == [("2[1].srv", ("wn1",))]


@pytest.mark.parametrize(
    ("written", "name"), [("007", "007"), ("inf", "inf"), ("1e5", "1e5"), (r'"a\d"', r"a\d")]
)
def test_pro_prints_some_names_as_invalid_json(written, name):
    command = "qstat -t -f -F json"
    jobs = state("pbs", {command: PRO[command].replace('"sim"', written)}).jobs()
    assert {job.name for job in jobs} == {name}


def test_no_jobs():
    assert state("torque", {"qstat -t -x": ""}).jobs() == []
    assert state("pbs", {"qstat -t -f -F json": '{"timestamp":1}'}).jobs() == []


def test_reservations_and_version():
    assert state("pbs").reservations() == [
        Reservation(
            id="R9.srv", start=NOON, end=NOON + 3600, nodes=("wn1", "wn3"), user="ann",
            details={"state": "RESV_CONFIRMED"},
        )
    ]  # fmt: skip
    assert state("torque").reservations() == []
    assert state("torque").details() == {"version": "6.1.3", "server": "srv"}
    assert state("pbs").details()["version"] == "23.06"


@pytest.mark.parametrize("family", ANSWERS)
@pytest.mark.parametrize("query", ["nodes", "queues", "jobs", "details"])
@pytest.mark.parametrize(
    "damage", [lambda text: text[:-9], lambda _: "What?\n", lambda _: Answer(1, "", "no server")]
)
def test_a_bad_answer_is_never_an_empty_cluster(family, query, damage):
    broken = state(family, {key: damage(text) for key, text in ANSWERS[family].items()})
    with pytest.raises(SchedulerError):
        getattr(broken, query)()


def control(family, node_state="free", note="", marking=""):
    site = scripted_site(
        family,
        {
            "pbsnodes": marking,
            "pbsnodes -x": xml("Node", {"name": "wn1", "state": node_state, "np": 1, "note": note}),
            "pbsnodes -F json -H": pro(
                "nodes", {"a": vnode("wn1"), "b": vnode("wn1", node_state, comment=note)}
            ),
        },
    )
    return control_of(site), site.runner.calls


@pytest.mark.parametrize("family", ANSWERS)
@pytest.mark.parametrize(
    ("node_state", "closed"),
    [("free", False), ("job-exclusive", False), ("offline,job-busy", True), ("down", True)],
)
def test_inspect(family, node_state, closed):
    assert control(family, node_state, "why")[0].inspect("wn1") == Gate(closed, "why")


@pytest.mark.parametrize(
    ("family", "note", "clear", "kept"), [("torque", "-N", "-c", 200), ("pbs", "-C", "-r", 79)]
)
@pytest.mark.parametrize("earlier", ["", "on loan"])
def test_release_undoes_the_drain_and_no_more(family, note, clear, kept, earlier):
    switch, calls = control(family, note=earlier)
    switch.release("wn1", switch.drain("wn1", "x" * 200))
    assert calls[1:] == [
        ["pbsnodes", "-o", note, "x" * kept, "wn1"],
        ["pbsnodes", clear, note, earlier, "wn1"],
    ]


def test_torque_refuses_with_exit_status_0():
    refusal = Answer(0, "", "Error setting note attribute for wn1 - Unauthorized Request")
    with pytest.raises(SchedulerError, match="Unauthorized"):
        control("torque", marking=refusal)[0].drain("wn1", "why")


@pytest.mark.parametrize("family", ANSWERS)
@pytest.mark.parametrize("name", ["ALL", ":big", "-a", "wn1 wn2", "wn9"])
def test_only_one_known_host_is_drained(family, name):
    switch, calls = control(family)
    with pytest.raises(SchedulerError):
        switch.drain(name, "why")
    assert not any("-o" in call for call in calls)
