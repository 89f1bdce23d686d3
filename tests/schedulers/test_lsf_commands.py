"""LSF does not run here: the answers are written after IBM's documentation."""

import json
import time

import pytest

from batchguard_events.jobs import Job
from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import Answer, SchedulerError
from tests.support.runner import scripted_site

NOON = 1_748_779_200  # 2025-06-01 12:00:00 UTC


def host(name, status="ok", used=1, comment=""):
    return f"""HOST  {name}
STATUS           CPUF  JL/U    MAX  NJOBS    RUN  SSUSP  USUSP    RSV DISPATCH_WINDOW
{status}        60.00     -      8      {used}      1      0      0      0      -

 CURRENT LOAD USED FOR SCHEDULING:
                r15s   r1m
 Total           0.0   0.0

{f' ADMIN ACTION COMMENT: "{comment}"' if comment else ""}

"""


def records(*items):
    return json.dumps({"RECORDS": items})


def job(**changes):
    return {
        "JOBID": "7", "JOBINDEX": "3", "USER": "ann", "STAT": "RUN", "QUEUE": "long",
        "JOB_NAME": "sim[3]", "EXEC_HOST": "2*wn1:wn2", "MIN_REQ_PROC": "2",
        "SUBMIT_TIME": "Jun  1 12:00:00 2025", "START_TIME": "Jun  1 12:00:07 2025",
        "RUNTIMELIMIT": "90.0/wn1", **changes,
    }  # fmt: skip


ANSWERS = {
    "bhosts -l -X": host("wn1")
    + host("wn2", "closed_Adm", comment="new disk")
    + host("wn3", "unavail")
    + host("wn4", "closed_Excl"),
    "bmgroup": "GROUP_NAME    HOSTS\nrack1        wn1 wn2 wn3\n",
    "bqueues": records(
        {"QUEUE_NAME": "long", "HOSTS": "all"}, {"QUEUE_NAME": "own", "HOSTS": "rack1/ ~wn2 wn4+2"}
    ),
    "bjobs": records(
        job(),
        job(JOBINDEX="0", JOB_NAME="a[b]", STAT="PEND", EXEC_HOST="", RUNTIMELIMIT="00:10:00"),
    ),
    "lsid": "IBM Spectrum LSF Standard 10.1.0.14, Apr 20 2023\n",
}


def state(**changes):
    return state_of(scripted_site("lsf", ANSWERS | changes))


def test_nodes():
    assert [(n.name, n.state, n.slots, n.free, n.queues, n.reason) for n in state().nodes()] == [
        ("wn1", "up", 8, 7, ("long", "own"), ""),
        ("wn2", "drained", 8, 0, ("long",), "new disk"),
        ("wn3", "down", 8, 0, ("long", "own"), ""),
        ("wn4", "up", 8, 0, ("long", "own"), ""),
    ]


def test_a_cluster_without_host_groups():
    nodes = state(bmgroup=Answer(255, "", "No user/host group defined in the system")).nodes()
    assert nodes[0].queues == ("long",)


def test_jobs():
    assert [(j.id, j.name, j.state, j.slots, j.start, j.wall_limit) for j in state().jobs()] == [
        ("7[3]", "sim", "running", 3, NOON + 7, 5400),
        ("7", "a[b]", "pending", 2, None, 600),
    ]
    assert state(bjobs=Answer(255, "", "No unfinished job found\n")).jobs() == []
    assert state().details() == {"version": "10.1.0.14"}


def test_running_jobs_are_spelled_as_in_the_log():
    times = NOON, NOON + 7, NOON + 7
    assert state().running() == [
        Job("7[3]", "ann", "sim", "long", ("wn1", "wn2"), *times, cores=3, polled=True)
    ]


@pytest.mark.parametrize("days_ago", [1, 200, 320])
def test_a_start_without_year_and_seconds_is_never_early(days_ago):
    start = int(time.time()) - days_ago * 86_400
    text = time.strftime("%b %d %H:%M", time.gmtime(start))
    [running] = state(bjobs=records(job(START_TIME=text))).running()
    assert 0 <= running.start - start < 60


@pytest.mark.parametrize("query", ["nodes", "jobs", "running"])
@pytest.mark.parametrize(
    "damage", [lambda text: text[:100], lambda _: "", lambda _: Answer(255, "", "LSF is down")]
)
def test_a_bad_answer_is_never_an_empty_cluster(query, damage):
    with pytest.raises(SchedulerError):
        getattr(state(**{key: damage(text) for key, text in ANSWERS.items()}), query)()


def control(bhosts, badmin="done"):
    site = scripted_site("lsf", {"bhosts": bhosts, "badmin": badmin})
    return control_of(site), site.runner.calls


@pytest.mark.parametrize(
    ("status", "gate"),
    [
        ("ok", Gate(False)),
        ("closed_Full", Gate(False)),
        ("closed_Adm", Gate(True, "batchguard: 7 of 7")),
        ("closed_Lock", Gate(True, "batchguard: 7 of 7")),
        ("unreach", Gate(True, "batchguard: 7 of 7")),
    ],
)
def test_inspect(status, gate):
    assert control(host("wn1", status, comment="batchguard: 7 of 7"))[0].inspect("wn1") == gate


def test_drain_and_release():
    switch, calls = control(host("wn1"))
    switch.release("wn1", switch.drain("wn1", "batchguard: why"))
    assert [call for call in calls if call[0] == "badmin"] == [
        ["badmin", "hclose", "-C", "batchguard: why", "wn1"],
        ["badmin", "hopen", "-C", "released by batchguard", "wn1"],
    ]


def test_a_refusal_is_an_error():
    switch, _ = control(host("wn1"), Answer(255, "", "User permission denied"))
    with pytest.raises(SchedulerError, match="permission denied"):
        switch.drain("wn1", "why")


@pytest.mark.parametrize("name", ["rack1", "all", "-h"])
def test_a_group_is_never_closed(name):
    switch, calls = control(host("wn1") + host("wn2"))
    with pytest.raises(SchedulerError):
        switch.drain(name, "why")
    assert all(call[0] == "bhosts" for call in calls)
