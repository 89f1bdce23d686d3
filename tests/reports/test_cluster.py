import shlex

import pytest

from batchguard_reports.cluster import views
from batchguard_reports.glue.config import load
from batchguard_reports.glue.provider import publish
from batchguard_schedulers import SCHEDULERS, state_of
from tests.support.command import batchguard, events
from tests.support.glue import by_queue_and_vo, provider_files
from tests.support.loadleveler import answers, job_class, step
from tests.support.runner import scripted_site

IDLE = {"Status": "Idle", "Owner": "bob", "Step Cpus": 4}
STEPS = [
    step(1, {"Job Name": "fit\x1b[2J"}),
    step(2, IDLE),
    step(3, IDLE | {"Class": "short"}),
    step(4, IDLE | {"Status": "User Hold"}),
]
CLASSES = [
    job_class("long", Exclude_Users="eve", **{"User default": "maxjobs(3)"}),
    job_class("short", Free_slots=1),
]


@pytest.fixture
def site(tmp_path):
    """Options that reach a LoadLeveler made of files."""
    for line, answer in answers(STEPS, classes=CLASSES).items():
        (tmp_path / line).write_text(answer)
    prefix = shlex.join(["sh", "-c", 'exec cat "$0/$*"', str(tmp_path)])
    return ["--scheduler", "loadleveler", "--timezone", "UTC", "--prefix", prefix]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_summary_is_the_default(site):
    (summary,) = events("cluster", *site)
    assert summary.pop("details")["version"] == "5.1.0.19"
    assert summary == {
        "scheduler": "loadleveler",
        "nodes": 2, "nodes_up": 1, "nodes_drained": 1, "nodes_down": 0,
        "slots": 16, "used_slots": 1, "free_slots": 7, "cpu_distribution": "8cpu:2", "queues": 2,
        "jobs": 4, "running": 1, "waiting": 2, "held": 1, "suspended": 0,
        "running_slots": 1, "waiting_slots": 8, "users": 2,
    }  # fmt: skip


def test_nodes_and_queues(site):
    nodes = pick(events("cluster", "nodes", *site), "name", "state", "free")
    assert nodes == [("wn1", "up", 7), ("wn2", "drained", 0)]
    queues = pick(events("cluster", "queues", *site), "name", "free", "running", "waiting", "held")
    assert queues == [("long", 7, 1, 1, 1), ("short", 1, 0, 1, 0)]


def test_jobs(site):
    jobs = events("cluster", "jobs", *site, "--queue", "long")
    assert pick(jobs, "id", "submitted", "start") == [
        ("head.1.0", "2026-05-29T12:00:00Z", "2026-05-29T12:00:10Z"),
        ("head.2.0", "2026-05-29T12:00:00Z", None),
        ("head.4.0", "2026-05-29T12:00:00Z", None),
    ]
    assert pick(events("cluster", "jobs", *site, "--user", "ann"), "id") == [("head.1.0",)]


def test_users_get_their_own_free_slots_and_queue_length(site):
    keys = "user", "running", "waiting", "free_slots", "queue_length"
    assert pick(events("cluster", "users", *site), *keys) == [
        ("ann", 1, 0, 2, 2),
        ("bob", 0, 2, 3, 2),
    ]
    named = events("cluster", "users", *site, "--queue", "long", "--user", "eve", "--user", "joe")
    assert pick(named, *keys) == [("eve", 0, 0, 0, 0), ("joe", 0, 0, 3, 1)]


@pytest.mark.parametrize(
    ("view", "row"),
    [
        ("summary", "free slots 7"),
        ("nodes", "wn2 drained 8 0 0 2.0 long,short"),
        ("queues", "long yes yes 16 7 1 1 1 0 48:00:00 -"),
        ("jobs", "wn1 fit\\x1b[2J"),
        ("users", "bob 0 2 1 0 0 8 3 2"),
    ],
)
def test_tables(site, view, row):
    assert f"{row} " in " ".join(batchguard("cluster", view, *site).stdout.split()) + " "


def test_the_site_can_come_from_the_config(site, tmp_path):
    config = tmp_path / "batchguard.toml"
    cluster = f'scheduler = "loadleveler"\nsource = "poll"\ncommand_prefix = """{site[-1]} """\n'
    config.write_text(f"[clusters.a]\n{cluster}")
    assert len(events("cluster", "nodes", "--config", config)) == 2
    config.write_text(f"[clusters.a]\n{cluster}[clusters.b]\n{cluster}")
    assert "has a, b" in batchguard("cluster", "--config", config).stderr
    assert len(events("cluster", "jobs", "--config", config, "--cluster", "b")) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["nodes", "--brief"], "for --scheduler arc"),
        (["jobs", "--queue", "nope"], "no queue 'nope'"),
        (["nodes", "--user", "ann"], "does not apply"),
        (["--config", "x.toml"], "not both"),
        (["--scheduler", "moab"], "unknown scheduler"),
    ],
)
def test_mistakes_get_one_line(site, options, cause):
    done = batchguard("cluster", *site, *options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_an_unreachable_scheduler_is_never_an_empty_cluster(scheduler):
    done = batchguard("cluster", "--scheduler", scheduler, "--prefix", "false")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr


def test_the_calls_do_not_grow_with_the_jobs(tmp_path):
    def calls(count):
        site = scripted_site("loadleveler", answers([step(2, IDLE)] * count))
        state = state_of(site)
        assert views.summary(state, state.jobs())["waiting"] == count
        entries = by_queue_and_vo(publish(load(provider_files(tmp_path, ["long"])), state))
        assert entries["long", "atlas"]["StateWaitingJobs"] == count
        return site.runner.calls

    assert calls(1) == calls(10_000)
