import json
import random
from datetime import UTC

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchguard_events.jobs import Job, to_event
from batchguard_schedulers.bounded import REMEMBERED
from batchguard_schedulers.pbs.records import Accounting
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import Place, RecordStream
from batchguard_simulation.formats import torque
from batchguard_simulation.model import Run
from tests.support.reading import read

NOON = 1_780_315_200  # 2026-06-01 12:00:00 UTC
STAMP = "06/01/2026 14:00:00"  # the same, two hours east


def line(kind, job="7.srv", *, pro=False, name="sim", hosts="wn1/0", start=NOON, **more):
    where = f"exec_host={hosts} exec_vnode=(wn1:ncpus=1)" if pro else f"owner=a@b exec_host={hosts}"
    text = (
        f"{STAMP};{kind};{job};user=ann group=users {more.get('account', '')}jobname={name} "
        f"queue=long ctime={NOON - 9} qtime=1 etime=1 start={start} {where} "
        f"{more.get('request', '')}Resource_List.walltime=01:00:00"
    )
    if kind != "S":
        ran, status = more.get("ran", 10), more.get("status", 0)
        text += f" session=5 end={start + ran}"
        if status is not None:
            text += (
                f" Exit_status={status} resources_used.cput=00:00:07 resources_used.mem=9kb"
                f" resources_used.walltime={torque.duration(more.get('used', ran))}"
            )
        text += f" run_count={more.get('run_count', 1)}" if pro else ""
    return text + "\n"


def finished(text, **options):
    jobs, rejections = read(text, **options)
    assert not rejections
    return [job for job in jobs if job.outcome]


def test_start_and_end():
    common = "7.srv", "ann", "sim", "long", ("wn1",), NOON - 9, NOON
    assert read(line("S") + line("E")) == (
        [Job(*common, NOON), Job(*common, NOON + 10, "ok", 0, 7)],
        [],
    )


@pytest.mark.parametrize(
    ("hosts", "nodes", "cores"),
    [
        ("a/0+a/1+b/0", ("a", "b"), 3),
        ("a/0*8+b/1*8+a/1*2", ("a", "b"), 18),
        ("a.example.org/0-1,5,11+b/0-7", ("a.example.org", "b"), 12),
        ("a+b", ("a", "b"), 2),
        ("a:15002/0*4", ("a",), 4),
        ("a/0*0", ("a",), 1),
        ("", (), 1),
    ],
)
def test_host_spellings(hosts, nodes, cores):
    [job] = finished(line("E", hosts=hosts))
    assert (job.nodes, job.cores) == (nodes, cores)


@pytest.mark.parametrize(
    ("status", "on_torque", "on_pro"),
    [
        (0, "ok", "ok"),
        (1, "failed", "failed"),
        (265, "failed", "failed"),
        (271, "cancelled", "cancelled"),
        (-1, "node-failed", "node-failed"),
        (-3, "node-failed", "node-failed"),
        (-9, "failed", "unknown"),
        (-10, "limit", "failed"),
        (-11, "limit", "requeued"),
        (-12, "limit", "requeued"),
        (-13, "node-failed", "failed"),
        (-29, "limit", "limit"),
        (-99, "unknown", "unknown"),
        (None, "unknown", "unknown"),
    ],
)
def test_each_family_has_its_own_codes(status, on_torque, on_pro):
    log = line("E", status=status) + line("E", "8.srv", pro=True, status=status)
    for scheduler in (None, "torque", "pbs"):
        assert [job.outcome for job in finished(log, scheduler=scheduler)] == [on_torque, on_pro]


def test_the_configured_family_decides_where_the_record_does_not():
    log = line("E", status=-11).replace("owner=a@b ", "")
    assert finished(log, scheduler="pbs")[0].outcome == "requeued"
    assert finished(log, scheduler="torque")[0].outcome == "limit"


@pytest.mark.parametrize(
    ("status", "ran", "used", "outcome"),
    [
        *((status, 3610, 3605, "limit") for status in (0, 1, 143, 265, 271)),
        (271, 3601, 3570, "limit"),
        (271, 3599, 3599, "cancelled"),
        (1, 9000, 20, "failed"),  # suspended for most of the time
        (0, 9000, 20, "ok"),
    ],
)
def test_wall_limit(status, ran, used, outcome):
    assert finished(line("E", status=status, ran=ran, used=used))[0].outcome == outcome


@pytest.mark.parametrize("status", [0, 143, 265])
def test_a_deleted_job_is_cancelled_however_it_exits(status):
    log = f"{STAMP};D;7.srv;requestor=ann@login\n" + line("E", status=status)
    assert [job.outcome for job in finished(log)] == ["cancelled"]


def test_an_arrays_parent_is_no_attempt():
    log = line("S", "7[].srv") + line("E", "7[1].srv") + f"{STAMP};E;7[].srv;user=ann\n"
    jobs, rejections = read(log)
    assert ([job.id for job in jobs], rejections) == (["7[1].srv"], [])


PRO_RERUN = (
    line("S", pro=True)
    + line("R", pro=True, status=-3)
    + line("R", pro=True, status=None)
    + line("S", pro=True, hosts="wn2/0", start=NOON + 60)
    + line("E", pro=True, hosts="wn2/0", start=NOON + 60, run_count=2)
)
TORQUE_RERUN = (
    line("S", "8.srv")
    + "06/01/2026 14:00:30;R;8.srv;\n"
    + line("S", "8.srv", hosts="wn2/0", start=NOON + 60)
    + line("S", "8.srv", hosts="wn3/0", start=NOON + 70)
    + line("E", "8.srv", hosts="wn3/0", start=NOON + 70)
)


def attempts(log):
    return [(job.attempt, *job.nodes, job.outcome, job.time - NOON) for job in read(log)[0]]


def test_pro_ends_an_attempt_once():
    assert attempts(PRO_RERUN) == [
        (1, "wn1", None, 0),
        (1, "wn1", "node-failed", 10),
        (2, "wn2", None, 60),
        (2, "wn2", "ok", 70),
    ]


def test_launch_failures_within_one_second_are_each_an_attempt():
    log = (line("S") + line("R", status=-3, ran=0)) * 2
    assert [job.attempt for job in finished(log)] == [1, 2]


def test_torque_reruns_take_their_node_from_the_start_record():
    assert attempts(TORQUE_RERUN) == [
        (1, "wn1", None, 0),
        (1, "wn1", "requeued", 30),
        (2, "wn2", None, 60),
        (2, "wn2", "node-failed", 70),
        (3, "wn3", None, 70),
        (3, "wn3", "ok", 80),
    ]


def test_a_repeated_start_record_is_no_failure():
    assert finished(line("S") * 2) == []


def test_aborted_jobs():
    abort = f"{STAMP};A;7.srv;Job deleted as result of dependency on job 6.srv\n"
    [waiting] = finished(abort, zone=UTC)
    assert waiting == Job("7.srv", "", "", "", (), None, None, NOON + 7200, "cancelled")
    [running] = finished(line("S") + abort + line("E", status=265))
    assert (running.nodes, running.user, running.outcome) == (("wn1",), "ann", "cancelled")


@pytest.mark.parametrize(
    ("request_", "pinned"),
    [
        ("nodes=wn1:ppn=2", True),
        ("nodes=wn0+WN1.example.org", True),
        ("select=1:ncpus=1:host=wn1", True),
        ("select=1:vnode=wn1[0]", True),
        ("host=wn1", True),
        ("neednodes=wn1", False),
        ("nodes=bigmem:ppn=2", False),
        ("select=1:pool=wn1", False),
    ],
)
def test_pinned(request_, pinned):
    assert finished(line("E", request=f"Resource_List.{request_} "))[0].pinned is pinned


@pytest.mark.parametrize(
    "name",
    [
        "my job",
        "a;b=c",
        "x queue=other",
        'x account="y" jobname=z',
        "x exec_host=victim/0 Exit_status=-1 user=bob",
        "x session=1 end=2 Exit_status=0",
    ],
)
@pytest.mark.parametrize("pro", [False, True])
def test_odd_names_read_like_any_other(name, pro):
    clean, _ = read(line("S", pro=pro) + line("E", pro=pro, status=1))
    odd = read(line("S", pro=pro, name=name) + line("E", pro=pro, name=name, status=1))
    assert odd == ([msgspec.structs.replace(job, name=name) for job in clean], [])


def test_a_quoted_account_does_not_name_the_job():
    assert finished(line("E", account='account="a jobname=b" '))[0].name == "sim"


FORGED = line("E", hosts="victim/0", status=-1).strip().partition("jobname=")[2]


@given(
    st.lists(st.sampled_from([*FORGED.split(), FORGED, "jobname=x", '"']), max_size=8),
    st.sampled_from(["name", "account", "request"]),
    st.booleans(),
)
def test_users_text_never_changes_node_or_outcome(words, field, pro):
    text = " ".join(["x", *words])
    value = {"name": text, "account": f"account={text} ", "request": f"Resource_List.a={text} "}
    jobs, rejections = read(line("E", pro=pro, status=1, **{field: value[field]}))
    assert rejections or [(job.nodes, job.outcome) for job in jobs] == [(("wn1",), "failed")]
    assert len(jobs) + len(rejections) == 1


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("what is this\n", "not an accounting record"),
        (line("E", name=FORGED), "ambiguous"),
        (line("E", name=FORGED + " x"), "ambiguous"),
        (line("E", ran=-5, used=0), "ends before it starts"),
        (line("E", start=10**14), "absurd"),
        (line("E", status="x"), "not a number"),
        (line("E").replace(" start=", "start="), "no start time"),
        (line("E")[:170] + "\n", "no end time"),
        (line("E")[:50] + line("E", "9.srv"), "two records"),
        (line("E", hosts="a/0+" * 100_001), "more than 100,000"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_line_is_rejected_and_the_rest_is_read(bad, cause):
    jobs, [rejection] = read(line("E", "1.srv") + bad + line("E", "2.srv"))
    assert [job.id for job in jobs] == ["1.srv", "2.srv"]
    assert rejection.line == 2
    assert cause in rejection.cause


def test_a_log_as_people_save_it():
    log = PRO_RERUN + TORQUE_RERUN
    other = f"{STAMP};Q;9.srv;queue=long\n{STAMP};L;license;floating license hour:0\n\n"
    grepped = "".join(f"20260601:{each}" for each in log.splitlines(keepends=True))
    for saved in ("\ufeff" + log, log.replace("\n", "\r\n"), other + log, grepped, log.rstrip()):
        assert read(saved) == read(log)
    assert read("Monday's jobs\n" + log)[0] == read(log)[0]


@pytest.mark.parametrize("piece", [1, 7, 300])
def test_the_cut_does_not_matter(piece):
    log = PRO_RERUN + "junk\n" + TORQUE_RERUN
    assert read(log, piece) == read(log)


def test_reading_goes_on_from_a_saved_place():
    log, place, jobs = PRO_RERUN + TORQUE_RERUN, Place(), []
    for each in log.splitlines(keepends=True):
        jobs += RecordStream("log", ReadOptions(), pytest.fail, place).feed(each.encode())
        place.memory = json.loads(json.dumps(place.memory))
    assert jobs == read(log)[0]


def test_memory_is_bounded():
    memory = {}
    log = "".join(
        line("S", f"{n}.a") + line("R", f"{n}.b") + f"{STAMP};D;{n}.c;\n"
        for n in range(2 * REMEMBERED)
    )
    Accounting(ReadOptions(), memory).read(log, pytest.fail)
    assert max(map(len, memory.values())) <= REMEMBERED


def test_a_job_name_in_another_format_is_not_taken_for_a_record():
    lsf = '"JOB_FINISH" "10.1" 1 2 "\n' + line("E") * 3
    assert not Accounting.recognises(lsf, ReadOptions())


def test_simulated_runs_read_back():
    outcomes = {0: "ok", 1: "failed", 271: "cancelled", -1: "node-failed", 143: "limit"}
    runs = [
        Run(n, "ann", "a job", "long", ("a", "b"), 90, 100, 160 if n > 3 else 110 + n, status, 60)
        for n, status in enumerate(outcomes)
    ]
    assert [
        (job.user, job.name, job.queue, job.nodes, job.submitted, job.start, job.time, job.outcome)
        for job in finished("".join(torque.log(runs)))
    ] == [(*run[1:8], outcomes[run.status]) for run in runs]


def test_damaged_logs_give_only_valid_events():
    rng = random.Random(1)
    log = PRO_RERUN + TORQUE_RERUN + f"{STAMP};A;8.srv;\n"
    for _ in range(500):
        text = log
        for _ in range(6):
            at = rng.randrange(len(text))
            junk = rng.choice([*' =;\n-+/*:"²\0', "9" * 30, "", " session="])
            text = text[:at] + junk + text[at + rng.randrange(3) :]
        jobs, rejections = read(text, format="torque")
        assert jobs or rejections
        msgspec.msgpack.encode([(job, to_event(job)) for job in jobs])
