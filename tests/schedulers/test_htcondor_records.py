"""HTCondor's history files. The fixtures were written by HTCondor 23.9.6."""

import gzip
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchguard_events.jobs import LAST_TIME
from batchguard_schedulers.htcondor.records import READERS
from batchguard_schedulers.reader import ReadOptions
from batchguard_simulation.formats import htcondor, torque
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run
from tests.support.reading import read

FIXTURES = Path(__file__).parent.parent / "fixtures" / "htcondor"
HISTORY = '*** Offset = 0 ClusterId = 7 ProcId = 1 Owner = "ann" CompletionDate = 1800000060\n'
EPOCH = '*** EPOCH ClusterId=7 ProcId=1 RunInstanceId=0 Owner="ann" CurrentTime=1800000060\n'


def captured(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes()).decode()


def ad(**changes):
    values = {
        "ClusterId": 7, "ProcId": 1, "Owner": '"ann"', "Cmd": '"/home/ann/fit.sh"',
        "JobStatus": 4, "JobUniverse": 5, "QDate": 1799999000, "JobCurrentStartDate": 1800000000,
        "CompletionDate": 1800000060, "EnteredCurrentStatus": 1800000060, "NumJobStarts": 1,
        "LastRemoteHost": '"slot1_2@wn01.test"', "ExitBySignal": "false", "ExitCode": 0,
    } | changes  # fmt: skip
    return "".join(f"{name} = {value}\n" for name, value in values.items() if value is not None)


def epoch(**changes):
    running = {"JobStatus": 2, "RemoteHost": '"slot1@wn02.test"', "EpochWriteDate": 1800000060}
    return ad(**running | {"CompletionDate": None} | changes)


def only(text):
    jobs, rejections = read(text)
    assert not rejections
    (job,) = jobs
    return job


def brief(name):
    jobs, rejections = read(captured(name))
    assert not rejections
    return sorted((job.id, job.attempt, "".join(job.nodes)[:4], job.outcome) for job in jobs)


def test_history_has_each_jobs_last_attempt():
    assert brief("history-cases") == [
        ("1.0", 1, "wn04", "ok"),
        ("10.0", 2, "wn03", "ok"),  # with the ExitSignal of its eviction
        ("2.0", 1, "wn02", "failed"),
        ("3.0", 1, "wn03", "failed"),
        ("4.0", 1, "wn01", "ok"),
        ("4.1", 1, "wn02", "failed"),
        ("4.2", 1, "wn03", "ok"),
        ("5.0", 3, "wn03", "failed"),
        ("6.0", 1, "wn01", "failed"),  # exit 0, and its output was missing
        ("7.0", 1, "wn03", "cancelled"),
        ("8.0", 1, "wn02", "cancelled"),
        ("9.0", 1, "", "cancelled"),
    ]


def test_epoch_history_adds_the_earlier_attempts():
    epochs, history = set(brief("epoch_history-cases")), set(brief("history-cases"))
    assert history - epochs == {("9.0", 1, "", "cancelled")}
    assert epochs - history == {
        ("5.0", 1, "wn04", "failed"),
        ("5.0", 2, "wn04", "failed"),
        ("10.0", 1, "wn03", "requeued"),
    }


def test_a_startd_cannot_tell_why_a_job_was_stopped():
    assert set(brief("startd_history-cases")) - set(brief("epoch_history-cases")) == {
        ("7.0", 1, "wn03", "unknown"),
        ("8.0", 1, "wn02", "unknown"),
        ("10.0", 1, "wn03", "unknown"),
    }


def test_json_and_long_output_equal_the_file():
    text = captured("epoch_history-cases")
    jobs = read(text)[0]
    assert read(captured("condor_history-epochs.json")) == (jobs[::-1], [])
    assert read(re.sub(r"(?m)^\*\*\*.*", "", text)) == (jobs, [])


@pytest.mark.parametrize("piece", [7, 100_000])
def test_json_may_be_indented_or_one_ad_a_line(piece):
    text = captured("condor_history-epochs.json")
    ads = json.loads(text)
    for saved in (json.dumps(ads, indent=2), "\n".join(map(json.dumps, ads))):
        assert read(saved, piece) == read(text)


def test_faults_of_nodes_are_told_from_those_of_users():
    jobs = read(captured("epoch_history-faults"))[0]
    assert {(job.name, job.outcome) for job in jobs} >= {
        ("noexecdir", "node-failed"),
        ("badexec", "failed"),
        ("badin", "failed"),
        ("badout", "failed"),
        ("dur", "limit"),
        ("prm", "limit"),
        ("succ", "ok"),  # success_exit_code = 3, and hold codes of the user's own making
    }


@pytest.mark.parametrize("name", ["history-faults", "epoch_history-faults"])
def test_hosts_that_users_submit_move_no_job(name):
    assert "other.test" in captured(name)
    jobs = read(captured(name))[0]
    assert len(jobs) > 10
    assert all(node.startswith("wn0") for job in jobs for node in job.nodes)


def test_fields():
    job = only(ad(RemoteUserCpu=40.5, RemoteSysCpu=1.0, RequestCpus=4, AcctGroup='"cms"') + HISTORY)
    assert (job.id, job.user, job.name, job.queue) == ("7.1", "ann", "fit.sh", "cms")
    assert (job.submitted, job.start, job.time) == (1799999000, 1800000000, 1800000060)
    assert (job.nodes, job.cpu_seconds, job.cores) == (("wn01.test",), 41.5, 4)
    assert only(ad(JobBatchName=r'"a \"b\" c\d"')).name == 'a "b" c\\d'
    assert only(ad(RequestCpus="ifThenElse(a, 1, 2)")).cpu_seconds is None


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"VacateReasonCode": 1007}, "node-failed"),
        ({"VacateReasonCode": 1008}, "node-failed"),
        ({"VacateReasonCode": 1006}, "requeued"),
        ({"VacateReasonCode": 1014}, "requeued"),
        ({"VacateReasonCode": 1023}, "cancelled"),
        ({"VacateReasonCode": 0, "HoldReasonCode": 47}, "limit"),
        ({"HoldReasonCode": 1}, "cancelled"),
        ({"HoldReasonCode": 26, "HoldReason": '"Job exceeded its wall time"'}, "limit"),
        ({"HoldReasonCode": 26, "HoldReason": '"Too many restarts"'}, "cancelled"),
        ({}, "unknown"),
        ({"VacateReasonCode": 1007, "LastVacateTime": 1799999500}, "ok"),  # an earlier attempt's
    ],
)
def test_vacated_attempts(changes, outcome):
    assert only(epoch(**{"LastVacateTime": 1800000060} | changes) + EPOCH).outcome == outcome


@pytest.mark.parametrize(
    ("requirements", "pinned"),
    [
        ('(Machine == "wn01.test") && (TARGET.Disk >= RequestDisk)', True),
        ('TARGET.machine =?= "WN01.test" || Machine == "wn02.test"', True),
        ('Name == "slot1@wn01.test"', True),
        ('regexp("^wn01", Machine)', True),
        ('Machine != "wn03.test"', False),
        ('regexp(".*[.]test", Machine)', False),
        ('TARGET.OpSys == "LINUX"', False),
    ],
)
def test_pinned(requirements, pinned):
    assert only(ad(Requirements=requirements)).pinned is pinned


def test_a_per_job_file_repeats_attributes_and_is_whole_only_at_its_end():
    text = ad(JobStatus=1, ExitCode=9) + 'JobStatus = 4\nEXITCODE = 0\nLastRemoteHost = "a@1@wn05"'
    assert READERS[0](ReadOptions(), {}).whole(text.encode() + b"\n") == 0
    job = only(text)
    assert (job.outcome, job.nodes) == ("ok", ("wn05",))


def test_other_ads_of_the_epoch_history_are_not_jobs():
    transfer = "ClusterId = 7\nProcId = 1\nTransferSuccess = true\nEpochWriteDate = 1800000001\n"
    banners = [EPOCH.replace("EPOCH", kind) for kind in ("SPAWN", "INPUT")]
    assert only(epoch() + banners[0] + transfer + banners[1] + epoch() + EPOCH).outcome == "ok"
    assert only("\n".join([epoch(EpochAdType='"SPAWN"'), transfer, epoch()])).outcome == "ok"


def test_an_epoch_banner_without_a_type_gives_the_time():
    job = only(epoch(EpochWriteDate=None) + EPOCH.replace("EPOCH ", ""))
    assert (job.nodes, job.time) == (("wn02.test",), 1800000060)


def test_only_the_parallel_universe_has_a_host_list():
    hosts = '"slot1@wn01,slot2@wn01,slot1@wn02"'
    assert only(ad(JobUniverse=11, AllRemoteHosts=hosts)).nodes == ("wn01", "wn02")
    assert only(ad(AllRemoteHosts=hosts)).nodes == ("wn01.test",)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (ad(Owner=None), "lacks ClusterId, ProcId or Owner"),
        (ad(JobStatus=None), "lacks JobStatus"),
        (ad(CompletionDate=LAST_TIME + 1), "not a time"),
        (ad(CompletionDate=0, EnteredCurrentStatus=None), "no time of ending"),
        (ad(ProcId=2) + ad(), "run together"),
        (ad(JobUniverse=11, AllRemoteHosts=f'"{"a," * 100_000}a"'), "100,000 names"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_ad_is_rejected_and_the_rest_read(bad, cause):
    good = ad() + HISTORY
    jobs, (rejection,) = read(good + bad + HISTORY + good)
    assert len(jobs) == 2
    assert rejection.line == good.count("\n") + 1 and cause in rejection.cause


def test_an_ad_cut_off_before_its_banner_is_rejected():
    jobs, (rejection,) = read(ad() + HISTORY + ad(ExitCode=None))
    assert len(jobs) == 1 and "cut off" in rejection.cause


def test_a_stray_line_is_counted_and_costs_no_job():
    jobs, rejections = read("Jobs of last week\n" + ad() + HISTORY + "oops\n")
    assert len(jobs) == 1
    assert [rejection.line for rejection in rejections] == [1, ad().count("\n") + 3]


def test_untidy_copies_read_the_same():
    text = captured("history-cases")
    for untidy in ("\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\n\n"), text[:-1]):
        assert read(untidy) == read(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ClusterId\tProcId\tExitCode\n7\t1\t0\n", "-af table"),
        ("ap.test#7.1#1799999000|ann|60|40|1|1800000000|1800000060|900|1000|1|\n", "no host"),
    ],
)
def test_tables_are_refused_with_the_fix(text, cause):
    jobs, rejections = read(text)
    assert not jobs
    assert cause in rejections[0].cause and "condor_history -long" in rejections[0].cause


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_pieces(piece):
    listed = captured("condor_history-epochs.json")
    for text in (
        ad() + HISTORY + ad(Owner=None) + HISTORY + "junk\n" + epoch() + EPOCH + ad(),
        ("\n" + ad() + "\n" + ad(QDate=-1) + "\n\n" + epoch()).replace("\n", "\r\n"),
        listed[: listed.index("\n}") + 200],
    ):
        jobs, rejections = read(text)
        assert jobs and rejections
        assert read(text, piece) == (jobs, rejections)


RUNS = [
    Run(number, "ann", 'fit "a"', "long", nodes, 1000, 2000, 2100 + number, status, 3600)
    for number, (nodes, status) in enumerate(
        [(("a",), 0), (("a", "b"), 1), (("b",), -1), (("a",), CANCELLED), (("a",), OUT_OF_TIME)]
    )
]


def test_simulated_runs_read_back():
    jobs, rejections = read("".join(htcondor.log(RUNS)))
    assert not rejections
    assert [(j.user, j.name, j.queue, j.nodes, j.submitted, j.start, j.time) for j in jobs] == [
        run[1:8] for run in RUNS
    ]
    assert [job.outcome for job in jobs] == ["ok", "failed", "node-failed", "cancelled", "limit"]


def test_a_name_in_another_log_is_not_taken_for_an_ad():
    runs = [RUNS[0]._replace(name="x\nClusterId = 7\nProcId = 1\nJobStatus = 4\n"), *RUNS]
    head = "".join(torque.log(runs))
    assert not any(reader.recognises(head, ReadOptions()) for reader in READERS)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(READERS), st.data())
def test_damage_never_raises(reader, data):
    listed = captured("condor_history-epochs.json")[:9000]
    text = listed if "json" in reader.name else ad() + HISTORY + epoch() + EPOCH
    noise = st.text('0123456789-"\\\n *={}[],@e.²', max_size=12) | st.just("9" * 5000)
    for _ in range(data.draw(st.integers(1, 5))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(noise) + text[at + data.draw(st.integers(0, 12)) :]
    for job in read(text, format=reader.name)[0]:
        assert 0 <= (job.start or 0) <= job.time <= LAST_TIME
