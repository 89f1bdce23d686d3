"""`batchguard glue` and `batchguard cluster` on real schedulers, into a real LDAP server."""

import shlex
from collections import Counter
from io import BytesIO
from xml.etree import ElementTree

import pytest
from ldif import LDIFParser, LDIFWriter
from msgspec.structs import replace

from batchguard_reports.glue.config import load
from batchguard_reports.glue.provider import NEVER, UNLIMITED, publish
from batchguard_schedulers import state_of
from tests.support.command import BATCHGUARD, batchguard, events
from tests.support.glue import VOS, by_queue_and_vo, provider_files
from tests.support.gridengine import gridengine_fixture  # noqa: F401
from tests.support.slurm import slurm_cluster
from tests.support.testbed import started, until

pytestmark = pytest.mark.testbed

LONG = "a_queue_whose_name_is_over_thirty_characters"
QUEUES = ["all.q", "short", LONG, "empty.q"]


@pytest.fixture(scope="module")
def bdii():
    with started("bdii") as server:
        yield server


def served(bdii, scheduler, queues, *options):
    """What LDAP clients see, once bdii-update has merged the plugin into the static LDIF."""
    config = provider_files(bdii.folder / "gip" / "ldif", queues)
    config = config.rename(bdii.folder / config.name)
    command = shlex.join([*scheduler.prefix, *BATCHGUARD, "glue", str(config), *options])
    plugin = bdii.folder / "gip" / "plugin" / "batchguard"
    plugin.write_text(f"#!/bin/sh\nexec {command}\n")
    plugin.chmod(0o755)
    printed = bdii.run(plugin)
    merged = bdii.run("/usr/sbin/bdii-update", "-c", bdii.folder / "bdii.conf")
    merged = merged.replace("\ndn: ", "\n\ndn: ")  # it prints no empty line between entries
    ours = [each for each in LDIFParser(BytesIO(merged.encode())).parse() if "lrms" in each[0]]
    ours.sort(key=lambda each: each[0].count(","))
    login = "-x", "-D", "o=grid", "-y", bdii.folder / "password"
    additions = BytesIO()
    for dn, entry in ours:
        LDIFWriter(additions).unparse(dn, entry)
    bdii.run("ldapadd", *login, input=additions.getvalue().decode())
    found = bdii.run("ldapsearch", "-xLLL", "-b", "o=grid", "(GlueCEStateTotalJobs=*)")
    bdii.run("ldapdelete", *login, *(dn for dn, _ in reversed(ours)))
    entries = by_queue_and_vo(found.encode())
    assert entries == by_queue_and_vo(printed.encode())
    assert len(entries) == len(queues) * (1 + len(VOS))
    return entries


def calls(site, folder):
    """The programs that one run of the provider starts."""
    programs = []

    def runner(argv, env):
        programs.append(argv[0])
        return site.runner(argv, env)

    publish(load(provider_files(folder, QUEUES)), state_of(replace(site, runner=runner)))
    return programs


def values(entry, *keys):
    return tuple(entry[key] for key in keys)


@pytest.fixture(scope="module")
def busy(gridengine):
    """Running, suspended, pending, held and reserving jobs, and one slot free in all.q."""
    for vo in VOS:
        gridengine.add_project(vo)
    limits = "00:30:00,[wn04=00:10:00]"
    gridengine.add_queue("short", hostlist="wn03 wn04", slots=1, h_rt=limits, pe_list="NONE")
    gridengine.add_queue(LONG, hostlist="wn01", slots=2, projects="grid", pe_list="NONE")
    gridengine.add_queue("empty.q", hostlist="NONE")
    gridengine.run("qconf", "-mattr", "queue", "h_rt", "48:00:00", "all.q")

    def submit(vo, *options):
        return gridengine.submit("sleep 500", "-P", vo, *options)

    submit("atlas", "-q", "all.q", "-t", "1-3")
    submit("cms", "-q", "all.q", "-pe", "mpi", "3")
    submit("cms", "-q", "short", "-t", "1-2")
    submit("grid", "-q", LONG)
    suspended = submit("grid", "-q", "all.q")
    until(lambda: gridengine.count("r") == 8)
    gridengine.run("qmod", "-sj", suspended)
    submit("atlas", "-R", "y", "-pe", "mpi", "8", "-l", "h_rt=100", "-q", "all*")
    submit("cms", "-q", "short", "-t", "1-50")
    submit("atlas", "-q", f"short,{LONG}")
    submit("cms", "-q", "short,all.q", "-pe", "mpi", "4")
    submit("atlas", "-h")
    until(lambda: ":RESERVING:" in (gridengine.common / "schedule").read_text())
    return gridengine


def test_grid_engine_matches_qstat(busy, bdii):
    entries = served(bdii, busy, QUEUES)

    for queue in ElementTree.fromstring(busy.run("qstat", "-g", "c", "-xml")):
        entry = entries[queue.findtext("name"), None]
        assert entry["InfoTotalCPUs"] == int(queue.findtext("total"))
        assert entry["StateFreeJobSlots"] == int(queue.findtext("available"))
    running = Counter()
    for job in ElementTree.fromstring(busy.run("qstat", "-u", "*", "-ext", "-xml")).iter(
        "job_list"
    ):
        if job.findtext("state") == "r":
            queue = job.findtext("queue_name").partition("@")[0]
            running.update([(queue, None), (queue, job.findtext("JB_project"))])
    assert +Counter({key: each["StateRunningJobs"] for key, each in entries.items()}) == running
    assert running[LONG, "grid"] == 1
    assert +Counter({key: each["StateWaitingJobs"] for key, each in entries.items()}) == {
        ("all.q", None): 2, ("all.q", "atlas"): 1, ("all.q", "cms"): 1,
        ("short", None): 52, ("short", "atlas"): 1, ("short", "cms"): 51,
    }  # fmt: skip

    policy = "PolicyMaxWallClockTime", "PolicyMaxTotalJobs", "StateStatus", "StateWorstResponseTime"
    assert values(entries["all.q", None], *policy) == (2880, UNLIMITED, "Production", 0)
    assert values(entries["short", None], *policy) == (30, UNLIMITED, "Production", 54 * 1800 // 2)
    assert values(entries["empty.q", None], *policy[2:]) == ("Closed", NEVER)
    assert [entries[LONG, vo]["StateFreeJobSlots"] for vo in VOS] == [0, 0, 1]
    assert entries["all.q", None]["InfoLRMSVersion"] == busy.run("qstat", "-help").split()[1]


def test_cluster_on_grid_engine(busy):
    options = "--scheduler", "gridengine", "--prefix", *busy.prefix
    (summary,) = events("cluster", *options)
    assert values(summary, "nodes", "running", "waiting", "held", "suspended") == (4, 7, 53, 1, 1)
    for view, rows in {"nodes": 4, "queues": 4, "jobs": 13, "users": 1}.items():
        assert len(batchguard("cluster", view, *options).stdout.splitlines()) == 1 + rows


def test_disabled_hosts_are_not_advertised(busy, bdii):
    busy.run("qmod", "-d", "*")
    entries = served(bdii, busy, QUEUES)
    busy.run("qmod", "-e", "*")
    assert {entry["StateFreeJobSlots"] for entry in entries.values()} == {0}
    assert [entries[name, None]["StateStatus"] for name in QUEUES] == 3 * ["Draining"] + ["Closed"]


def test_grid_engine_calls_do_not_grow_with_the_jobs(busy, tmp_path):
    before = calls(busy.site, tmp_path)
    more = [busy.submit("true", "-q", "short") for _ in range(20)]
    assert calls(busy.site, tmp_path) == before
    busy.run("qdel", *more)


def test_an_unreachable_qmaster_gives_no_ldif(busy, tmp_path):
    prefix = shlex.join([*busy.prefix, "SGE_QMASTER_PORT=6446"])  # within the testbed's network
    done = batchguard("glue", provider_files(tmp_path, QUEUES), "--prefix", prefix)
    assert (done.returncode, done.stdout) == (1, "")
    assert "qmaster" in done.stderr


def test_slurm_matches_sinfo_and_squeue(bdii, tmp_path):
    with slurm_cluster(accounting=False) as slurm:
        slurm.update("wn01", "state=drain", "reason=fans")
        slurm.wait_until_running(
            slurm.submit("sleep 500", "-A", "atlas", "-p", "short", "-N", "2", "--exclusive"),
            slurm.submit("sleep 500", "-A", "cms", "-w", "wn02"),
        )
        slurm.submit("true", "-A", "cms", "-p", "short", "--array=1-50")
        slurm.submit("true", "-A", "grid", "--hold")
        entries = served(bdii, slurm, ["batch", "short"], "--scheduler", "slurm")
        for name in ("batch", "short"):
            _, idle, _, total = map(int, slurm.run("sinfo", "-hp", name, "-o", "%C").split("/"))
            running = len(slurm.run("squeue", "-hp", name, "-t", "R").splitlines())
            keys = "StateFreeJobSlots", "InfoTotalCPUs", "StateRunningJobs"
            assert values(entries[name, None], *keys) == (idle, total, running)
        (summary,) = events("cluster", "--scheduler", "slurm", "--prefix", *slurm.prefix)
        before = calls(slurm.site(), tmp_path)
        for _ in range(20):
            slurm.submit("true", "-p", "short")
        assert calls(slurm.site(), tmp_path) == before
    keys = "PolicyMaxWallClockTime", "StateFreeJobSlots", "StateWaitingJobs"
    assert values(entries["batch", None], *keys) == (2880, 1, 0)
    assert values(entries["short", None], *keys) == (30, 0, 50)
    assert [entries["short", vo]["StateTotalJobs"] for vo in VOS] == [1, 50, 0]
    assert values(summary, "nodes_drained", "free_slots", "waiting", "held") == (1, 1, 50, 1)
