import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from batchguard_runtime.connection import connect
from batchguard_runtime.private import free_port
from batchguard_runtime.sources import source_status
from batchguard_simulation.formats import torque
from tests.support.broker import eventually
from tests.support.command import batchguard, events
from tests.support.services import Deployment, black_hole, without_schedulers


def verdicts(printed):
    return [event for event in printed if event["type"] == "node-verdict"]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "job.log").write_text("".join(torque.log(black_hole(end=1_780_000_000))))
    return tmp_path / "job.log"


def test_once_gives_the_verdicts_of_scan_and_leaves_nothing(log, tmp_path):
    (home := tmp_path / "home").mkdir()
    env = without_schedulers(XDG_STATE_HOME=str(home), TMPDIR=str(home))
    with log.open() as file:
        printed = events("run", "-", "--once", stdin=file, env=env)
    scanned = verdicts(events("scan", log))
    assert {verdict["node"] for verdict in scanned} == {"wn03"}
    assert verdicts(printed) == scanned
    assert {event["cause"] for event in printed if event["type"] == "node-action"} == {"stale"}
    assert not list(home.iterdir())


async def test_the_private_broker_is_private_found_and_supervised(log, tmp_path):
    with Deployment(
        tmp_path, None, '[clusters.main]\nscheduler = "torque"\nsource = "-"\n'
    ) as site:
        run = site.start("run", "--json", stdin=subprocess.PIPE)
        await eventually(run.healthy)
        address = tmp_path / "state" / "broker.json"
        assert address.stat().st_mode & 0o777 == 0o600
        assert json.loads(address.read_text())["url"].startswith("nats://127.0.0.1:")
        assert "another `batchguard run`" in batchguard("run", "-c", site.file).stderr

        children = Path(f"/proc/{run.process.pid}/task/{run.process.pid}/children")
        os.kill(int(children.read_text()), signal.SIGKILL)  # noqa: ASYNC240
        run.process.stdin.write(log.read_bytes())
        run.process.stdin.close()
        assert (await eventually(lambda: verdicts(run.printed())))[0]["node"] == "wn03"
        async with connect(site.config) as bus:
            await eventually(lambda: source_status(bus, "main"))
        assert run.stop() == 0


@pytest.mark.parametrize(
    ("argv", "env", "complaint"),
    [
        ("run missing.log", {}, "No such file"),
        ("run diary.txt --once", {}, "not a job log"),
        ("run -c missing.toml", {}, "No such file"),
        ("detector -c away.toml", {}, "cannot reach the broker"),
        ("run job.log", {"BATCHGUARD_NATS_SERVER": "./absent"}, "not a program"),
    ],
)
def test_a_mistake_is_one_line(log, tmp_path, argv, env, complaint):
    cluster = '[clusters.main]\nscheduler = "torque"\nsource = "missing.log"\n'
    (tmp_path / "diary.txt").write_text("Dear diary,\n")
    (tmp_path / "missing.toml").write_text(cluster)
    (tmp_path / "away.toml").write_text(f'{cluster}[broker]\nurl = "127.0.0.1:{free_port()}"\n')
    env = without_schedulers(XDG_STATE_HOME=str(tmp_path), **env)
    done = batchguard(*argv.split(), cwd=tmp_path, env=env, timeout=60)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert complaint in line


@pytest.mark.soak
def test_the_demo_drains_its_black_hole_and_nothing_else():
    printed = events("demo", "--listen", "0", timeout=60)
    actions = [(e["node"], e["result"]) for e in printed if e["type"] == "node-action"]
    assert actions == [("wn0007.example.org", "done")]
