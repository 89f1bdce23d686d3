from io import BytesIO

import pytest
from ldif import LDIFParser
from msgspec.structs import replace

from batchguard_events.errors import BatchguardError
from batchguard_reports.glue.config import load
from batchguard_reports.glue.provider import NEVER, UNLIMITED, publish
from batchguard_schedulers import state_of
from batchguard_schedulers.model import Access, Node, Queue, QueuedJob
from batchguard_schedulers.site import Site
from batchguard_schedulers.state import State
from tests.support.command import batchguard
from tests.support.glue import by_queue_and_vo, provider_files
from tests.support.loadleveler import answers, step
from tests.support.runner import scripted_site

FULL = Queue(name="all.q", slots=8, max_wall=48 * 3600, max_cpu=24 * 3600)
OPEN = replace(FULL, free=3)


class Given(State):
    def __init__(self, queues, jobs=(), node="up", scheduler="gridengine"):
        super().__init__(Site(scheduler=scheduler, runner=None))
        node = Node(name="wn1", state=node, slots=8, queues=tuple(each.name for each in queues))
        self.queues, self.jobs, self.nodes = (lambda: queues), (lambda: jobs), (lambda: [node])
        self.details = lambda: {"version": "8.1.9"}


def job(state, account="atlas", queues=("all.q",), **more):
    return QueuedJob(
        id="1",
        state=state,
        account=account,
        queues=queues,
        **{"user": "ann", "nodes": ("wn1",), **more},
    )


@pytest.fixture
def published(tmp_path):
    def run(queues, jobs=(), settings="", **how):
        config = provider_files(tmp_path, [queue.name for queue in queues], settings)
        return by_queue_and_vo(publish(load(config), Given(queues, jobs, **how)))

    return run


def test_every_attribute_of_a_full_queue(published):
    jobs = [job("running"), job("running", "grid"), job("pending", tasks=50), job("pending", "")]
    entries = published([FULL], [*jobs, job("held"), job("suspended"), job("finished")])
    worst = 53 * 48 * 3600 // 8
    shared = {
        "StateFreeJobSlots": 0,
        "StateWorstResponseTime": worst,
        "StateEstimatedResponseTime": worst // 2,
    }
    assert entries["all.q", None] == shared | {
        "InfoLRMSType": "SGE",
        "InfoLRMSVersion": "8.1.9",
        "InfoTotalCPUs": 8,
        "PolicyAssignedJobSlots": 8,
        "PolicyMaxCPUTime": 1440,
        "PolicyMaxRunningJobs": 8,
        "PolicyMaxTotalJobs": UNLIMITED,
        "PolicyMaxWallClockTime": 2880,
        "StateFreeCPUs": 0,
        "StateRunningJobs": 2,
        "StateStatus": "Production",
        "StateTotalJobs": 53,
        "StateWaitingJobs": 51,
    }
    for vo, running, waiting in [("atlas", 1, 50), ("grid", 1, 0), ("cms", 0, 0)]:
        assert entries["all.q", vo] == shared | {
            "StateRunningJobs": running,
            "StateWaitingJobs": waiting,
            "StateTotalJobs": running + waiting,
        }


@pytest.mark.parametrize(
    ("changes", "jobs", "node", "expected"),
    [
        ({}, [], "up", ("Production", 3, 0)),
        ({"max_running": 2}, ["running"], "up", ("Production", 1, 0)),
        ({"free": 0, "max_wall": None}, ["running"] * 8, "up", ("Production", 0, 2 * 86400)),
        ({"free": 0}, [], "up", ("Production", 0, 6 * 3600)),
        ({"starting": False}, ["running"], "drained", ("Draining", 0, NEVER)),
        ({"accepting": False}, ["pending"], "up", ("Draining", 0, NEVER)),
        ({"accepting": False}, [], "up", ("Closed", 0, NEVER)),
        ({"starting": False}, ["pending"], "drained", ("Closed", 0, NEVER)),
        ({"starting": False}, ["running"], "down", ("Closed", 0, NEVER)),
    ],
)
def test_status_free_slots_and_wait(published, changes, jobs, node, expected):
    entry = published([replace(OPEN, **changes)], list(map(job, jobs)), node=node)["all.q", None]
    keys = "StateStatus", "StateFreeJobSlots", "StateWorstResponseTime"
    assert tuple(entry[key] for key in keys) == expected


def test_a_waiting_job_counts_in_each_queue_that_could_start_it(published):
    names = ["short", "very-short", "a.q", "axq", "q" * 40]
    jobs = [job("pending", queues=("short", "a.q")), job("pending", queues=(), tasks=10)]
    entries = published([replace(FULL, name=name) for name in names], jobs)
    assert [entries[name, "atlas"]["StateWaitingJobs"] for name in names] == [11, 10, 11, 10, 10]


@pytest.mark.parametrize(
    ("access", "free"),
    [
        ({"accounts": Access(("cms", "local"))}, [0, 3, 0]),
        ({"accounts": Access(barred=("atlas",))}, [0, 3, 3]),
        ({"groups": Access(("cms", "grid"))}, [0, 3, 3]),
        ({"groups": Access(barred=("atlas",))}, [0, 3, 3]),
        ({"groups": Access(("cms", "staff"))}, [3, 3, 3]),
        ({"users": Access(barred=("atlas",))}, [3, 3, 3]),
    ],
)
def test_a_vo_gets_nothing_from_a_queue_that_is_closed_to_it(published, access, free):
    entries = published([replace(OPEN, **access)], [job("pending")])
    assert [entries["all.q", vo]["StateFreeJobSlots"] for vo in ("atlas", "cms", "grid")] == free
    assert entries["all.q", None]["StateWaitingJobs"] == bool(free[0])
    assert entries["all.q", "atlas"]["StateWorstResponseTime"] == (0 if free[0] else NEVER)


@pytest.mark.parametrize(
    ("scheduler", "settings", "vo"),
    [
        ("gridengine", "", None),
        ("slurm", "", "cms"),
        ("gridengine", "vo_from=group", "cms"),
        ("gridengine", "vo_map=other:cms crongi:grid", "grid"),
        ("slurm", "vo_from=user\nvo_map=atl[0-9]*:ATLAS", "atlas"),
    ],
)
def test_the_vo_mapping(published, scheduler, settings, vo):
    running = job("running", "crongi", group="cms", user="atl007")
    entries = published([OPEN], [running], settings, scheduler=scheduler)
    assert {each for (_, each), entry in entries.items() if entry["StateRunningJobs"]} == {None, vo}


def test_files_as_people_save_them(tmp_path):
    config = provider_files(tmp_path, ["all.q"])
    clean = publish(load(config), Given([OPEN]))
    static = tmp_path / "static.ldif"
    folded = static.read_text().replace("jobmanager-", "jobman\n ager-").replace("\n\n", "\n  \n")
    static.write_text(f"\ufeff# CE\nversion: 1\n\n{folded}", newline="\r\n")
    config.write_text(
        '\ufeff# ours\r\n LDIF_FILE = "static.ldif" # here\r\nvos = Atlas, cms,grid \r\n'
    )
    assert publish(load(config), Given([OPEN])) == clean


def test_which_static_entries_are_published(tmp_path):
    config = provider_files(tmp_path, [])
    element = "GlueCEUniqueID=ce:8443/{},o=grid".format
    wanted = [element("cream-sge-all.q"), element("site-all.q"), element("cream-sge-old-all.q")]
    others = ["GlueVOViewLocalID=lhcb," + wanted[0], "GlueCESEBindSEUniqueID=se," + wanted[0]]
    (tmp_path / "static.ldif").write_text("".join(f"dn: {dn}\n\n" for dn in wanted + others))
    entries = LDIFParser(BytesIO(publish(load(config), Given([OPEN])))).parse()
    assert [(dn, *entry["GlueCEStateStatus"]) for dn, entry in entries] == list(
        zip(wanted, ["Production", "Production", "Closed"], strict=True)
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("glue.conf", "vos=atlas", "no ldif_file="),
        ("glue.conf", "ldif_file=nope", "cannot read"),
        ("glue.conf", "ldif_file=static.ldif\nvo_from=moon", "vo_from takes"),
        ("glue.conf", "ldif_file=static.ldif\nvos=a\nvo_map=x:b", "'x:b' in vo_map"),
        ("static.ldif", "hello\n", "entry 1 is not valid LDIF"),
        ("static.ldif", "dn: o=grid\n", "no entry begins"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, text, cause):
    config = provider_files(tmp_path, ["all.q"])
    (tmp_path / name).write_text(text)
    with pytest.raises(BatchguardError, match=cause):
        publish(load(config), Given([OPEN]))


def test_loadleveler_does_not_advertise_a_drained_machine(tmp_path):
    state = state_of(scripted_site("loadleveler", answers([step(1)])))
    entries = by_queue_and_vo(publish(load(provider_files(tmp_path, ["long"])), state))
    assert entries["long", None]["InfoLRMSType"] == "loadleveler"
    assert entries["long", None]["StateFreeCPUs"] == 7  # llclass says 15
    assert entries["long", "atlas"]["StateRunningJobs"] == 1


@pytest.mark.parametrize(
    ("scheduler", "prefix"),
    [
        ("gridengine", "false"),
        ("gridengine", "echo"),
        ("slurm", "echo"),
        ("torque", "true"),
        ("pbs", "false"),
        ("loadleveler", "/no/such/command"),
    ],
)
def test_a_scheduler_that_does_not_answer_gives_no_ldif(tmp_path, scheduler, prefix):
    config = provider_files(tmp_path, ["all.q"], f"command_prefix={prefix}")
    done = batchguard("glue", config, "--scheduler", scheduler)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
