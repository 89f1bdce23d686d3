import asyncio
import json

import pytest

from batchguard.commands import release
from batchguard_actuator.books import Books
from batchguard_actuator.ledger import Case
from batchguard_events.errors import BatchguardError
from batchguard_runtime.connection import connect
from tests.actuator.farm import write_config
from tests.actuator.stage import acting
from tests.support.command import batchguard


@pytest.fixture
def run(broker, farm, tmp_path):
    config = write_config(tmp_path / "config.toml", broker, {"main": farm.cluster()})

    async def run(*args, status=0, config=config):
        done = await asyncio.to_thread(batchguard, *args, "--config", config)
        assert done.returncode == status, done.stderr
        if "--json" in args:
            return [json.loads(line) for line in done.stdout.splitlines()]
        return done.stderr if status else done.stdout

    return run


async def test_an_incident_from_status_to_release(broker, farm, run):
    async with acting(broker, farm.cluster(acting={"max_nodes": 1})) as stage:
        await stage.says("wn09", "suspect")
        await stage.drains("wn01.example.org", users=["ada", "\x1b[2Jeve"])
        await stage.refuses("wn02", "limit")

        (status,) = await run("status", "--json")
        assert [entry["node"] for entry in status["drained"]] == ["wn01.example.org"]
        assert [(each["node"], each["cause"]) for each in status["refused"]] == [("wn02", "limit")]
        assert [entry["node"] for entry in status["suspect"]] == ["wn09"]
        assert (status["limit"], status["remaining"], status["paused"]) == (1, 0, False)

        explained = await run("explain", "wn01")
        assert "7 of 7 jobs: 101" in explained
        assert "wn[20-21]" in explained
        assert "drain done" in explained
        assert "\x1b" not in explained

        (action,) = await run("release", "wn01", "--json")
        assert (action["node"], action["result"]) == ("wn01.example.org", "done")
        assert "@" in action["by"]
        assert "voided the evidence" in await run("release", "wn02")
        assert farm.calls("release") == ["wn01"]

        shown = await run("status")
        assert "1 of 1 drain left" in shown
        assert [line.split()[:2] for line in shown.splitlines() if "wn" in line] == [
            ["wn09", "suspect"]
        ]


async def test_a_pause_needs_no_actuator_and_is_in_the_audit_trail(broker, farm, run, tmp_path):
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01")
    await run("pause", "--for", "1h30m", "--reason", "storage work")
    async with acting(broker, farm.cluster()) as stage:
        await stage.refuses("wn02", "paused")
        clusterless = write_config(tmp_path / "bare.toml", broker, {})
        assert "Paused by" in await run("status", config=clusterless)
        await run("resume")
        await stage.hears()
        await stage.drains("wn02")
    trail = await run("explain", "--json")
    kinds = [event.get("result", event.get("paused")) for event in trail]
    assert kinds == ["done", True, "refused", False, "done"]
    assert "storage work" in trail[1]["reason"]
    assert trail[1]["until"]


async def test_mistakes_get_one_line(broker, farm, run):
    async with acting(broker, farm.cluster()) as stage:
        farm.close("wn01", "bad DIMM")
        await stage.refuses("wn01", "not-ours")
        for args, said in {
            ("release", "wn01"): "Someone else has closed the node: bad DIMM",
            ("release", "wn[01-30]"): "no drain or verdict",
            ("pause", "--for", "30"): "not a duration",
            ("status", "--cluster", "other"): "unknown cluster",
        }.items():
            (line,) = (await run(*args, status=1)).splitlines()
            assert said in line


async def test_a_release_that_no_actuator_takes_is_withdrawn(broker, monkeypatch):
    monkeypatch.setattr(release, "TAKEN_WITHIN", 0)
    async with connect(broker.config(), "actuator") as bus:
        books = Books(bus, "main")
        with pytest.raises(BatchguardError, match="no actuator is running"):
            await release._ask(books, Case("wn01", "", 0))
        assert not (await books.read()).requests
