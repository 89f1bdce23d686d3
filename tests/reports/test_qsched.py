"""`batchguard qsched` against what Debian's qsched printed for the same schedule and qstat."""

import os
import shutil
import time
from pathlib import Path

import pytest

from batchguard_reports.qsched import in_full, table
from batchguard_schedulers.gridengine.schedule import bookings, read_schedule
from batchguard_schedulers.site import SchedulerError
from tests.support.command import batchguard

FIXTURES = Path(__file__).parent.parent / "fixtures" / "gridengine" / "qsched"
PASS = (FIXTURES / "schedule.last").read_text()
TABLE = (FIXTURES / "qsched-a.txt").read_text()
MARK = "::::::::\n"


@pytest.fixture
def common(tmp_path, monkeypatch):
    """A cell whose qstat prints the file `qstat.xml` in it."""
    common = tmp_path / "default" / "common"
    common.mkdir(parents=True)
    (common / "schedule.last").write_text(PASS)
    shutil.copy(FIXTURES / "qstat-F.xml", common / "qstat.xml")
    (tmp_path / "qstat").write_text(f"#!/bin/sh\nexec cat {common}/qstat.xml\n")
    (tmp_path / "qstat").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    env = {"SGE_ROOT": tmp_path, "SGE_CELL": "default", "TZ": "UTC", "USER": "nobody"}
    for name, value in env.items():
        monkeypatch.setenv(name, str(value))
    return common


def qsched(*flags):
    done = batchguard("qsched", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ids(*flags):
    return [row.split()[0] for row in qsched(*flags).splitlines()[2:]]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", "a"), ("-u *", "a"), ("-all -s", "a"), ("--all --full", "a-f"), ("-q", "q")],
)
def test_output_is_that_of_the_original(common, flags, expected):
    assert qsched(*flags.split()) == (FIXTURES / f"qsched-{expected}.txt").read_text()


def test_choosing_and_sorting(common):
    edit(common / "schedule.last", "44:1:RESERVING:1798903116", "44:1:RESERVING:1798999999")
    assert ids() == ["45.1", "46.1", "46.2", "46.3", "44.1"]
    assert ids("--sort=j")[0] == "44.1"
    assert ids("-u", "ann") == []
    assert ids("-u", "ann", "-j", "46.2,9999.1,44") == ["46.2", "44.1"]


def test_deleted_jobs_hold_nothing(common):
    edit(common / "qstat.xml", "<JB_job_number>46<", "<JB_job_number>99<")
    assert ids("-a") == ["44.1", "45.1"]
    assert "46." not in qsched("-q")


def test_a_full_cluster_shows_its_reserved_instances(common):
    edit(common / "qstat.xml", 'type="qc">1<', 'type="qc">0<')
    lines = qsched("-q").splitlines()
    assert [line.split(":")[0] for line in lines] == [f"all.q@wn0{n}" for n in range(1, 5)]
    assert lines[3] == "all.q@wn04: h_vmem=6.000G slots=0 44.1 45.1"


def test_stale_data_warns_and_exits_1(common):
    os.utime(common / "schedule.last", (0, time.time() - 5000))
    done = batchguard("qsched")
    assert done.returncode == 1
    assert done.stdout.startswith(f"{TABLE}WARNING: Scheduler data is 50")


def test_without_data_it_aborts_but_helps(common):
    (common / "schedule.last").unlink()
    done = batchguard("qsched")
    assert (done.returncode, done.stdout) == (1, "ABORT: Could not read scheduler data\n")
    assert "MONITOR=1" in done.stderr
    assert "--queues" in qsched("-h")


def test_cut_off_qstat_output_is_one_line_of_error(common):
    edit(common / "qstat.xml", "</queue_info>", "")
    done = batchguard("qsched")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


def test_the_last_whole_pass_is_read_from_the_end_of_a_huge_file(common):
    (common / "schedule.last").unlink()
    running = "7:1:RUNNING:1798901856:60:Q:all.q@wn01:slots:1.000000\n" * 9000
    with (common / "schedule").open("w") as file:
        file.seek(8 * 1024**3)  # sparse
        file.write(f"{MARK}{PASS}{running}{MARK}{PASS[:700]}")
    assert qsched() == TABLE


@pytest.mark.parametrize(("text", "found"), [(MARK + PASS, None), (MARK + PASS + MARK * 2, [])])
def test_an_unfinished_pass_is_no_data_and_an_empty_one_is(common, text, found):
    (common / "schedule.last").unlink()
    (common / "schedule").write_text(text)
    schedule = read_schedule()
    assert (schedule and schedule.bookings) == found


def test_a_damaged_reservation_is_an_error():
    with pytest.raises(SchedulerError, match="cannot read"):
        bookings("44:1:RESERVING:1798903116:660:Q:all.q@w")


def test_wide_and_odd_amounts():
    held = ["Q:q@a:slots:3000.000000", "H:a:h_vmem:1000001.000000", "H:a:gpu:0.500000"]
    booked = bookings("".join(f"1:1:RESERVING:0:60:{each}\n" for each in held))
    _, rule, row = table(booked, {1: "ann"})
    assert row.endswith(" 3000  333.333666666667")
    assert len(rule) == len(row)
    lines = list(in_full(booked, {1: "ann"}))
    assert "    queue     = q@a (slots = 3k)" in lines
    assert "    resources = a (gpu = 0.500000, h_vmem = 1000001)" in lines
