import asyncio
import os
import time

import msgspec
import pytest

from batchguard_events.base import utc
from batchguard_events.notices import Notice
from batchguard_runtime.bus import BrokerError, ConflictError
from batchguard_runtime.connection import connect
from batchguard_runtime.consumers import deliveries
from batchguard_runtime.formats import NewerFormatError
from batchguard_runtime.layout import NOTICES, bucket_stream
from batchguard_runtime.leases import share
from batchguard_runtime.store import Large, Stored
from tests.support.broker import eventually, serving, stored


def notice(about, cluster="main", **more):
    return Notice(cluster, "broken-workload", utc(1000), "it fails", about, **more)


@pytest.fixture
async def bus(broker):
    async with connect(broker.config(), "actuator") as connected:
        yield connected


async def test_an_event_is_stored_once_whatever_its_text(bus):
    events = [notice("a\r\nNats-Rollup: all"), notice("é"), notice("é", cluster="other")]
    for event in events * 2:
        await bus.publish(event)
    assert await stored(bus, NOTICES) == events
    assert await stored(bus, NOTICES, "other") == events[2:]
    assert [e async for e in bus.history(NOTICES, since=utc(time.time() - 60))] == events
    assert [e async for e in bus.history(NOTICES, since=utc(time.time() + 60))] == []


async def test_publishing_waits_out_an_outage(broker, bus):
    broker.kill()
    publishing = asyncio.create_task(bus.publish(notice("a")))
    await asyncio.sleep(2)
    broker.start()
    await publishing
    assert await stored(bus, NOTICES) == [notice("a")]


async def test_an_unreachable_broker_is_one_line_without_the_password(broker):
    broker.kill()
    config = broker.config(broker={"url": broker.url.replace("//", "//me:secret@")})
    with pytest.raises(BrokerError) as raised:
        async with connect(config):
            pass
    assert str(raised.value).endswith(f"at 127.0.0.1:{broker.port}: Connection refused")


async def test_compare_and_set(bus):
    value = Stored(bus, "actuator", "ledger.main", list[int])
    assert await value.get() == (None, 0)
    await asyncio.gather(*(value.update(lambda v, n=n: v.append(n), list) for n in range(8)))
    numbers, revision = await value.get()
    assert sorted(numbers) == list(range(8))
    with pytest.raises(ConflictError):
        await value.put([], revision - 1)


async def test_a_newer_value_is_refused_and_kept(bus):
    newer = Stored(bus, "actuator", "ledger.main", str, version=2)
    await newer.put("kept", 0)
    with pytest.raises(NewerFormatError):
        await Stored(bus, "actuator", "ledger.main", list[int]).update(list.clear, list)
    assert (await newer.get())[0] == "kept"


async def test_large_values_replace_each_other_and_nothing_else(bus):
    large, data = Large(bus, "detector", "snapshot.main"), os.urandom(1_500_000)
    first = await large.write(data[::-1])
    await large.drop_before(first)
    assert await large.read(first) == data[::-1]
    other = Stored(bus, "detector", "other", int)
    await other.put(7, 0)
    parts = await large.write(data)
    await large.drop_before(parts)
    assert await large.read(parts) == data
    assert (await other.get())[0] == 7
    assert (await bus.js.stream_info(bucket_stream("detector"))).state.messages == parts.count + 1


async def test_replicas_share_a_consumer_that_passes_over_junk_and_keeps_the_newer(broker, bus):
    seen = []

    async def serve(context):
        async for delivery in deliveries(context, NOTICES, "shared"):
            seen.append(delivery.event.about)
            await delivery.ack()

    config = broker.config()
    async with serving(serve, config, "notifier") as one, serving(serve, config, "notifier") as two:
        await bus.send(NOTICES.subject("main"), b"\xff{")
        await bus.send(NOTICES.subject("main"), msgspec.json.encode(notice("new", version=2)))
        for about in "abcd":
            await bus.publish(notice(about))
        await eventually(lambda: len(seen) == 4)
        assert "upgrade" in str({**one.health.problems, **two.health.problems})
    assert sorted(seen) == list("abcd")
    assert (await bus.js.consumer_info(NOTICES.name, "shared")).num_ack_pending == 1


async def test_names_are_shared_out_and_handed_back(broker):
    working = set()

    async def serve(context):
        async def work(name):
            working.add((id(context), name))
            try:
                await asyncio.Event().wait()
            finally:
                working.remove((id(context), name))

        await share(context, "detector", "abcd", work)

    def held(context):
        return {name for who, name in working if who == id(context)}

    async with serving(serve, broker.config(), "detector") as one:
        await eventually(lambda: len(held(one)) == 4)
        async with serving(serve, broker.config(), "detector") as two:
            await eventually(lambda: len(held(one)) == len(held(two)) == 2)
            assert held(one) | held(two) == set("abcd")
        await eventually(lambda: len(held(one)) == 4, timeout=5)


async def test_a_backlog_comes_in_few_requests_and_in_order(broker, bus):
    events, seen = [notice(str(number)) for number in range(450)], []
    for event in events:
        await bus.publish(event)
    sent = bus.client.stats["out_msgs"]
    assert await stored(bus, NOTICES) == events
    assert bus.client.stats["out_msgs"] - sent < 20

    async def serve(context):
        async for delivery in deliveries(context, NOTICES, "shared"):
            seen.append(delivery.event)
            await delivery.ack()

    async with serving(serve, broker.config(), "notifier") as context:
        await eventually(lambda: len(seen) == len(events))
        assert context.bus.client.stats["out_msgs"] < len(events) + 30  # the acknowledgements
    assert seen == events


async def test_a_connection_that_is_closed_for_good_is_not_waited_for(broker):
    async with connect(broker.config(), "detector") as bus:
        await bus.client.close()
        with pytest.raises(BrokerError, match="closed the connection"):
            await bus.publish(notice("a"))
