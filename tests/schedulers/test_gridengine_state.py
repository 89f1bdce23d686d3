"""Grid Engine's state and control, on captured and scripted answers."""

from pathlib import Path

import pytest

from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.gridengine.requests import matches
from batchguard_schedulers.gridengine.units import time_limit
from batchguard_schedulers.site import Answer, SchedulerError
from tests.support.runner import scripted_site

FIXTURES = Path(__file__).parent.parent / "fixtures" / "gridengine"
LONG = "a_very_long_queue_name_for_the_grid_vo"
SHORT_ON = "qname short\nhostname {}\ns_rt INFINITY\nh_rt {}\ns_cpu INFINITY\nh_cpu INFINITY\n"
START = 1_798_907_543


def listed(number, state, more="", slots=1):
    started = "r" in state or "s" in state
    time = "JAT_start_time" if started else "JB_submission_time"
    return (
        f'<job_list state="{"running" if started else "pending"}">'
        f"<JB_job_number>{number}</JB_job_number><JAT_prio>0.5</JAT_prio>"
        f"<JB_name>a%lt;b\x01</JB_name><JB_owner>ann</JB_owner><JB_project>atlas</JB_project>"
        f"<state>{state}</state><{time}>2027-01-02T16:32:23</{time}>"
        f"<slots>{slots}</slots>{more}</job_list>\n"
    )


def instance(name, *jobs):
    limit = '<resource name="h_rt" type="qf">2:00:00:00</resource>'
    return f"<Queue-List><name>{name}</name>{limit}{''.join(jobs)}</Queue-List>"


def qstat(started, waiting=""):
    return (
        f"<job_info><queue_info>{started}</queue_info><job_info>{waiting}</job_info></job_info>\n"
    )


def asking(*queues):
    return "".join(f"<hard_req_queue>{queue}</hard_req_queue>" for queue in queues)


def detail(number):
    return (
        f"<element><JB_job_number>{number}</JB_job_number><JB_group>physics</JB_group>"
        f"<JB_submission_time>{START - 9}000</JB_submission_time></element>"
    )


INSTANCES = (
    instance("all.q@wn01", listed(1, "r", slots=2), listed(2, "s", "<tasks>4</tasks>"))
    + instance("all.q@wn02", listed(1, "r"), listed(3, "dr"))
    + instance("short@wn03")
)
WAITING = (
    listed(4, "qw", "<tasks>1-9:2,20,30-31:1</tasks>" + asking("all*"))
    + listed(5, "hqw", asking("short", "all.q"))
    + listed(6, "Eqw", asking("*@wn03"))
    + listed(7, "qw", asking("*@@big"))
    + listed(8, "qw", '<hard_request name="h_rt">600</hard_request>')
)
ANSWERS = {
    "qhost": (FIXTURES / "qhost-wn01-down.xml").read_text(),
    "qconf -sq *": (FIXTURES / "qconf-sq.txt").read_text(),
    "qconf -sq short@*": SHORT_ON.format("wn03", "00:30:00") + SHORT_ON.format("wn04", "00:10:00"),
    "qconf -sconf": "#global:\nreporting_params a=true \\\n    b=false\nmax_jobs 5000\n",
    "qconf -ssconf": "maxujobs 0\n",
    "qconf -shgrpl": "@big\n",
    "qconf -shgrp_resolved @big": "wn02\n",
    "qstat -u * -s prs": qstat(INSTANCES, WAITING),
    "qstat -u * -s r": qstat(listed(2, "Rr", "<queue_name>q@wn01</queue_name><tasks>4</tasks>")),
    "qstat -j": f"<detailed_job_info>{detail(1)}{detail(2)}{detail(8)}</detailed_job_info>\n",
    "qstat -help": "OCS 9.0.10 (2612-1200)\nusage: qstat [options]\n",
}


def state(**changes):
    return state_of(scripted_site("gridengine", ANSWERS | changes))


def test_nodes():
    assert [(node.name, node.state, node.slots, node.reason) for node in state().nodes()] == [
        ("wn01", "down", 3, "not responding"),
        ("wn02", "up", 2, ""),
        ("wn03", "up", 3, ""),
        ("wn04", "up", 3, ""),
    ]


def test_queues_keep_long_names_and_dead_ones_are_closed():
    queues = state().queues()
    assert [(q.name, q.starting, q.slots, q.free, q.default_wall, q.max_wall) for q in queues] == [
        (LONG, False, 1, 0, 172800, 172800),
        ("all.q", True, 8, 6, 172800, 172800),
        ("empty.q", False, 0, 0, 172800, 172800),
        ("short", True, 2, 2, 600, 1800),
    ]
    first = queues[0]
    assert (first.max_cpu, first.max_jobs, first.max_running_per_user) == (86400, 5000, None)


def test_jobs():
    jobs = state().jobs()
    assert [(job.id, job.state, job.queues, job.tasks) for job in jobs] == [
        ("1", "running", ("all.q",), 1),
        ("2.4", "suspended", ("all.q",), 1),
        ("3", "finishing", ("all.q",), 1),
        ("4.1-9:2,20,30-31:1", "pending", ("all.q",), 8),
        ("5", "held", ("all.q", "short"), 1),
        ("6", "held", ("short",), 1),
        ("7", "pending", ("all.q",), 1),
        ("8", "pending", ("all.q", "short"), 1),
    ]
    wide = jobs[0]
    assert (wide.nodes, wide.slots, wide.wall_limit) == (("wn01", "wn02"), 3, 172800)
    assert (wide.submitted, wide.start, wide.name) == (START - 9, START, "a<b\ufffd")
    assert {(job.group, job.account) for job in jobs} == {("physics", "atlas")}
    assert jobs[-1].wall_limit == 600


def test_more_waiting_jobs_need_no_more_calls():
    few, many = state(), state(**{"qstat -u * -s prs": qstat(INSTANCES, WAITING * 500)})
    assert (len(few.jobs()), len(many.jobs())) == (8, 2503)
    assert many.site.runner.calls == few.site.runner.calls


def test_polling_known_jobs_is_one_call():
    asked = state()
    [job] = asked.running()
    assert (job.id, job.queue, job.nodes) == ("2.4", "q", ("wn01",))
    assert (job.submitted, job.start) == (START - 9, START)
    asked.site.runner.calls.clear()
    assert asked.running() == [job]
    assert len(asked.site.runner.calls) == 1


def test_version():
    assert state().details() == {"product": "OCS", "version": "9.0.10"}


@pytest.mark.parametrize("kept", [0, 0.3, 0.95])
@pytest.mark.parametrize(
    ("query", "command"),
    [("nodes", "qhost"), ("queues", "qconf -sq *"), ("queues", "qconf -sq short@*"),
     ("jobs", "qstat -u * -s prs"), ("jobs", "qstat -j"), ("running", "qstat -u * -s r")],
)  # fmt: skip
def test_cut_off_output_is_an_error(query, command, kept):
    whole = ANSWERS[command]
    with pytest.raises(SchedulerError, match="cannot read the output"):
        getattr(state(**{command: whole[: int(len(whole) * kept)]}), query)()


def test_an_error_in_xml_is_not_an_empty_cluster():
    with pytest.raises(SchedulerError):
        state(**{"qstat -u * -s r": "<comunication_error></comunication_error>"}).running()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("600", 600), ("1::1", 3601), ("48:00:00", 172800), ("INFINITY", None), ("", None)],
)
def test_time_limits(text, seconds):
    assert time_limit(text) == seconds


@pytest.mark.parametrize(
    ("expression", "fits"),
    [("wn0[1-3]", True), ("a|wn*", True), ("wn*&!wn01", False), ("!(a|wn01)", False), ("!a", True)],
)
def test_expressions(expression, fits):
    assert matches("wn01", expression) == fits


def control(qmod, **states):
    queues = "".join(
        f"<queue name='{name}'><queuevalue name='slots'>2</queuevalue>"
        f"<queuevalue name='slots_used'>0</queuevalue>"
        f"<queuevalue name='state_string'>{letters}</queuevalue></queue>"
        for name, letters in states.items()
    )
    qhost = f"<qhost><host name='global'/><host name='wn03.example.org'>{queues}</host></qhost>"
    return control_of(scripted_site("gridengine", {"qhost": qhost, "qmod -d": qmod, "qmod -e": ""}))


A, B = "a@wn03.example.org", "b@wn03.example.org"
CHANGED = f'root@master changed state of "{A}" (disabled)\n'


def test_only_what_we_changed_is_ours():
    already = f'Queue instance "{B}" is already in the specified state: disabled\n'
    host = control(CHANGED + already, a="E", b="", c="d")
    assert not host.inspect("wn03").closed
    assert host.drain("wn03", "why") == [A]
    assert host.site.runner.calls[-1] == ["qmod", "-d", A, B]


@pytest.mark.parametrize("letters", ["", "d"])
def test_a_host_that_someone_else_closed_first_is_not_our_drain(letters):
    with pytest.raises(SchedulerError, match="someone else"):
        control("is already in the specified state: disabled", a=letters).drain("wn03", "why")


def test_a_drain_that_fails_in_part_is_undone():
    host = control(Answer(1, f'{CHANGED}invalid queue "{B}"\n'), a="", b="")
    with pytest.raises(SchedulerError, match="invalid queue"):
        host.drain("wn03", "why")
    assert host.site.runner.calls[-1] == ["qmod", "-e", A]


def test_release_enables_only_our_instances_on_that_host():
    host = control("", a="d", b="du")
    assert host.inspect("wn03").closed
    host.release("wn03", [A, "removed@wn03.example.org", "*"])
    assert host.site.runner.calls[-1] == ["qmod", "-e", A]


@pytest.mark.parametrize("states", ["prs", "z"])
def test_a_job_that_a_request_imitates_is_not_confirmed(states):
    request = '<soft_request name="arch">x\nall.q:wn03:g:ann:w:+0_71:\nall.q:w:72:</soft_request>'
    plain = '<hard_request name="h_rt">73</hard_request>'
    answers = {
        "qstat -u * -s prs": qstat(""),
        "qstat -u * -s z": Answer(1, "", "unknown state"),
        f"qstat -u * -s {states}": qstat("", listed(73, "z", request + plain)),
    }
    control = control_of(scripted_site("gridengine", answers))
    assert control.confirmed("wn03", ["+0_71", "71", "72.4", "73", "74.72"]) == ["73", "74.72"]
