"""The commands that ask a scheduler, against scripts that print Grid Engine's answers."""

import os
import time
from pathlib import Path

from benchmarks import cost
from benchmarks.cost import Table
from benchmarks.scripts import install_script
from tests.support.glue import VOS, provider_files

SLOTS = 8
QUEUE = """qname all.q
priority 0
user_lists NONE
xuser_lists NONE
projects NONE
xprojects NONE
h_rt 48:00:00
s_rt INFINITY
h_cpu INFINITY
s_cpu INFINITY
"""
SCRIPTS = {
    "qhost": "cat hosts.xml",
    "qconf": "case $1 in -sq) cat queue;; *) echo max_jobs 0; echo maxujobs 0;; esac",
    "qstat": "case $1 in -help) echo SGE 8.1.9;; -j) cat details.xml;; -F) cat brief.xml;;"
    " *) cat full.xml;; esac",
}
# What -ext and -urg add to each job.
FIGURES = [
    "JB_nurg", "JB_urg", "JB_rrcontr", "JB_wtcontr", "JB_dlcontr", "JAT_ntix", "tickets",
    "JB_override_tickets", "JB_jobshare", "otickets", "ftickets", "stickets", "JAT_share",
]  # fmt: skip


def _tags(**values: object) -> str:
    return "".join(f"      <{tag}>{value}</{tag}>\n" for tag, value in values.items())


def _job(number: int, running: bool, full: bool) -> str:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_780_000_000 + number // 10))
    body = _tags(
        JB_job_number=number,
        JAT_prio=0.5,
        JB_name=f"sim{number}",
        JB_owner=f"user{number % 60}",
        state="r" if running else "qw",
        slots=1,
        **{"JAT_start_time" if running else "JB_submission_time": stamp},
    )
    if full:
        body += _tags(JB_project=VOS[number % len(VOS)], **dict.fromkeys(FIGURES, 0))
        body += (
            '<hard_request name="h_rt">3600</hard_request><hard_req_queue>all.q</hard_req_queue>'
        )
    return f'<job_list state="{"running" if running else "pending"}">\n{body}</job_list>\n'


def _listing(hosts: int, jobs: int, full: bool) -> str:
    instances = "".join(
        f"<Queue-List><name>all.q@wn{host}</name>"
        + "".join(_job(host * SLOTS + slot, True, full) for slot in range(SLOTS))
        + "</Queue-List>"
        for host in range(hosts)
    )
    waiting = "".join(_job(number, False, full) for number in range(hosts * SLOTS, jobs))
    return (
        f"<job_info><queue_info>{instances}</queue_info><job_info>{waiting}</job_info></job_info>"
    )


def _install(folder: Path, jobs: int) -> None:
    """A fifth of the jobs run, and a twentieth have a reservation."""
    hosts = jobs // 5 // SLOTS
    values = {"slots": SLOTS, "slots_used": SLOTS, "state_string": ""}
    instance = "".join(f"<queuevalue name='{k}'>{v}</queuevalue>" for k, v in values.items())
    listed = "".join(
        f"<host name='wn{host}'><queue name='all.q'>{instance}</queue></host>"
        for host in range(hosts)
    )
    details = "".join(
        _tags(JB_job_number=number, JB_submission_time=1_779_000_000, JB_group="users")
        for number in range(hosts * SLOTS)
    )
    files = {
        "queue": QUEUE,
        "hosts.xml": f"<qhost>{listed}</qhost>",
        "full.xml": _listing(hosts, jobs, full=True),
        "brief.xml": _listing(hosts, jobs, full=False),
        "details.xml": f"<detailed_job_info>{details}</detailed_job_info>",
        "common/schedule.last": "".join(
            f"{n}:1:RESERVING:{1_790_000_000 + n}:3600:Q:all.q@wn{n % hosts}:slots:1.000000\n"
            for n in range(jobs - jobs // 20, jobs)
        ),
    }
    (folder / "common").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    for name, text in SCRIPTS.items():
        install_script(folder / name, text)


def commands(folder: Path) -> Table:
    """Grid Engine, whose own time to answer is not included."""
    yield "COMMAND", "JOBS", "CPU S", "MB"
    env = {**os.environ, "PATH": f"{folder}:{os.defpath}", "SGE_ROOT": str(folder), "SGE_CELL": "."}
    scheduler = "--scheduler", "gridengine"
    timed = {
        "cluster": scheduler,
        "cluster nodes": scheduler,
        "cluster jobs": scheduler,
        "glue": (provider_files(folder, ["all.q"]),),
        "qsched -a": (),
    }
    for jobs in 200, 10_000, 100_000:
        _install(folder, jobs)
        for command, args in timed.items():
            yield command, jobs, *cost.of(*command.split(), *args, env=env).cells()
