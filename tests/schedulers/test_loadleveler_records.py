import random
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchguard_events.jobs import LAST_TIME, Job
from batchguard_schedulers.loadleveler.records import LongListing
from batchguard_schedulers.loadleveler.values import duration, limit, moment
from batchguard_schedulers.reader import ReadOptions
from batchguard_simulation.formats import loadleveler, torque
from batchguard_simulation.formats.loadleveler import date, lines
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run
from tests.support.loadleveler import NOON, listing, node_section, step
from tests.support.reading import read

DONE = {"Status": "Completed", "Completion Date": date(NOON + 70), "Completion Code": 0}
RUN = Run(7, "ann", "fit", "long", ("wn1",), NOON, NOON + 10, NOON + 70, 0, 3600)


def one(changes, tail=""):
    jobs, rejections = read(listing(step(1, DONE | changes) + tail), zone=UTC)
    assert not rejections
    (job,) = jobs
    return job


def test_a_completed_step():
    usage = lines(("Step Total Time", "  0+00:00:20.5"), ("Step Total Time", "  0+00:00:41.25"))
    assert one({}, f"{'-' * 15} Detail for head.1.0 {'-' * 15}\n{usage}") == Job(
        "head.1.0", "ann", "fit", "long", ("wn1",), NOON, NOON + 10, NOON + 70, "ok", 0, 41.25
    )


@pytest.mark.parametrize(
    ("changes", "outcome", "code"),
    [
        ({"Completion Code": 256}, "failed", 1),
        ({"Completion Code": 9}, "failed", 137),
        ({"Completion Code": 139}, "failed", 139),  # SIGSEGV, with a core
        ({"Completion Code": 24}, "limit", 152),
        ({"Completion Code": 152 << 8}, "limit", 152),
        ({"Completion Code": ""}, "unknown", None),
        ({"Wall Clk Hard Limit": "00:01:00 (60 seconds)"}, "limit", 0),
        ({"Wall Clk Soft Limit": "00:00:50 (50 seconds)"}, "ok", 0),
        ({"Wall Clk Soft Limit": "00:00:50 (50 seconds)", "Completion Code": 256}, "limit", 1),
        ({"Status": "Removed", "Wall Clk Hard Limit": "00:00:58 (58 seconds)"}, "limit", None),
        ({"Status": "Removed"}, "cancelled", None),
        ({"Status": "Canceled"}, "cancelled", None),
        ({"Status": "Vacated"}, "requeued", None),
        ({"Status": "Terminated"}, "unknown", None),
        ({"Status": "Submission Error"}, "failed", None),
    ],
)
def test_outcomes(changes, outcome, code):
    job = one(changes)
    assert (job.outcome, job.exit_code, job.cpu_seconds) == (outcome, code, None)


def test_a_rejected_step_never_started_and_blames_its_machine():
    job = one({"Status": "Rejected", "Completion Date": ""})
    assert (job.outcome, job.nodes, job.start, job.time) == (
        "node-failed",
        ("wn1",),
        None,
        NOON + 10,
    )


def test_a_step_removed_while_waiting_has_no_node():
    job = one({"Status": "Removed", "Dispatch Time": "", "Allocated Host": ""})
    assert (job.outcome, job.nodes, job.start) == ("cancelled", (), None)


def test_a_parallel_step_has_the_hosts_and_tasks_of_all_its_nodes():
    tail = node_section(["wn1", "wn2"], 8, master=True) + node_section(["wn2", "wn3"], 4)
    job = one({"Step Type": "General Parallel", "Allocated Host": None}, tail)
    assert (job.nodes, job.cores) == (("wn1", "wn2", "wn3"), 12)


def test_named_steps_and_chosen_hosts():
    job = one({"Step Name": "merge", "Requirements": '(Machine == { "wn1" "wn2" })'})
    assert (job.name, job.pinned) == ("fit.merge", True)
    assert not one({"Requirements": '(Machine != "wn2")'}).pinned


def test_unfinished_steps_are_neither_jobs_nor_rejections():
    statuses = ["Idle", "Running", "User Hold", "Remove Pending", "Vacated"]
    assert read(listing(*(step(1, {"Status": status}) for status in statuses))) == ([], [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Initial Working Dir": "/x\n Allocated Host: wn9"}, "two different Allocated Host"),
        (
            {
                "Initial Working Dir": "/x\n Allocated Hosts : wn9::",
                "Step Type": "General Parallel",
            },
            "hosts among its paths",
        ),
        ({"Initial Working Dir": "/x\n Completion Code: 256"}, "two different Completion Code"),
        ({"Account": "x\n Allocated Hosts : wn9::"}, "too many hosts"),
        ({"Completion Date": "Do 31 Dez 2026 12:00:00 CET"}, "LC_ALL=C"),
        ({"Completion Date": date(NOON)}, "ends before it starts"),
        ({"Completion Date": ""}, "no Completion Date"),
        ({"Completion Code": "x"}, "not a completion code"),
        ({"Status": "Beendet"}, "unknown status"),
        ({"Class": None}, "cut off"),
    ],
)
@pytest.mark.parametrize("piece", [7, 10**6])
def test_a_bad_step_is_rejected_at_its_line_and_the_rest_is_read(changes, cause, piece):
    first = step(1, DONE)
    jobs, (rejection,) = read(listing(first, step(2, DONE | changes), step(3, DONE)), piece)
    assert [job.id for job in jobs] == ["head.1.0", "head.3.0"]
    assert rejection.line == first.count("\n") + 1
    assert cause in rejection.cause


def test_the_steps_of_one_job_in_the_history_share_its_owner():
    first = loadleveler.record(RUN)
    second = first[first.index("-----") :].replace("7.0", "7.1").replace("Count: 1", "Count: 2")
    jobs, _ = read(first + second, piece=1, zone=UTC)
    assert [(job.id[-3:], job.user, job.name, job.attempt) for job in jobs] == [
        ("7.0", "ann", "fit", 1),
        ("7.1", "ann", "fit", 2),
    ]


@pytest.mark.parametrize("piece", [1, 7, 10**6])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\n" + text.replace("\n", "\r\n")])
def test_simulated_runs_read_back(piece, saved):
    outcomes = {0: "ok", 3: "failed", CANCELLED: "cancelled", -1: "node-failed"}
    runs = [RUN._replace(number=number, status=code) for number, code in enumerate(outcomes)]
    runs.append(RUN._replace(nodes=("a.b", "c", "d"), status=OUT_OF_TIME, limit=60))
    jobs, rejections = read(saved("".join(loadleveler.log(runs))), piece, zone=UTC)
    assert not rejections
    assert [
        (job.user, job.name, job.queue, job.nodes, job.submitted, job.start, job.time, job.outcome)
        for job in jobs
    ] == [
        (
            *run[1:6],
            None if run.status < 0 else run.start,
            run.end,
            outcomes.get(run.status, "limit"),
        )
        for run in runs
    ]


def test_a_listing_inside_another_log_is_not_claimed():
    log = torque.end_line(RUN._replace(name="x\n" + step(1, DONE)))
    assert not LongListing.recognises(log, ReadOptions())
    assert LongListing.recognises("$ LC_ALL=C llq -l -x | tee log\n" + step(1, DONE), ReadOptions())


@pytest.mark.parametrize(
    ("text", "epoch"),
    [
        ("Thu Jan  1 01:00:07 1970", 7),
        ("Thu Jan  1 00:00:07 EST 1970", 5 * 3600 + 7),
        ("Thu 01 Jan 1970 12:00:07 AM UTC", 7),
        ("Thu 01 Jan 1970 02:00:07 PM CET", 13 * 3600 + 7),
        ("Thu 01 Jan 1970 13:00:07 CST", 12 * 3600 + 7),
    ],
)
def test_dates(text, epoch):
    assert moment(text, ZoneInfo("Europe/Zurich")) == epoch


def test_a_step_across_the_hour_that_repeats_goes_forward():
    times = {"Queue Date": "02:40", "Dispatch Time": "02:50", "Completion Date": "02:45"}
    text = step(1, DONE | {key: f"Sun Oct 25 {time}:00 2026" for key, time in times.items()})
    (job,), _ = read(text, zone=ZoneInfo("Europe/Zurich"))
    assert (job.start - job.submitted, job.time - job.start) == (600, 55 * 60)


def test_limits_and_durations():
    assert limit("2+00:00:05, 2+00:00:00 (172805 seconds, 172800 seconds)") == 172805
    assert limit("undefined, 00:01:00 (60 seconds)") is None
    assert duration("2+01:00:03.500000") == 2 * 86400 + 3603.5


@given(st.integers())
def test_damaged_input_never_raises(seed):
    rng = random.Random(seed)
    text = list(listing(step(1, DONE) + node_section(["wn1"], 1)) + loadleveler.record(RUN))
    for _ in range(rng.randrange(60)):
        at = rng.randrange(len(text))
        text[at : at + rng.randrange(4)] = rng.choice(
            ["\n", ":", "-", "9" * 30, "²", "\0", " ", "+"]
        )
    whole = read("".join(text), format="loadleveler")
    assert whole == read("".join(text), piece=61, format="loadleveler")
    assert all(0 <= job.time <= LAST_TIME for job in whole[0])
