import asyncio
import shutil
import time

import msgspec
import pytest

from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_detector import session
from batchguard_detector.checkpoint import Checkpoint
from batchguard_detector.service import serve
from batchguard_events.actions import NodeAction
from batchguard_events.base import utc
from batchguard_events.jobs import to_event
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.bus import ConflictError
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import JOBS, VERDICTS
from batchguard_runtime.service import cancel
from batchguard_runtime.store import Stored
from batchguard_simulation.formats import torque
from tests.support.broker import eventually, serving, stored
from tests.support.reading import read
from tests.support.services import black_hole

END = int(time.time())
FIRST = read("".join(torque.log(black_hole(end=END - 1300))))[0]
SECOND = read("".join(torque.log(black_hole(end=END, first_number=5000))))[0]


def expected(*steps):
    """The verdicts of an undisturbed detector. A number is the time of a release."""
    detector, found = Detector("main", Settings()), []
    for step in steps:
        if isinstance(step, int):
            detector.release("wn03", step)
        else:
            found += detector.observe(step)
    return [event for event in found if isinstance(event, NodeVerdict)]


@pytest.fixture
def config(broker):
    return broker.config(clusters={"main": {"scheduler": "torque", "source": "-"}})


@pytest.fixture
async def bus(config):
    async with connect(config, "actuator") as connected:
        # With no memory for repeats, as if every replay came long afterwards.
        stream = (await connected.js.stream_info(VERDICTS.name)).config
        await connected.js.update_stream(stream.evolve(duplicate_window=0.1))
        yield connected


async def publish(bus, jobs, size=50):
    for at in range(0, len(jobs), size):
        data = msgspec.json.Encoder().encode_lines(map(to_event, jobs[at : at + size]))
        await bus.send(JOBS.subject("main"), data)


async def settle(context):
    await eventually(lambda: context.settled and context.settled[0]())


async def checkpoint(bus):
    return (await Stored(bus, "detector", "checkpoint.main", Checkpoint).get())[0]


@pytest.mark.parametrize("snapshots", [True, False])
async def test_restarts_and_a_release_give_the_verdicts_of_one_run(
    config, bus, monkeypatch, snapshots
):
    monkeypatch.setattr(session, "REPLAY_SECONDS", 0 if snapshots else 99)
    at = END - 1250
    await publish(bus, FIRST)
    await bus.send(JOBS.subject("main"), b'{"type": "job-finished"}\n\xff')
    async with serving(serve, config, "detector") as context:
        await settle(context)
        await bus.publish(
            NodeAction("main", "wn03", "release", "done", "", utc(at), "", "operator")
        )

        async def noted():
            return (await checkpoint(bus)).actions

        await eventually(noted)
    for part in (SECOND[:300], SECOND[300:-40], SECOND[-40:], []):
        await asyncio.sleep(0.25)
        await publish(bus, part)
        async with serving(serve, config, "detector") as context:
            await settle(context)
    verdicts = await stored(bus, VERDICTS)
    assert verdicts == expected(FIRST, at, SECOND)
    assert len({verdict.incident for verdict in verdicts}) == 2
    assert bool((await checkpoint(bus)).snapshot) == snapshots


async def test_a_crash_between_two_verdicts_of_one_batch(config, bus):
    await publish(bus, FIRST + SECOND, size=2000)
    async with connect(config, "detector") as doomed:

        async def publish_and_die(event):
            await bus.publish(event)
            raise SystemError

        doomed.publish = publish_and_die
        with pytest.raises(SystemError):
            await session.Session(doomed, "main", Settings()).run()
    await asyncio.sleep(0.5)
    async with serving(serve, config, "detector") as context:
        await settle(context)
    assert len(expected(FIRST, SECOND)) > 1
    assert await stored(bus, VERDICTS) == expected(FIRST, SECOND)


async def test_a_replica_that_was_replaced_publishes_nothing(config, bus):
    # Its settings differ, so any verdict of its own would show.
    old = asyncio.create_task(session.Session(bus, "main", Settings(min_victims=20)).run())
    await eventually(lambda: checkpoint(bus))
    async with serving(serve, config, "detector") as context:
        await settle(context)
        await asyncio.sleep(0.2)
        await publish(bus, FIRST)
        with pytest.raises(ConflictError):
            await asyncio.wait_for(old, 10)
        await settle(context)
    await cancel(old)
    assert await stored(bus, VERDICTS) == expected(FIRST)


async def test_jobs_in_a_newer_schema_are_left_for_a_newer_detector(config, bus):
    await bus.send(JOBS.subject("main"), b'{"type": "job-moved", "version": 2}\n')
    await publish(bus, FIRST)
    async with serving(serve, config, "detector") as context:
        assert "upgrade" in str(await eventually(lambda: context.health.problems))
    assert await stored(bus, VERDICTS) == []


async def test_a_broker_that_comes_back_empty_is_set_up_again(broker, config, bus):
    await publish(bus, FIRST)
    async with serving(serve, config, "detector") as context:
        await settle(context)
        broker.kill()
        shutil.rmtree(broker.folder / "jetstream")
        broker.start()
        await publish(bus, SECOND, size=2000)
        assert (await eventually(lambda: stored(bus, VERDICTS)))[0] == expected(SECOND)[0]
