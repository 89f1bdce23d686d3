import os
import random
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats import arc, gridengine
from batchguard_simulation.model import HOUR, Fault, Scenario, Site
from tests.support.command import batchguard, events
from tests.support.timeline import HOLE, runs_with_a_hole

FIXTURES = Path(__file__).parent.parent / "fixtures"
UTC = {**os.environ, "TZ": "UTC"}


def verdicts(*args, **how):
    return [each for each in events("scan", *args, **how) if each["type"] == "node-verdict"]


def test_scan_names_the_hole_for_people(write, lines):
    done = batchguard("scan", write("log", lines))
    assert done.returncode == 0
    assert done.stdout.count(f"black-hole (fast)  {HOLE} is a black hole: it failed") == 1
    assert f"Nodes to drain:         {HOLE}\n" in done.stdout
    assert "\x1b" not in done.stdout


def test_scan_reads_standard_input(write, lines):
    assert verdicts("-", input="".join(lines)) == verdicts(write("log", lines))


@pytest.fixture(scope="module")
def as_torque(lines):
    found = verdicts("-", input="".join(lines))
    assert {each["node"] for each in found} == {HOLE}
    return found


def essence(found):
    return [(v["node"].split(".")[0], v["state"], v["kind"], v["at"]) for v in found]


@pytest.mark.parametrize(
    "name", ["jobcomp", "sacct", "gridengine", "ocs", "htcondor", "lsf", "loadleveler"]
)
def test_every_format_gives_the_same_verdicts(write, as_torque, name):
    log = import_module(f"batchguard_simulation.formats.{name}").log(runs_with_a_hole())
    assert essence(verdicts(write("log", log), env=UTC)) == essence(as_torque)


def test_an_arc_control_directory_gives_the_same_verdicts(tmp_path, as_torque):
    arc.write(runs_with_a_hole(), tmp_path)
    assert essence(verdicts(tmp_path, env=UTC)) == essence(as_torque)


@pytest.mark.parametrize(
    "log",
    [
        "slurm/jobcomp-blackhole.log",
        "slurm/sacct-blackhole.psv",
        "gridengine/accounting-blackhole",
        "htcondor/history-all.gz",
        "htcondor/epoch_history-all.gz",
    ],
)
def test_the_black_hole_in_a_real_schedulers_log(log):
    (verdict,) = verdicts(FIXTURES / log)
    assert (verdict["node"].split(".")[0], verdict["state"]) == ("wn03", "black-hole")


def test_statistics(write, lines):
    runs = runs_with_a_hole()
    summary = events("scan", write("log", lines))[-1]
    jobs = Counter(run.nodes[0] for run in runs)
    errors = Counter(run.nodes[0] for run in runs if run.status)
    assert {row["name"]: (row["jobs"], row["errors"]) for row in summary["nodes"]} == {
        node: (jobs[node], errors[node]) for node in jobs
    }
    assert {row["name"]: row["jobs"] for row in summary["users"]} == Counter(r.user for r in runs)
    assert summary["mean_jobs"] == pytest.approx(len(runs) / 16, abs=0.01)
    rates = [100 * errors[node] / jobs[node] for node in jobs]
    assert summary["mean_error_rate"] == pytest.approx(sum(rates) / 16, abs=0.02)
    assert summary["mean_run_seconds"] == sum(run.end - run.start for run in runs) // 16
    assert summary["drained"] == [HOLE]
    assert "many errors" in next(row for row in summary["nodes"] if row["name"] == HOLE)["remark"]


def test_jobs_prints_each_finished_attempt(write, lines):
    log, runs = write("log", lines), runs_with_a_hole()
    found = events("jobs", log)
    assert {each["type"] for each in found} == {"job-finished"}
    assert Counter(each["exit_code"] for each in found) == Counter(run.status for run in runs)
    assert len(batchguard("jobs", log).stdout.splitlines()) == len(runs) + 1


@pytest.mark.parametrize("command", ["scan", "jobs"])
def test_names_cannot_drive_the_terminal(write, lines, command):
    hostile = [
        line.replace("=user01", "=\x1b]0;x\x07").replace("=sweep", "=\x1b[2J") for line in lines
    ]
    shown = batchguard(command, write("log", hostile)).stdout
    assert "\\x1b]" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("command", ["scan", "jobs"])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "No such file"),
        (b"", "no job records"),
        (b"Dear diary,\n", "not a job log"),
        (bytes(range(256)) * 40, "not a job log"),
        (b"05/28/2026 20:26:40;E;1.ce;user=u queue=q\n", "no record can be read"),
    ],
    ids=["missing", "empty", "prose", "binary", "all-rejected"],
)
def test_bad_input_gets_one_line(write, tmp_path, command, content, complaint):
    log = tmp_path / "log" if content is None else write("log", content)
    done = batchguard(command, log)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("\n") == 1
    assert complaint in done.stderr
    assert str(log) in done.stderr


def test_rejections_are_reported_beside_the_result(write, lines):
    log = write("log", [*lines[:3], "garbage\n", *lines[3:]])
    done = batchguard("scan", log)
    assert done.returncode == 0
    assert f"{log}:4: " in done.stderr
    assert "1 record was rejected" in done.stderr


def test_the_page_never_replaces_a_log(write, lines, tmp_path):
    log = write("log", lines)
    assert batchguard("scan", log, "--html", log).returncode == 1
    assert batchguard("scan", log, "--html", tmp_path / "page.html").returncode == 0
    assert f"{HOLE} is a black hole" in (tmp_path / "page.html").read_text()


def test_grid_engine_hosts_that_only_fail_to_start_jobs(write):
    site = Site(slots=(8,) * 30, users=8, load=1.2, runtime=900)
    holes = Fault(frozenset({4, 11, 23}), HOUR, 2 * HOUR, (0, 0), status=-1)
    runs = simulate(Scenario(site, 3, [holes]), random.Random(1))
    found = verdicts(write("accounting", gridengine.log(runs)))
    convicted = {each["node"] for each in found if each["state"] == "black-hole"}
    assert convicted == {run.killed_by for run in runs} - {None}
    assert len(convicted) == 3

    rescheduled = [line.replace(":0:0:0:1:0:", ":0:0:0:25:0:") for line in gridengine.log(runs)]
    everywhere = [line.replace(":0:1:", ":25:99:", 1) for line in rescheduled]
    assert not verdicts(write("accounting", everywhere))
