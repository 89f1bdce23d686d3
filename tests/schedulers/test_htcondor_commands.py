"""What is made of HTCondor's answers. tests/testbeds runs the commands for real."""

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.control import Gate
from batchguard_schedulers.site import Answer, SchedulerError
from tests.support.runner import scripted_site


def slot(machine="wn01", **changes):
    values = {
        "machine": f'"{machine}"', "state": '"Unclaimed"', "cpus": 2, "memory": 1000,
        "dynamic": "undefined", "start": "true", "requirements": '"START"',
        "draining": "undefined", "offline": "undefined", "why": "undefined", "marker": '""',
    } | changes  # fmt: skip
    return "\t".join(map(str, values.values())) + "\n"


BUSY = slot(state='"Claimed"', dynamic="true", cpus=1)
OURS = slot(start="false", marker='"batchguard: bad"')
QUEUE = """\
ClusterId = 7
Cmd = "/bin/fit"
JobCurrentStartDate = 1800000000
JobStatus = 2
NumShadowStarts = 2
Owner = "ann"
ProcId = 0
QDate = 1799999000
RemoteHost = "slot1_1@wn01"

"""


@pytest.mark.parametrize(
    ("slots", "gate"),
    [
        (slot() + BUSY, Gate(False)),
        (slot(start="undefined"), Gate(False)),
        (slot(start="false") + slot(), Gate(False)),
        (slot(marker='"ignored by START"'), Gate(False)),
        (OURS + BUSY, Gate(True, "batchguard: bad")),
        (slot(start="false"), Gate(True, "START is false")),
        (slot(start="undefined", draining="true", why='"disk"'), Gate(True, "disk")),
        (slot(requirements='"false"'), Gate(True, "the startd is stopping its slots")),
    ],
)
def test_inspect(slots, gate):
    site = scripted_site("htcondor", {"condor_status -direct wn01": slots})
    assert control_of(site).inspect("wn01") == gate


def test_a_node_that_does_not_answer_is_neither_open_nor_closed():
    answers = {"condor_status -direct": Answer(1, "", "timed out"), "condor_status": "wn01\n"}
    with pytest.raises(SchedulerError, match="timed out"):
        control_of(scripted_site("htcondor", answers)).inspect("wn01")


def test_a_drain_that_does_not_close_the_node_is_taken_back():
    answers = {"condor_config_val": "", "condor_reconfig": "", "condor_status": slot()}
    site = scripted_site("htcondor", answers)
    control = control_of(site)
    control.patience = 0
    with pytest.raises(SchedulerError, match="START"):
        control.drain("wn01", 'a "$(b)"')
    changes = [call[-2:] for call in site.runner.calls if call[0] == "condor_config_val"]
    assert changes == [["-set", 'NodeClosedReason = "a   (b)"'], ["-unset", "NodeClosedReason"]]


@pytest.mark.parametrize("name", ["-all", "a b", 'a"||true', ""])
def test_only_one_node_is_ever_named(name):
    site = scripted_site("htcondor", {"condor": ""})
    control = control_of(site)
    for act in (
        lambda: control.inspect(name),
        lambda: control.drain(name, "bad"),
        lambda: control.release(name, []),
        lambda: control.confirmed(name, ["1.0"]),
    ):
        with pytest.raises(SchedulerError):
            act()
    assert not site.runner.calls


def test_victims_are_confirmed_by_the_node():
    site = scripted_site("htcondor", {"condor_history -startd -name wn01": "7 0\n7 2\n"})
    assert control_of(site).confirmed("wn01", ["7.0", "7.1", "1 || true"], 1000, False) == ["7.0"]
    assert "(ClusterId == 7) && CompletionDate >= 700" in site.runner.calls[0]


def test_nodes():
    slots = slot("wn02", start="false") + slot(cpus=1) + BUSY + slot("wn03", offline="true")
    nodes = state_of(scripted_site("htcondor", {"condor_status": slots})).nodes()
    assert [(node.name, node.state, node.slots, node.free) for node in nodes] == [
        ("wn01", "up", 2, 1),
        ("wn02", "drained", 2, 0),
        ("wn03", "down", 2, 0),
    ]


def test_jobs():
    idle = QUEUE.replace("Status = 2", "Status = 1").replace("ProcId = 0", "ProcId = 1")
    edited = QUEUE.replace("1799999000", '"never"').replace("ProcId = 0", "ProcId = 2")
    state = state_of(scripted_site("htcondor", {"condor_q": QUEUE + idle + edited}))
    assert [(job.id, job.state, job.nodes) for job in state.jobs()] == [
        ("7.0", "running", ("wn01",)),
        ("7.1", "pending", ()),
        ("7.2", "running", ()),
    ]
    (job,) = state.running()
    assert (job.id, job.name, job.time, job.attempt, job.polled) == ("7.0", "fit", 18e8, 2, True)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("nodes", Answer(1, "", "Failed to connect")),
        ("nodes", ""),
        ("nodes", slot() + slot()[:20]),
        ("jobs", Answer(1, "", "Failed to fetch ads")),
        ("jobs", QUEUE + QUEUE[:40]),
        ("running", "something else\n\n"),
        ("details", "something else\n"),
    ],
)
def test_no_answer_is_not_an_empty_pool(query, answer):
    with pytest.raises(SchedulerError):
        getattr(state_of(scripted_site("htcondor", {"condor": answer})), query)()
