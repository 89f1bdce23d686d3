"""What version 1 stored must stay readable: never edit the samples, add the next version's."""

import asyncio
import json
import zlib
from base64 import b64encode
from pathlib import Path

import msgspec
import pytest

from batchguard_actuator.books import Books
from batchguard_detection.detector import Detector
from batchguard_detection.settings import Settings
from batchguard_detector.session import Session
from batchguard_ingest.journal import Journal
from batchguard_ingest.watch import Watch
from batchguard_notifier.bulletins import Board, Bulletins
from batchguard_notifier.service import couriers
from batchguard_runtime.connection import connect
from batchguard_runtime.formats import NewerFormatError
from batchguard_runtime.layout import JOBS, key_subject, stream_of
from batchguard_runtime.leases import Table, share
from batchguard_runtime.service import Context
from batchguard_runtime.sources import source_status
from batchguard_runtime.store import DamagedError, Stored

SAMPLES = Path(__file__).parent.parent / "fixtures" / "stored" / "v1"
ROUTE = "route.builtin/log"


def sample(name):
    return (SAMPLES / name).read_bytes()


def within(frozen, read):
    """Nothing that was stored is lost or changed. Fields may have been added since."""
    if isinstance(frozen, dict):
        return all(key in read and within(value, read[key]) for key, value in frozen.items())
    if isinstance(frozen, list):
        return len(frozen) == len(read) and all(map(within, frozen, read))
    return frozen == read


def holds(value, name):
    frozen = json.loads(sample(name))
    return within(frozen.get("value", frozen), json.loads(msgspec.json.encode(value)))


@pytest.fixture
async def context(broker):
    config = broker.config(clusters={"main": {"scheduler": "slurm", "source": "log"}})
    async with connect(config, "actuator") as bus:
        yield Context(config, bus)


async def put(context, owner, key, name):
    await context.bus.send(key_subject(owner, key), sample(name))


async def put_large(context, owner, key, data):
    await context.bus.send(key_subject(owner, f"{key}.frozen.0"), zlib.compress(data))


async def test_the_read_position(context):
    await put_large(context, "ingest", "progress.main", sample("progress.json"))
    await put(context, "ingest", "progress.main", "parts.json")
    journal = Journal(context.bus, "main")
    await journal.load()
    assert holds(journal.progress, "progress.json")


async def test_the_read_position_on_a_batch(context):
    for data in sample("position.json"), b'{"version": 2, "offset": "elsewhere"}':
        header = {"Batchguard-Position": b64encode(data).decode()}
        await context.bus.send(JOBS.subject("main"), b"", header)
    journal = Journal(context.bus, "main")
    with pytest.raises(NewerFormatError):
        async for _ in journal.unsaved():
            pass
    assert holds(journal.progress.position, "position.json")


async def test_the_checkpoint_and_its_snapshot(context):
    await put_large(context, "detector", "snapshot.main", Detector("main", Settings()).snapshot())
    await put(context, "detector", "checkpoint.main", "checkpoint.json")
    session = Session(context.bus, "main", Settings())
    checkpoint, _ = await session._stored.get()
    assert holds(checkpoint, "checkpoint.json")
    assert Detector.restore("main", Settings(), await session._snapshots.read(checkpoint.snapshot))


async def test_the_ledger(context):
    await put(context, "actuator", "ledger.main", "ledger.json")
    assert holds(await Books(context.bus, "main").read(), "ledger.json")


async def test_a_damaged_ledger_is_kept_for_a_person(context):
    await context.bus.send(key_subject("actuator", "ledger.main"), sample("ledger.json")[:-9])
    with pytest.raises(DamagedError):
        await Books(context.bus, "main").read()


async def test_what_a_route_has_yet_to_say(context):
    await put_large(context, "notifier", "desk.builtin/log", sample("route.msgpack"))
    await put(context, "notifier", ROUTE, "parts.json")
    (courier,) = couriers(context)
    await courier._load()
    read = msgspec.msgpack.decode(msgspec.msgpack.encode(courier.memory))
    assert within(msgspec.msgpack.decode(sample("route.msgpack")), read)
    assert [item.outcome for item in courier.desk.news.values()] == ["drained"]


async def test_the_small_values(context):
    await put(context, "ingest", "status.main", "status.json")
    assert holds(await source_status(context.bus, "main"), "status.json")
    for key, kind in ("leases", Table), ("bulletins", Bulletins):
        await put(context, "notifier", key, f"{key}.json")
        assert holds((await Stored(context.bus, "notifier", key, kind).get())[0], f"{key}.json")


USES = {
    "ingest/progress.main": lambda c: Journal(c.bus, "main").load(),
    "ingest/status.main": lambda c: Watch(c.bus, "main", c.config.clusters["main"]).load(),
    "detector/checkpoint.main": lambda c: Session(c.bus, "main", Settings()).run(),
    "detector/leases": lambda c: share(c, "detector", [], print),
    "actuator/ledger.main": lambda c: Books(c.bus, "main").read(),
    f"notifier/{ROUTE}": lambda c: couriers(c)[0].run(),
    "notifier/bulletins": lambda c: Board(c.bus).post([], due=1),
}


@pytest.mark.parametrize("key", USES)
async def test_a_newer_version_is_refused_and_not_overwritten(context, key):
    subject, newer = key_subject(*key.split("/", 1)), b'{"version": 2, "shape": ["new"]}'
    await context.bus.send(subject, newer)
    with pytest.raises(NewerFormatError, match="upgrade"):
        await asyncio.wait_for(USES[key](context), 20)
    assert (await context.bus.message(stream_of(subject), subject)).data == newer
