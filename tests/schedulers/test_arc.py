"""ARC control directories. The fixture was written by A-REX 6.17.0."""

import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from batchguard_events.jobs import LAST_TIME
from batchguard_schedulers import control_of, state_of
from batchguard_schedulers.arc.records import finished_jobs, is_control_dir
from batchguard_schedulers.site import SchedulerError
from batchguard_simulation.formats.arc import write
from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run
from tests.support.runner import scripted_site

CAPTURED = Path(__file__).parent.parent / "fixtures" / "arc" / "control"
STATUSES = {
    "finished": "FINISHED",
    "missing-output": "FINISHED",
    "failed": "FAILED",
    "signal a=b": "FAILED",
    "cancelled": "KILLED",
    "running": "INLRMS",
}
START = 1_800_000_000
RUN = Run(1, "/O=Grid/CN=ann", "fit", "long", ("wn01",), START - 50, START, START + 100, 1, 3600)


@pytest.fixture
def control(tmp_path):
    return shutil.copytree(CAPTURED, tmp_path / "control")


@pytest.fixture
def opened(monkeypatch):
    paths, real = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *a, **k: paths.append(path) or real(path, *a, **k))
    return paths


def state(*folders):
    return state_of(scripted_site("arc", {}, control_dirs=folders))


def statuses(*folders, **how):
    return {job.name: job.details["status"] for job in state(*folders).jobs(**how)}


def file_of(control, name, part):
    (local,) = (path for path in control.glob("*.local") if f"jobname={name}\n" in path.read_text())
    return next(control.rglob(f"{local.stem}.{part}"), local.with_suffix(f".{part}"))


def ends(control, since=0):
    rejections = []
    return finished_jobs(control, rejections.append, since), rejections


def one_job(folder, **parts):
    """A simulated failure, with some of its files replaced."""
    write([RUN], folder)
    for part, text in parts.items():
        file_of(folder, "fit", part).write_text(text)
    return folder


def flatten(control):
    for status in list(control.glob("*/*.status")):
        status.rename(control / status.name)
    for name in ("finished", "processing"):
        (control / name).rmdir()


def fragment(control):
    for path in list(control.rglob("job.*")):
        _, job, part = path.name.split(".")
        if part == "status":
            path.rename(path.with_name(f"{job}.status"))
        else:
            os.renames(path, control / "jobs" / job[:3] / job[3:6] / job[6:9] / job[9:] / part)


@pytest.mark.parametrize("layout", [lambda control: None, flatten, fragment])
def test_every_layout_gives_the_same_and_no_proxy_is_opened(control, layout, opened):
    for local in list(control.glob("*.local")):
        local.with_suffix(".proxy").write_text("private")
    layout(control)
    assert is_control_dir(control)
    assert statuses(control) == STATUSES
    assert state(control).running() == []
    jobs, rejections = ends(control)
    assert not rejections
    assert [(job.id, job.nodes, job.outcome, job.exit_code) for job in jobs] == [
        ("25367", ("ce.test",), "ok", 0),
        ("25592", ("ce.test",), "failed", 3),
        ("26628", ("ce.test",), "ok", 0),
        ("26137", ("ce.test",), "failed", None),
        ("26748", ("ce.test",), "cancelled", None),
    ]
    assert (jobs[0].submitted, jobs[0].start, jobs[0].time) == (1798901289, 1798901291, 1798901293)
    assert any(str(path).endswith("diag") for path in opened)
    assert not any(str(path).endswith("proxy") for path in opened)


def test_a_link_to_the_proxy_is_not_followed(control):
    proxy, diag = file_of(control, "failed", "proxy"), file_of(control, "failed", "diag")
    proxy.write_text("nodename=private\n")
    diag.unlink()
    diag.symlink_to(proxy)
    assert "private" not in repr((state(control).jobs(), ends(control)))
    assert len(ends(control)[1]) == 1


def test_other_folders_are_not_control_directories(tmp_path):
    (tmp_path / "backup.status").write_text("done")
    for path in (tmp_path, tmp_path / "backup.status", tmp_path / "absent"):
        assert not is_control_dir(path)
        with pytest.raises(SchedulerError, match="not an ARC control directory"):
            state(path).jobs()


def test_details(control):
    with file_of(control, "failed", "grami").open("a") as grami:
        grami.write("joboption_runtime_0='ENV/IT'\\''S'\njoboption_runtime_1='APPS/X'\n")
        grami.write("joboption_cputime=120\n")
    with file_of(control, "failed", "local").open("a") as local:
        local.write("activityid=a\nactivityid=b\nglobalid=<JobSessionDir>gsiftp://ce/1</Job>\n")
    with file_of(control, "failed", "diag").open("a") as diag:
        diag.write("UserTime=1.60s\nKernelTime=0.50s\nAverageTotalMemory=900kB\n")
    os.utime(file_of(control, "failed", "status"), (START, START))
    jobs = {job.name: job for job in state(control).jobs()}
    expected = {
        "share": "fork", "localid": "25592", "failedstate": "INLRMS", "activityid": ["a", "b"],
        "globalid": "gsiftp://ce/1", "statusmodified": START, "completiontime": "20270115080000Z",
        "errors": ["LRMS error: (3) Job finished with wrong exit code - 3 != 0"],
        "lrmsexitcode": 3, "exitcode": 3, "stdin": "/dev/null", "stdout": "out", "stderr": "err",
        "count": 1, "reqcputime": 120, "runtimeenvironments": ["ENV/IT'S", "APPS/X"],
        "description": "xml", "nodenames": ["ce.test"], "CpuTime": 3, "UsedMem": 900,
    }  # fmt: skip
    assert {name: jobs["failed"].details[name] for name in expected} == expected
    assert jobs["finished"].details["WallTime"] == 3  # 2.02 s
    assert jobs["finished"].details["reqwalltime"] == jobs["finished"].wall_limit == 600
    assert (jobs["running"].state, jobs["failed"].state) == ("running", "finished")


def test_brief_mode_reads_less(opened):
    assert statuses(CAPTURED, brief=True) == STATUSES
    assert {path.rpartition(".")[2] for path in opened} == {"status", "local", "failed"}


def test_several_directories_and_restarting_jobs(control, tmp_path):
    status = file_of(control, "running", "status")
    os.renames(status, control / "restarting" / status.name)
    old = one_job(tmp_path / "other", failed="User requested to cancel the job\n")
    assert statuses(control, old) == STATUSES | {"fit": "KILLED"}
    assert len(state(control, old).finished(0, pytest.fail)) == 6


def test_unreadable_jobs_hide_no_others(control):
    file_of(control, "finished", "status").write_text("")
    file_of(control, "failed", "local").unlink()
    diag = file_of(control, "cancelled", "diag")
    diag.unlink()
    os.mkfifo(diag)
    listed = state(control).jobs()
    assert len(listed) == 6
    assert sum("unreadable" in job.details for job in listed) == 1
    assert statuses(control)["finished"] == "UNDEFINED"
    jobs, rejections = ends(control)
    assert len(jobs) == 3
    assert {rejection.cause for rejection in rejections} == {
        "the status file is empty",
        "the job has no .local file",
    }


@pytest.mark.parametrize("query", [statuses, ends])
def test_a_job_cleaned_away_while_it_is_read_is_left_out(control, monkeypatch, query):
    doomed, real = list(control.rglob(file_of(control, "failed", "local").stem + ".*")), os.open

    def cleaning(path, *args):
        if Path(path) in doomed and not path.endswith("status"):
            while doomed:
                doomed.pop().unlink()
        return real(path, *args)

    monkeypatch.setattr(os, "open", cleaning)
    seen = query(control)
    assert not doomed
    assert seen == query(control)


def test_lacking_the_rights_is_an_error_and_not_an_empty_cluster(monkeypatch):
    def denied(path, *args):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr(os, "open", denied)
    for query in (state(CAPTURED).jobs, lambda: ends(CAPTURED)):
        with pytest.raises(SchedulerError, match="Permission denied"):
            query()


@pytest.mark.parametrize(
    ("parts", "outcome"),
    [
        ({"failed": "LRMS error: (271) job killed: wall\n"}, "limit"),
        ({"failed": "LRMS error: (15) Job was cancelled\n"}, "cancelled"),
        ({"failed": "LRMS error: (-1) Job missing from SLURM\n"}, "unknown"),
        ({"failed": "Failed in files upload: Job is canceled by external request\n"}, "failed"),
        ({"failed": ""}, "failed"),
        ({"grami": "joboption_walltime=100\n"}, "limit"),
    ],
)
def test_outcomes(tmp_path, parts, outcome):
    assert [job.outcome for job in ends(one_job(tmp_path, **parts))[0]] == [outcome]


def test_a_host_is_named_once(tmp_path):
    diag = "nodename=wn01.test\nnodename=wn01\nnodename=slot1@wn01.test\n"
    assert ends(one_job(tmp_path, diag=diag))[0][0].nodes == ("wn01.test",)


def test_a_node_that_the_job_added_to_its_diag_is_rejected(tmp_path):
    jobs, (rejection,) = ends(one_job(tmp_path, diag="nodename=wn01\nnodename=wn02\n"))
    assert not jobs and "more nodes" in rejection.cause


def test_times_outside_those_of_arex_are_not_believed(tmp_path):
    diag = "nodename=a\nWallTime=5.2s\nLRMSStartTime=20990101000000Z\nLRMSEndTime=20990101000005Z\n"
    (job,) = ends(one_job(tmp_path, diag=diag))[0]
    assert (job.start, job.time) == (START + 115, START + 120)


def test_ids_are_those_of_the_batch_system(tmp_path):
    local = "jobname=fit\nlrms=condor\nlocalid=81.ce.example.org\n"
    assert ends(one_job(tmp_path, local=local))[0][0].id == "81.0"
    (job,) = ends(one_job(tmp_path, local="jobname=fit\n", diag=""))[0]
    assert (job.id, job.nodes, job.start) == ("000000000001", (), None)


def test_a_deleted_job_ended_when_it_finished(tmp_path):
    before = ends(one_job(tmp_path))
    status = file_of(tmp_path, "fit", "status")
    status.write_text("DELETED")
    os.utime(status, (START + 9000,) * 2)
    assert ends(tmp_path) == before
    assert ends(tmp_path, since=START + 1000) == ([], [])


def test_polling_opens_only_recent_jobs(tmp_path, opened):
    write([RUN._replace(number=number) for number in range(20)], tmp_path)
    os.utime(tmp_path / "finished", (time.time() - 60,) * 2)
    arc = state(tmp_path)
    assert arc.finished(START + 500, pytest.fail) == opened == []
    # It left the node before `since`, but A-REX noticed after.
    write([RUN._replace(number=99, end=START + 490)], tmp_path)
    for _ in range(2):
        assert [job.id for job in arc.finished(START + 500, pytest.fail)] == ["99"]
    assert all("000099" in path for path in opened)


def test_a_job_runs_from_naming_its_node_until_reporting_its_usage(control, tmp_path):
    local, diag = file_of(control, "running", "local"), tmp_path / "session.diag"
    local.write_text(f"{local.read_text()}sessiondir={tmp_path}/session\n")
    diag.write_text("")
    assert state(control).running() == []
    diag.write_text("nodename=wn01\n")
    os.utime(diag, (START, START))
    (job,) = state(control).running()
    assert (job.id, job.nodes, job.start, job.polled) == ("26877", ("wn01",), START, True)
    diag.write_text("nodename=wn01\nWallTime=0.02s\n")
    assert state(control).running() == []


def test_simulated_runs_read_back(tmp_path):
    runs = [
        RUN._replace(number=number, name="a\\b", nodes=("a", "b"), status=status)
        for number, status in enumerate([0, 1, -1, CANCELLED, OUT_OF_TIME])
    ]
    write(runs, tmp_path)
    jobs = ends(tmp_path)[0]
    assert [(j.user, j.name, j.queue, j.nodes, j.submitted, j.start, j.time) for j in jobs] == [
        run[1:8] for run in runs
    ]
    assert [job.outcome for job in jobs] == ["ok", "failed", "node-failed", "cancelled", "limit"]


def test_arc_does_not_drain():
    with pytest.raises(SchedulerError, match="batch_system"):
        control_of(scripted_site("arc", {}))


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(["local", "diag", "grami", "failed", "status"]), st.data())
def test_damage_never_raises(tmp_path, part, data):
    path = file_of(one_job(tmp_path), "fit", part)
    text = path.read_bytes()
    noise = st.binary(max_size=6) | st.sampled_from([b"\n", b"=", b"'", b"9" * 5000, b"0000"])
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + data.draw(noise) + text[at + data.draw(st.integers(0, 6)) :]
    path.write_bytes(text)
    assert len(state(tmp_path).jobs()) == 1
    for job in ends(tmp_path)[0]:
        assert 0 <= (job.start or 0) <= job.time <= LAST_TIME
