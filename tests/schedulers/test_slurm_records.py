import csv
import io
import json
import random
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import to_event
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.stream import Place, RecordStream
from batchguard_simulation.formats import jobcomp, sacct
from batchguard_simulation.model import CANCELLED, EPOCH, OUT_OF_TIME, Run
from tests.support.reading import read as read_once

FIXTURES = Path(__file__).parent.parent / "fixtures" / "slurm"
CASES = ["jobcomp-cases.log", "sacct-cases-steps.psv", "sacct-cases-epoch.psv"]
START, END = "2027-01-02T14:00:00", "2027-01-02T14:00:10"
ROW = {
    "JobID": "7", "JobName": "work", "User": "ada", "Partition": "batch", "State": "COMPLETED",
    "ExitCode": "0:0", "Start": START, "End": END, "NodeList": "wn02",
}  # fmt: skip


def read(text, zone=UTC, **options):
    """The jobs and the rejections, which no cutting of the text may change."""
    jobs, rejections = result = read_once(text, zone=zone, **options)
    for piece in (1, 7):
        assert read_once(text, piece, zone=zone, **options) == result
    return jobs, [(each.line, each.cause) for each in rejections]


def only(text, **options):
    [job], rejections = read(text, **options)
    assert not rejections
    return job


def record(name="work", state="COMPLETED", start=START, end=END, nodes="wn02", folder="/", id=7):
    return (
        f"JobId={id} UserId=ada(1) GroupId=domain users(1) Name={name} JobState={state}"
        f" Partition=batch TimeLimit=60 StartTime={start} EndTime={end} NodeList={nodes} NodeCnt=1"
        f" ProcCnt=4 WorkDir={folder} ReservationName= Tres=cpu=4 Account= QOS=normal WcKey="
        f" Cluster=main SubmitTime={start} EligibleTime={start} DerivedExitCode=0:0 ExitCode=0:0 \n"
    )


def table(*changes, separator="|"):
    rows = [ROW | change for change in changes or [{}]]
    return "".join(separator.join(row) + "\n" for row in [rows[0], *map(dict.values, rows)])


def at(text):
    return int(datetime.fromisoformat(text + "Z").timestamp())


@pytest.mark.parametrize("name", CASES)
def test_what_real_slurm_wrote(name):
    jobs, rejections = read((FIXTURES / name).read_bytes())
    assert len(jobs) == 29
    assert len(rejections) == name.startswith("sacct")  # the second line of a name
    seen = {(j.id, j.attempt): (j.outcome, j.exit_code, ",".join(j.nodes)) for j in jobs}
    expected = {
        ("201", 1): ("ok", 0, "wn01"),
        ("202", 1): ("failed", 1, "wn01"),
        ("206", 1): ("failed", 137, "wn03"),
        ("208", 1): ("failed", 1, "wn04"),
        ("209", 1): ("limit", None, "wn01"),
        ("211", 1): ("cancelled", None, "wn02"),
        ("212", 1): ("cancelled", None, ""),
        ("213_2", 1): ("failed", 1, "wn02"),
        ("213_3", 1): ("ok", 0, "wn02"),
        ("215", 1): ("failed", 1, "wn02,wn03,wn04"),
        ("217+1", 1): ("ok", 0, "wn04"),
        ("220", 1): ("ok", 0, "wn02"),
        ("221", 1): ("ok", 0, "wn03"),
        ("225", 1): ("requeued", None, "wn02"),
        ("225", 2): ("ok", 0, "wn02"),
        ("227", 1): ("node-failed", None, "wn04"),
        ("227", 2): ("ok", 0, "wn04"),
    }
    assert {key: seen[key] for key in expected} == expected
    by_id = {job.id: job for job in jobs}
    assert (by_id["209"].start, by_id["209"].time) == (1798900975, 1798901063)
    assert by_id["212"].start is None
    assert by_id["220"].name == "x JobState=FAILED NodeList=wn01"


@pytest.mark.parametrize("name", ["jobcomp-blackhole.log", "sacct-blackhole.psv"])
def test_a_real_black_hole(name):
    jobs, _ = read_once((FIXTURES / name).read_bytes())
    assert len(jobs) == 200
    assert Counter(job.nodes for job in jobs if job.outcome != "ok") == {("wn03",): 158}


@pytest.mark.parametrize("name", CASES)
def test_reading_resumes_from_a_saved_place(name):
    data, options = (FIXTURES / name).read_bytes(), ReadOptions(zone=UTC)
    place, jobs, rejections = Place(), [], []
    for end in [*range(0, len(data), 97), len(data)]:
        place = msgspec.json.decode(msgspec.json.encode(place), type=Place)
        stream = RecordStream("log", options, rejections.append, place)
        jobs += stream.feed(data[place.offset : end])
    assert (jobs + stream.close(), rejections) == read_once(data, zone=UTC)


@pytest.mark.parametrize("writer", [jobcomp, sacct])
def test_simulated_runs_read_back(writer):
    endings = {
        0: "ok",
        1: "failed",
        -1: "node-failed",
        CANCELLED: "cancelled",
        OUT_OF_TIME: "limit",
    }
    nodes = "wn0001.example.org", "wn0002.example.org"
    runs = [
        Run(
            n, "ada", "run.sh", "batch", nodes[: n % 2 + 1], EPOCH, EPOCH + n, EPOCH + 9 * n, s, 600
        )
        for n, s in enumerate(endings, 1)
    ]
    jobs, _ = read("".join(writer.log(runs)))
    assert [
        (j.user, j.name, j.queue, j.nodes, j.submitted, j.start, j.time, j.outcome) for j in jobs
    ] == [(*run[1:8], endings[run.status]) for run in runs]


@pytest.mark.parametrize(
    "name", ["a b=c", "x\n", "\n\nJobId=\ny", "JobID|State|NodeList|End\n", "\nJobID|State|End\n"]
)
def test_jobcomp_keeps_awkward_names(name):
    job = only(record(name, folder="/x NodeList=wn01\n JobState=FAILED ExitCode=1:0"))
    assert (job.name, job.nodes, job.outcome, job.cores) == (name, ("wn02",), "ok", 4)


FORGED = record(state="FAILED", nodes="wn01").partition("Name=")[2].rstrip()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (record(name=FORGED), "ambiguous"),
        (record(folder=FORGED), "ambiguous"),
        (record()[:90] + record(), "ambiguous"),
        (record()[:200] + "\n", "cut off"),
        ("junk\n", "not a jobcomp record"),
        (record(state="FOO"), "unknown job state"),
        (record(nodes="wn[1-999999]"), "more than 100,000"),
        (record(end="2027-13-01T00:00:00"), "not a time"),
        (record(end="1900-01-01T00:00:00"), "out of range"),
        (record(start=END, end=START), "ends before"),
    ],
)
def test_jobcomp_rejects_and_goes_on(bad, cause):
    jobs, [(line, said)] = read(record(id=1) + bad + record(id=2))
    assert ([job.id for job in jobs], line) == (["1", "2"], 2)
    assert cause in said


def test_a_failure_at_the_time_limit_is_a_limit():
    assert only(record(state="FAILED", end="2027-01-02T15:00:00")).outcome == "limit"
    assert only(table({"State": "FAILED", "Timelimit": "00:00:10"})).outcome == "limit"
    assert only(table({"State": "FAILED", "Timelimit": "UNLIMITED"})).outcome == "failed"


def test_the_hour_that_repeats():
    day, zurich = "2026-10-25T", ZoneInfo("Europe/Zurich")
    spans = [("01:50", "02:10"), ("02:20", "02:55"), ("02:58", "02:05"), ("02:30", "03:10")]
    log = "".join(record(start=f"{day}{a}:00", end=f"{day}{b}:00") for a, b in spans)
    jobs, _ = read(log, zurich)
    minutes = [((job.time - at(day + "00:00")) // 60, (job.time - job.start) // 60) for job in jobs]
    assert minutes == [(10, 20), (55, 35), (65, 7), (130, 40)]
    job = only(
        table({"Start": f"{day}02:10:00", "End": f"{day}02:20:00", "Elapsed": "01:10:00"}),
        zone=zurich,
    )
    assert (job.start, job.time) == (at(day + "00:10"), at(day + "01:20"))


@pytest.mark.parametrize("separator", "|,;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_sacct_saved_by_a_spreadsheet(separator, quoting):
    row = ROW | {"NodeList": "wn[01,03],gpu1", "JobName": "a, b; c"}
    saved = dict(reversed(row.items())) | {"Start": "2027/1/2 14:00:00", "End": "2.1.2027 14:00:10"}
    file = io.StringIO()
    rows = [["Jobs in January"], [], map(str.upper, saved), [""] * len(saved), saved.values()]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    assert only("\ufeff" + file.getvalue()) == only(table(row))


def test_sacct_spellings():
    clean = only(table())
    assert only(table(separator=" | ")) == clean
    assert only(table().replace("\n", "|\n")) == clean  # sacct -p
    assert only(table().partition("\n")[2], columns=tuple(ROW)) == clean
    assert only(table({"End": "Unknown", "Elapsed": "00:00:10"})) == clean
    assert only(table({"End": "2027-01-02T15:00:10+01:00", "MaxRSS": "16?"})) == clean
    assert read(table() + table())[0] == [clean, clean]
    assert only(table({"NodeList": "wn[01,03]"}, separator=",")).nodes == ("wn01", "wn03")


@pytest.mark.parametrize("name", ["a|b", "a\n", "a\n\nb|c\n", '"a', "x|bob|b|FAILED|1:0|wn01"])
def test_sacct_keeps_awkward_names(name):
    jobs, rejections = read(table({"JobName": name, "WorkDir": "/a|b"}, {"WorkDir": "/"}))
    assert not rejections
    assert [(j.name, j.nodes, j.outcome) for j in jobs] == [
        (name, ("wn02",), "ok"),
        ("work", ("wn02",), "ok"),
    ]


def test_a_last_name_that_ends_in_a_line_break():
    text = f"JobID|State|Start|End|NodeList|JobName\n7|FAILED|{START}|{END}|wn02|a|b\n\n \n"
    assert only(text).name == "a|b"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"JobName": f"x|bob|batch|FAILED|1:0|{START}|{END}|wn01"}, "ambiguous"),
        ({"WorkDir": "|" * 2000}, "ambiguous"),
        ({"State": "FOO"}, "unknown job state"),
        ({"JobID": "Total"}, "not a job id"),
        ({"End": "01/02/2027 14:00:10"}, "not a time like"),
        ({"End": "2 Foo 2027 14:00:10"}, "not a time like"),
        ({"End": "Unknown"}, "no end time"),
        ({"NodeList": "wn[01-0+"}, "not a host list"),
    ],
)
def test_sacct_rejects_and_goes_on(change, cause):
    good = {"WorkDir": "/"}
    jobs, [(line, said)] = read(table(good, good | change, good))
    assert (len(jobs), line) == (2, 3)
    assert cause in said


@pytest.mark.parametrize(
    "day", ["2027/2/1", "01.02.2027", "1 Feb 2027", "01-FEB-2027", "February 1, 2027"]
)
def test_a_date_as_a_spreadsheet_spells_it(day):
    [spelt], _ = read(table({"Start": f"{day} 9:00:00", "End": f"{day} 14:00:10"}))
    [plain], _ = read(table({"Start": "2027-02-01T09:00:00", "End": "2027-02-01T14:00:10"}))
    assert spelt == plain


def test_a_cut_off_row_does_not_take_the_next_ones_fields():
    header, row = table().splitlines(keepends=True)
    jobs, rejections = read(header + "5|cut|bob\n" + row + "9|cut")
    assert ([job.id for job in jobs], [line for line, _ in rejections]) == (["7"], [2, 4])


def test_a_header_in_a_name_moves_no_column():
    header = "JobID|State|Start|End|NodeList|JobName\n"
    row = f"7|FAILED|{START}|{END}|wn02|wn01\n"
    jobs, rejections = read(header + row + "JobID|State|Start|End|JobName|NodeList\n" + row)
    assert ({job.nodes for job in jobs}, len(rejections)) == ({("wn02",)}, 1)


@pytest.mark.parametrize(
    ("step", "state", "code", "outcome"),
    [
        ("7.0", "CANCELLED", "0:10", "failed"),
        ("7.0", "FAILED", "1:0", "failed"),
        ("7.0", "CANCELLED", "0:15", "ok"),
        ("7.extern", "OUT_OF_MEMORY", "0:125", "ok"),
        ("8.0", "FAILED", "1:0", "ok"),
    ],
)
def test_a_step_under_a_completed_job(step, state, code, outcome):
    assert only(table({}, {"JobID": step, "State": state, "ExitCode": code})).outcome == outcome


def test_jobs_that_never_started_or_have_not_ended():
    never = {"State": "CANCELLED by 1", "Start": "None", "NodeList": "None assigned"}
    job = only(table(never | {"JobID": "7_[1-5%2]"}, {"State": "RUNNING", "End": "Unknown"}))
    assert (job.id, job.nodes, job.start, job.outcome) == ("7_[1-5%2]", (), None, "cancelled")


def test_a_range_of_tasks_that_ran():
    assert [job.id for job in read(table({"JobID": "7_[1-2,9]"}))[0]] == ["7_1", "7_2", "7_9"]


@pytest.mark.parametrize(
    ("columns", "cpu", "pinned"),
    [
        ({"TotalCPU": "01:05.750", "ReqNodes": "1"}, 65.75, False),
        ({"TotalCPU": "1-00:00:01", "ReqNodes": "wn02"}, 86401, True),
        ({"TotalCPU": "02:00:01", "ReqNodeList": "wn[01-02]"}, 7201, True),
        ({"TotalCPU": "00:00:00", "SubmitLine": "sbatch --nodelist=wn02 x"}, None, True),
        ({"CPUTime": "00:00:10", "SubmitLine": "sbatch x -w 3"}, None, False),
    ],
)
def test_cpu_time_and_chosen_hosts(columns, cpu, pinned):
    job = only(table(columns))
    assert (job.cpu_seconds, job.pinned) == (cpu, pinned)


@pytest.mark.parametrize("format", [None, "sacct"])
@pytest.mark.parametrize(
    ("text", "fix"),
    [
        (table().partition("\n")[2], "pass --columns"),
        ("JobID,JobName,ReqTRES,Start\n", "lack State, NodeList, End"),
        ("JobID    JobName  Partition  State\n----- ----\n", "use sacct -a -D -P"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_fix(text, fix, format):
    with pytest.raises(BatchguardError, match=fix):
        read(text, format=format)


@pytest.mark.parametrize("name", CASES)
def test_damaged_files_never_raise(name):
    rng, data = random.Random(1), (FIXTURES / name).read_bytes()
    intact = data.index(b"\n") + 1
    noise = [b"", b"\n", b"|", b" ", b'"', b"[", b"9" * 30, b"\xff", b"\0", "²".encode(), b"-"]
    for _ in range(150):
        damaged = bytearray(data)
        for _ in range(20):
            where = rng.randrange(intact, len(damaged))
            damaged[where : where + rng.choice([0, 1, 9])] = rng.choice(noise)
        jobs, rejections = read_once(bytes(damaged))
        assert read_once(bytes(damaged), rng.randrange(50, 500)) == (jobs, rejections)
        assert json.loads(msgspec.json.encode([to_event(job) for job in jobs]))
