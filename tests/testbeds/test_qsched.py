"""`batchguard qsched` beside Debian's qsched, on a real Grid Engine."""

import os
import subprocess
import time

import pytest

from batchguard_schedulers import state_of
from tests.support.command import BATCHGUARD
from tests.support.gridengine import NODES, gridengine_fixture  # noqa: F401
from tests.support.testbed import until

pytestmark = pytest.mark.testbed


def last_pass(cluster):
    return (cluster.common / "schedule").read_text().split("::::::::\n")[-2]


@pytest.fixture(scope="module")
def busy(gridengine):
    """Running, reserving, pending and held jobs, and one free slot."""
    complexes = [
        "h_vmem h_vmem MEMORY <= YES YES 256M 0" if line.startswith("h_vmem") else line
        for line in gridengine.run("qconf", "-sc").splitlines()
    ]
    (gridengine.folder / "complexes").write_text("\n".join(complexes) + "\n")
    gridengine.run("qconf", "-Mc", gridengine.folder / "complexes")
    gridengine.run("qconf", "-aattr", "exechost", "complex_values", "h_vmem=8G", *NODES)
    gridengine.submit("sleep 900", "-t", "1-7", "-l", "h_rt=1200,h_vmem=1G")
    until(lambda: gridengine.count("r") == 7)
    reserve = ("true", "-R", "y", "-pe", "mpi")
    gridengine.submit(*reserve, "5", "-l", "h_rt=100", "-t", "1-3")
    gridengine.submit(*reserve, "8", "-l", "h_rt=600,h_vmem=2G")
    gridengine.submit(*reserve, "7", "-l", "h_rt=300,h_vmem=1500M")
    gridengine.submit("true", "-pe", "mpi", "4")
    gridengine.submit("true", "-h")
    until(lambda: last_pass(gridengine).count(":P:mpi:") == 5)
    return gridengine


@pytest.fixture
def cluster(busy):
    """With the schedule.last that Debian's qsched needs."""
    (busy.common / "schedule.last").write_text(last_pass(busy))
    return busy


def answer(cluster, *argv):
    words = [*cluster.prefix, "USER=nobody", "TZ=Europe/London", *argv]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def ours(cluster, *flags):
    return answer(cluster, *BATCHGUARD, "qsched", *flags)


@pytest.mark.parametrize(
    "flags",
    ["", "-a", "-u *", "-u root", "--user=nobody", "-a -f", "--all --full", "-all -d", "-a -s j",
     "-a -s", "--sort=j -f", "-j 4,2.2", "--jid 2 -f", "-j 9999", "--al", "-a -z"],
)  # fmt: skip
def test_output_equals_debians(cluster, flags):
    assert ours(cluster, *flags.split()) == answer(cluster, "qsched", *flags.split())


def test_the_queue_view_equals_debians_but_for_its_order_of_resources(cluster):
    status, theirs = answer(cluster, "qsched", "-q")
    [(name, first, second, *jobs)] = [line.split() for line in theirs.splitlines()]
    assert jobs
    assert ours(cluster, "-q") == (status, " ".join([name, *sorted([first, second]), *jobs]) + "\n")


def test_stale_data_is_shown_with_a_warning(cluster):
    os.utime(cluster.common / "schedule.last", (0, time.time() - 5000))
    for status, text in ours(cluster, "-a"), answer(cluster, "qsched", "-a"):
        *rows, warning = text.splitlines()
        assert (status, len(rows)) == (1, 7)
        assert warning.startswith("WARNING: Scheduler data is 50")
        assert warning.endswith(" seconds old - out of date")


def test_the_schedule_itself_serves_without_the_extra_daemon(cluster):
    theirs = answer(cluster, "qsched", "-a")
    (cluster.common / "schedule.last").unlink()
    assert len(theirs[1].splitlines()) == 7
    assert ours(cluster, "-a") == theirs


def test_the_state_has_the_same_reservations(cluster, monkeypatch):
    monkeypatch.setenv("SGE_ROOT", cluster.env["SGE_ROOT"])
    found = {each.id: each for each in state_of(cluster.site).reservations()}
    assert list(found) == ["2.1", "2.2", "2.3", "3.1", "4.1"]
    assert (found["3.1"].nodes, found["3.1"].user) == (NODES, "nobody")
