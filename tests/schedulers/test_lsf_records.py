import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchguard_events.jobs import Job, to_event
from batchguard_simulation.formats import lsf
from batchguard_simulation.model import Run
from tests.support.reading import read

USUAL = {
    "id": 7, "start": 200, "end": 260, "submit": 100, "request": "", "pre_exec": "", "asked": [],
    "hosts": ["wn1"], "state": 64, "name": "sim", "command": "./run", "cpu": "1.25 0.5",
    "status": 0, "index": 0, "reason": 0, "rest": ' "" -1 "/ann"',
}  # fmt: skip


def record(**changes):
    fields = USUAL | changes
    for key in ("request", "pre_exec", "name", "command"):
        fields[key] = fields[key].replace('"', '""')
    for key in ("asked", "hosts"):
        fields[key] = " ".join([str(len(fields[key])), *(f'"{host}"' for host in fields[key])])
    return (
        '"JOB_FINISH" "10.1" {end} {id} 501 18 2 {submit} 0 0 {start} "ann" "long" "{request}" "" '
        '"{pre_exec}" "login" "/home" "" "" "" "100.7" {asked} {hosts} {state} 1.0 "{name}" '
        '"{command}" {cpu} 9 0 -1 0 0 9 0 0 0 0 -1 0 0 0 9 9 -1 "" "default" {status} 2 "" "" '
        '{index} 9 9 "" "" "" "" 0 "" {reason}{rest}\n'
    ).format(**fields)


def one(**changes):
    [job], rejections = read(record(**changes))
    assert not rejections
    return job


def test_a_finished_job():
    assert one() == Job("7", "ann", "sim", "long", ("wn1",), 100, 200, 260, "ok", 0, 1.75)


def test_older_and_newer_versions():
    version_5 = record().partition(' "" 0 "" 0 ""')[0]
    newer = record(rest=' "" -1 1 678 1000 1 "key" "value" 0 0 0')
    assert read(version_5) == read(newer) == read(record())


@pytest.mark.parametrize(
    ("changes", "outcome", "exit_code"),
    [
        ({"status": 1 << 8}, "failed", 1),
        ({"status": 0x8B}, "failed", 139),
        ({"status": 9, "reason": 17}, "failed", 137),
        ({"status": 140 << 8, "reason": 5}, "limit", 140),
        ({"state": 64, "reason": 5}, "limit", None),
        ({"status": 130 << 8, "reason": 14}, "cancelled", 130),
        ({"status": 130 << 8, "reason": 10}, "requeued", 130),
        ({"reason": 19}, "node-failed", None),
        ({"reason": 28}, "node-failed", None),
        ({"reason": 28, "pre_exec": "./check"}, "failed", None),
        ({"state": 192}, "ok", 0),
        ({}, "unknown", None),
    ],
)
def test_outcomes(changes, outcome, exit_code):
    job = one(**{"state": 32} | changes)
    assert (job.outcome, job.exit_code) == (outcome, exit_code)


@pytest.mark.parametrize("hosts", [["a", "a", "a", "b"], ["3*a", "b"], ["3*a@far", "1*b@far"]])
def test_a_host_comes_once_however_many_slots(hosts):
    assert (one(hosts=hosts).nodes, one(hosts=hosts).cores) == (("a", "b"), 4)


def test_a_job_that_never_started():
    job = one(start=0, hosts=[], state=32, reason=14, cpu="-1.000000 -1.000000")
    assert (job.start, job.nodes, job.cpu_seconds, job.cores) == (None, (), None, 2)


@pytest.mark.parametrize(
    ("changes", "job_id", "name"),
    [
        ({"name": "sim[1-90]%5", "index": 23}, "7[23]", "sim"),
        ({"name": "sim[1-90]", "index": -1}, "7", "sim"),
        ({"name": ""}, "7", "./run"),
    ],
)
def test_ids_and_names(changes, job_id, name):
    assert (one(**changes).id, one(**changes).name) == (job_id, name)


@pytest.mark.parametrize(
    ("changes", "pinned"),
    [
        ({"asked": ["wn2", "wn1+3"]}, True),
        ({"request": "select[hname == wn1]"}, True),
        ({"asked": ["rack1"]}, False),
        ({"request": "select[hname != wn2]"}, False),
    ],
)
def test_pinned(changes, pinned):
    assert one(**changes).pinned is pinned


def test_attempts_are_counted_until_the_id_is_used_again():
    requeued = record(state=32, reason=10)
    log = requeued * 2 + record(end=300, state=32, status=256) + record(submit=150, end=400)
    assert [job.attempt for job in read(log)[0]] == [1, 1, 2, 1]


FORGED = record(hosts=["victim"], state=32, reason=19)


@given(st.lists(st.sampled_from([*'"\n #', FORGED, '" 1 "victim" 32 1.0 "']), max_size=6))
def test_users_text_stays_text(parts):
    text = "".join(["x", *parts])
    job = one(name=text, command=text, request=text)
    assert job == msgspec.structs.replace(one(), name=text[:200])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("what is this\n", "not an lsb.acct record"),
        (record().replace('"login"', '"login'), "quote is not closed"),
        (record().replace(" 0 1 ", " 01 "), "missing or malformed"),
        (record().replace(" 0 1 ", " 0 2 "), "not as long as its count"),
        (record().partition(' "" "default"')[0] + "\n", "missing or malformed"),
        (record().replace("\n", "\r") + record(), "carriage return"),
        (record(end=150), "ends before it starts"),
        (record(end=10**13), "missing or malformed"),
        (record(hosts=["a"] * 100_001), "more than 100,000"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_record_is_rejected_and_the_rest_is_read(bad, cause):
    jobs, [rejection] = read(record(id=1, command="a\nb") + bad + record(id=2))
    assert [job.id for job in jobs] == ["1", "2"]
    assert rejection.line == 3
    assert cause in rejection.cause


def test_a_log_as_people_save_it():
    log = record(id=1, name="a\nb") + record(id=2)
    other = '# a "note\n\n"JOB_RESIZE" "10.1" 5\n"EVENT_ADRSV_FINISH" "10.1" 5\n'
    for saved in ("\ufeff" + log, log.replace("\n", "\r\n"), other + log, log.rstrip()):
        assert read(saved) == read(saved, 7) == read(log)


def test_simulated_runs_read_back():
    outcomes = {0: "ok", 1: "failed", 271: "cancelled", -1: "node-failed", 143: "limit"}
    runs = [
        Run(n, "bob", 'a "job"', "q", ("a", "b"), 90, 100, 160 if n > 3 else 110 + n, status, 60)
        for n, status in enumerate(outcomes)
    ]
    jobs, _ = read("".join(lsf.log(runs)))
    expected = [(*run[1:8], outcomes[run.status]) for run in runs]
    assert [msgspec.structs.astuple(job)[1:9] for job in jobs] == expected


@pytest.mark.parametrize("piece", [1, 7, 300])
def test_damaged_logs_read_the_same_however_they_are_cut(piece):
    rng = random.Random(piece)
    for _ in range(60):
        text = record(command='a\n"b"\n') + record(state=32, status=256) + record(asked=["a"])
        for _ in range(4):
            at = rng.randrange(len(text))
            junk = rng.choice([*' "\n-*²\0', "9" * 30, "", '\n"X1" '])
            text = text[:at] + junk + text[at + rng.randrange(3) :]
        jobs, rejections = read(text, format="lsf")
        assert read(text, piece, format="lsf") == (jobs, rejections)
        msgspec.msgpack.encode([(job, to_event(job)) for job in jobs])
