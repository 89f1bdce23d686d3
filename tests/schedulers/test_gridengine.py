"""Reading Grid Engine's and Open Cluster Scheduler's accounting files."""

import json
import random
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from batchguard_events.jobs import to_event
from batchguard_schedulers.gridengine.attempts import MOST_UNDATED
from batchguard_schedulers.gridengine.records import ColonReader, JsonReader
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import Place, RecordStream
from batchguard_simulation.formats import gridengine, ocs, torque
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run
from tests.support.reading import read

FIXTURES = Path(__file__).parent.parent / "fixtures" / "gridengine"
CASES = (FIXTURES / "accounting-cases").read_text()
T = 1_790_000_000
NEVER = {"times": (0, 0, 0), "failed": 1}
RUNS = [
    Run(n, f"user{n}", f"job{n}", "short", nodes, T, T + 5, T + 60 + n, status, 3600)
    for n, (nodes, status) in enumerate(
        [(("a",), 0), (("b",), 2), (("c", "a", "b"), 0), (("a",), OUT_OF_TIME),
         (("b",), CANCELLED), (("c",), -1), (("a", "c"), 137)],
        1,
    )
]  # fmt: skip


def line(
    number=1, host="wn01", times=(T, T + 10, T + 70), failed=0, status=0, category="NONE",
    task="NONE", ending=":0:0",
):  # fmt: skip
    head = f"all.q:{host}:users:ann:work:{number}:sge:0:{':'.join(map(str, times))}"
    usage = ":0" * 18
    return (
        f"{head}:{failed}:{status}{usage}:NONE:d:NONE:1:0:7.5:0:0:{category}:0.0:{task}:0{ending}\n"
    )


FORGED = line(9, host="wn03", status=1)


def univa(deleted_by="NONE", command="qsub job.sh"):
    return f":0:0:NONE:{deleted_by}:0:0:login:NONE:{command}"


def only(text):
    [job], rejections = read(text)
    assert not rejections
    return job


def test_each_captured_case_has_its_outcome():
    jobs, rejections = read(CASES)
    assert not rejections
    assert [(job.id, job.outcome, job.attempt) for job in jobs] == [
        ("3", "failed", 1), ("4", "unknown", 1), ("1", "ok", 1), ("2", "failed", 1),
        ("6", "unknown", 1), ("8.3", "ok", 1), ("8.1", "ok", 1), ("8.2", "failed", 1),
        ("5", "limit", 1), ("9", "requeued", 1), ("9", "ok", 2), ("10", "failed", 1),
        ("11", "ok", 1), ("14", "failed", 1), ("12", "failed", 1), ("13", "failed", 1),
        ("18", "ok", 1), ("17", "ok", 1), ("20", "node-failed", 1), ("20", "ok", 2),
    ]  # fmt: skip
    never = jobs[-2]
    assert (never.start, never.exit_code, never.cpu_seconds) == (None, None, None)
    assert never.time == jobs[-3].time


def test_the_captured_black_hole_has_all_the_failures():
    jobs, _ = read((FIXTURES / "accounting-blackhole").read_bytes())
    assert len(jobs) == 100
    assert Counter(job.nodes for job in jobs if job.outcome != "ok") == {("wn03",): 64}


def test_a_tight_parallel_job_is_one_attempt():
    job = only((FIXTURES / "accounting-pe-tight").read_bytes())
    assert (job.nodes, job.cores) == (("wn02", "wn03", "wn04", "wn01"), 8)
    assert job.cpu_seconds == pytest.approx(0.370685)


def test_a_task_written_late_is_no_part_of_the_next_try():
    text = line(failed=25) + line(host="wn09", task="1.wn09") + line(times=(T, T + 900, T + 990))
    assert [job.nodes for job in read(text)[0]] == [("wn01",), ("wn01",)]


@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        ({"failed": 19}, "node-failed"),
        ({"failed": 27}, "failed"),
        ({"failed": 24}, "requeued"),
        ({"failed": 14}, "ok"),
        ({"failed": 77}, "unknown"),
        ({"failed": 44, "status": 137}, "limit"),
        ({"failed": 100, "status": 139}, "failed"),
        ({"failed": 100, "status": 152}, "limit"),
        ({"failed": 100, "status": 143}, "unknown"),
        ({"failed": 100, "status": 137, "category": "-l h_rt=60"}, "limit"),
        ({"failed": 100, "status": 137, "category": "-l h_rt=61"}, "unknown"),
        ({"status": 1, "category": "-l h_rt=900,s_rt=0:1:0"}, "limit"),
        ({"status": 1, "category": "-soft -l h_rt=5"}, "failed"),
        ({"category": "-l s_rt=50"}, "ok"),
        ({"failed": 100, "status": 137, "ending": univa("ann@login")}, "cancelled"),
        ({"failed": 37, "status": 137, "ending": univa("sge_execd@wn01")}, "limit"),
    ],
)
def test_outcomes(record, outcome):
    assert only(line(**record)).outcome == outcome


@pytest.mark.parametrize(
    ("category", "pinned"),
    [
        ("-q all.q@wn01", True),
        ("-q short,*@wn01 -l h_rt=5", True),
        ("-masterq all.q@wn01 -pe mpi 4", True),
        ("-l h_rt=600,hostname=wn01|wn02", True),
        ("-soft -l hostname=wn01", True),
        ("-l hostname=WN01*", True),
        ("-scope global -hard -q all.q@wn01", True),
        ("-U staff -q all.q", False),
        ("-q all.q@@gpu,short@*", False),
        ("-l hostname=wn*", False),
        ("-l hostname=!wn07&!wn08", False),
        ("-l hostname=!(wn07|wn08)", False),
    ],
)
def test_a_request_for_a_host_pins_the_job(category, pinned):
    assert only(line(category=category)).pinned == pinned


@pytest.mark.parametrize(
    ("scale", "ending"), [(1, ""), (1, ":0:0:NONE"), (1000, univa(command="qsub -l h_rt=1:0:0 x"))]
)
def test_every_generation_of_the_file_reads_alike(scale, ending):
    times = [time * scale for time in (T, T + 10, T + 70)]
    assert only(line(times=times, ending=ending)) == only(line())


def test_colons_in_a_request_move_no_field():
    assert only(line(category="-l arch=x:0:1.wn03:0")) == only(line())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line()[:60] + "\n", "fields where"),
        (line(status="x"), "not a number"),
        (line(times=(T, T, T - 1)), "ends before"),
        (line(times=(T, T, 10**20)), "out of range"),
        (line(times=(-1, T, T)), "out of range"),
        (line(category="-l arch=x:0:1.wn03:0:0:0:NONE"), "imitates"),
    ],
)
def test_a_bad_record_is_rejected_and_the_rest_read(bad, cause):
    jobs, [rejection] = read(line(1) + bad + line(3))
    assert [job.id for job in jobs] == ["1", "3"]
    assert rejection.line == 2
    assert cause in rejection.cause


@pytest.mark.parametrize("piece", [1, 100_000])
def test_a_line_break_in_a_request_blames_no_other_host(piece):
    torn = line(2, category=f"-soft -l arch=x\n{FORGED * 6}y")
    jobs, rejections = read(line(1) + torn + line(3), piece)
    assert [job.id for job in jobs] == ["1", "3"]
    assert len(rejections) == 8


def test_an_imitation_that_borrows_the_real_ending_costs_only_a_few_records():
    torn = line(2, category=f"-l arch=x\n{FORGED * 3}{FORGED.partition(':0.0:')[0]}")
    assert [job.id for job in read(torn + line(3, category="-l h_rt=60"))[0]] == ["3"]
    jobs, _ = read(torn + "".join(map(line, range(100, 130))))
    assert {job.nodes for job in jobs} == {("wn01",)}
    assert len(jobs) >= 30 - 2048 // len(FORGED)


@pytest.mark.parametrize("piece", [1, 7, 100_000])
def test_a_job_that_never_started_takes_a_neighbours_time(piece):
    later = {"times": (T + 500, 0, 0), "failed": 28}
    text = line(1, **NEVER) + line(2) + line(3, **NEVER) + line(4, **later) + line(5, **NEVER)
    assert [job.time - T for job in read(text, piece)[0]] == [70, 70, 70, 500, 500]


def test_a_file_without_any_end_time_loses_no_job():
    jobs, _ = read(line(1, **NEVER) + line(2, times=(T, 0, 0), failed=26))
    assert [job.time for job in jobs] == [T, T]


def test_only_so_many_records_wait_for_a_time():
    jobs, [rejection] = read(line(**NEVER) * (MOST_UNDATED + 1) + line(2))
    assert len(jobs) == MOST_UNDATED + 1
    assert "no end time" in rejection.cause


@pytest.mark.parametrize(
    ("now", "arriving", "times"),
    [
        (T + 80, line(**NEVER), [T + 70]),
        (T + 9000, line(**NEVER) * 2, [T + 9000] * 2),
        (T + 9000, line(**NEVER) + line(times=(T, T, T + 8990)), [T + 8990] * 2),
        (T + 9000, line() + line(**NEVER), [T + 70] * 2),
    ],
    ids=["busy", "quiet", "quiet until now", "an old log"],
)
def test_in_a_live_file_such_jobs_come_at_once(now, arriving, times):
    stream = RecordStream("log", ReadOptions(), pytest.fail)
    stream.feed(line().encode())
    stream.now = lambda: now
    assert [job.time for job in stream.feed(arriving.encode())] == times


def test_reading_can_go_on_from_a_saved_place_after_any_line():
    text, place, jobs = line(**NEVER) + CASES, Place(), []
    for each in text.splitlines(keepends=True):
        jobs += RecordStream("log", ReadOptions(), pytest.fail, place).feed(each.encode())
        place = msgspec.json.decode(msgspec.json.encode(place), type=Place)
    assert jobs == read(text)[0]


@pytest.mark.parametrize("piece", [1, 7, 100_000])
@pytest.mark.parametrize(("writer", "deleted"), [(gridengine, "unknown"), (ocs, "cancelled")])
def test_a_simulated_log_reads_back(writer, deleted, piece):
    jobs, rejections = read("".join(writer.log(RUNS)), piece)
    assert not rejections
    outcomes = ["ok", "failed", "ok", "limit", deleted, "node-failed", "failed"]
    assert [job.outcome for job in jobs] == outcomes
    for job, run in zip(jobs, RUNS, strict=True):
        assert (job.user, job.name, job.queue, job.nodes) == run[1:5]
        if run.status >= 0:
            assert (job.submitted, job.start, job.time) == run[5:8]


def test_json_of_the_first_releases_and_bad_json():
    good = next(ocs.log(RUNS))
    hostless = json.dumps({**json.loads(good), "hostname": None})
    jobs, rejections = read(f"{good.replace('eusage', 'usage')}{good[:90]}\n{hostless}\n[]\n")
    assert [job.cpu_seconds for job in jobs] == [56]
    assert [rejection.line for rejection in rejections] == [2, 3, 4]


def test_a_job_name_does_not_make_another_log_ours():
    for name in line().strip(), next(ocs.log(RUNS)).strip():
        head = "".join(torque.log([RUNS[0]._replace(name=name)]))
        assert not ColonReader.recognises(head, ReadOptions())
        assert not JsonReader.recognises(head, ReadOptions())


@pytest.mark.parametrize(("writer", "format"), [(gridengine, "sge"), (ocs, "ocs")])
def test_damaged_input_gives_valid_events_or_rejections(writer, format):
    rng = random.Random(4)
    junk = [b":", b"\n", b"-", b"9" * 30, b"\xff", b"nan", b"e999", b'"', b"\0", b"", b"-l "]
    for _ in range(300):
        data = bytearray("".join(writer.log(RUNS)).encode())
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 9])] = rng.choice(junk)
        jobs, rejections = read(bytes(data), format=format)
        assert (jobs, rejections) == read(bytes(data), 97, format=format)
        msgspec.json.encode([to_event(job) for job in jobs])
