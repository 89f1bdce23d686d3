"""Real actuator processes, killed and frozen in the middle of a command."""

import asyncio
import signal
import subprocess
from functools import partial

import pytest

from batchguard_actuator.books import Books
from batchguard_actuator.claims import LapsedError
from batchguard_actuator.ledger import Case, Claim, Ledger
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import ACTIONS
from batchguard_runtime.store import Stored
from tests.actuator.farm import write_config
from tests.actuator.stage import Stage, acting
from tests.support.broker import eventually, stored
from tests.support.command import BATCHGUARD


@pytest.fixture
def start(broker, farm, tmp_path):
    cluster = farm.cluster(command_timeout=3, acting={"max_nodes": 4})
    config, processes = write_config(tmp_path / "config.toml", broker, {"main": cluster}), []

    def start():
        processes.append(subprocess.Popen([*BATCHGUARD, "actuator", "--config", config]))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


async def outcomes(bus, number):
    async def enough():
        events = await stored(bus, ACTIONS)
        return events if len(events) >= number else None

    return sorted((each.node, each.action, each.result) for each in await eventually(enough))


@pytest.mark.soak
async def test_a_kill_at_each_step_costs_no_second_drain_and_no_event(broker, farm, start):
    async with connect(broker.config(), "actuator") as bus:
        stage, first = Stage(bus), start()
        await stage.drains("wn04")
        for fault in "inspect-wn01.before", "drain-wn02.before", "drain-wn03.after":
            farm.fault(fault)
        farm.fault("release.after")
        await stage.asks_release("wn04")
        for node in "wn01", "wn02", "wn03":
            await stage.says(node)
        steps = "inspect.before", "drain.before", "drain.after", "release.after"
        await eventually(lambda: all(map(farm.waiting, steps)))
        first.kill()
        second = start()
        await asyncio.sleep(2)
        farm.mend()  # the dead process's drain of wn02 lands only now

        assert await outcomes(bus, 5) == [
            *((node, "drain", "done") for node in ("wn01", "wn02", "wn03", "wn04")),
            ("wn04", "release", "done"),
        ]
        assert sorted(farm.calls("drain")) == ["wn01", "wn02", "wn03", "wn04"]
        assert farm.calls("release") == ["wn04"]
        second.terminate()
        assert second.wait(15) == 0


@pytest.mark.soak
async def test_a_frozen_replica_wakes_and_does_not_act_on_what_it_read(broker, farm, start):
    async with connect(broker.config(), "actuator") as bus:
        stage, frozen = Stage(bus), start()
        farm.fault("inspect.after")  # it has printed "open"
        await stage.says("wn01")
        await eventually(lambda: farm.waiting("inspect.after"))
        frozen.send_signal(signal.SIGSTOP)
        farm.mend()
        farm.close("wn01", "bad DIMM")
        await asyncio.sleep(5.5)
        frozen.send_signal(signal.SIGCONT)
        await stage.hears("drain", "refused", "not-ours")
    assert not farm.calls("drain")


async def test_two_replicas_neither_pass_the_limit_nor_act_twice(broker, farm):
    async with acting(broker, farm.cluster()) as stage, acting(broker, farm.cluster()):
        nodes = [f"wn{number:02}" for number in range(1, 11)]
        for node in nodes:
            await stage.says(node)
            await stage.says(node)
        actions = [await stage.hears() for _ in nodes]
        await stage.stays_quiet()
        assert sorted(action.node for action in actions) == nodes
        assert sorted(farm.calls("drain")) == sorted(farm.closed)
        assert len(farm.closed) == 3
        farm.open(min(farm.closed))
        await stage.hears("release", "done")
        await stage.stays_quiet()


async def test_what_a_dead_worker_left_in_the_ledger_is_finished(broker, farm):
    def leave(ledger, now):
        for node, age in ("wn01", 60), ("wn02", 900), ("wn03", 60):
            case = Case(node, f"{node}-1", now - age)
            ledger.intend(node, case, "batchguard 0badc0de: why", Claim("dead", now - 60, 30))
        ledger.tell(Case("wn09", "wn09-1", now), "drain", "done", "never published", now)

    farm.close("wn03", "bad DIMM")
    async with connect(broker.config(), "actuator") as bus:
        await Books(bus, "main").write(leave)
        async with acting(broker, farm.cluster()):
            assert await outcomes(bus, 4) == [
                ("wn01", "drain", "done"),
                ("wn02", "drain", "refused"),
                ("wn03", "drain", "refused"),
                ("wn09", "drain", "done"),
            ]
    assert farm.closed == {"wn01": "batchguard 0badc0de: why", "wn03": "bad DIMM"}


async def test_a_broker_restart_in_the_middle_of_a_drain(broker, farm):
    farm.fault("drain.after")
    async with acting(broker, farm.cluster()) as stage:
        await stage.says("wn01")
        await eventually(lambda: farm.waiting("drain.after"))
        broker.kill()
        farm.mend()
        await asyncio.sleep(0.3)
        broker.start()
        await stage.hears("drain", "done")
    assert farm.calls("drain") == ["wn01"]


async def test_a_newer_ledger_is_neither_used_nor_overwritten(broker, farm):
    async with connect(broker.config(), "actuator") as bus:
        newer = Stored(bus, "actuator", "ledger.main", Ledger, version=2)
        revision = await newer.put(Ledger("main"), 0)
        async with acting(broker, farm.cluster()) as stage:
            await stage.says("wn01")
            await eventually(lambda: "upgrade" in str(stage.context.health.problems))
            await asyncio.sleep(0.3)
        assert (await newer.get())[1] == revision
    assert not farm.calls("drain")


async def test_writers_share_a_trip_and_one_that_raises_leaves_no_trace(broker):
    def add(node, ledger, now):
        ledger.watch(node, Case(node, "", now), now)
        if node == "wn7":
            raise LapsedError
        return node

    async with connect(broker.config(), "actuator") as bus:
        books, nodes = Books(bus, "main"), [f"wn{number}" for number in range(50)]
        writes = (books.write(partial(add, node)) for node in nodes)
        results = await asyncio.gather(*writes, return_exceptions=True)
        ledger, revision = await Stored(bus, "actuator", "ledger.main", Ledger).get()
    assert isinstance(results.pop(7), LapsedError)
    assert results == list(ledger.holds) == [node for node in nodes if node != "wn7"]
    assert revision == 2
