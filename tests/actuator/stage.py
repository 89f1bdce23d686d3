"""A running actuator on a real broker, for tests written as timelines."""

import asyncio
import time
from contextlib import asynccontextmanager
from uuid import uuid4

from batchguard_actuator.books import Books
from batchguard_actuator.ledger import Case, Request, Wish
from batchguard_actuator.service import serve
from batchguard_runtime.formats import decoder
from batchguard_runtime.layout import ACTIONS, VERDICTS
from tests.actuator.farm import verdict
from tests.support.broker import eventually, serving


class Stage:
    def __init__(self, bus, after=0):
        self.bus = bus
        self.books = Books(bus, "main")
        self.after = after

    async def _next(self):
        return await self.bus.message(ACTIONS.name, ACTIONS.subject(), self.after)

    async def hears(self, *expected):
        """The next event of the audit trail, which has this action, result and cause."""
        message = await eventually(self._next)
        self.after = message.seq
        event = decoder(ACTIONS.event).decode(message.data)
        if expected:
            assert (event.action, event.result, event.cause)[: len(expected)] == expected, event
        return event

    async def stays_quiet(self, seconds=0.3):
        async def handled():
            info = await self.bus.js.consumer_info(VERDICTS.name, "actuator-main")
            return not info.num_pending and not info.num_ack_pending

        await eventually(handled)
        await asyncio.sleep(seconds)
        assert await self._next() is None

    async def says(self, node, state="black-hole", **how):
        await self.bus.publish(verdict(node, state, **how), id=uuid4().hex)

    async def drains(self, node, **how):
        await self.says(node, **how)
        return await self.hears("drain", "done")

    async def refuses(self, node, cause, **how):
        await self.says(node, **how)
        return await self.hears("drain", "refused", cause)

    async def asks_release(self, node):
        wish = Wish("operator", "ada@head", uuid4().hex)
        request = Request(Case(node, f"{node}-1", 0), wish, time.time() + 30)
        await self.books.write(lambda ledger, now: ledger.requests.update({wish.id: request}))


@asynccontextmanager
async def acting(broker, cluster, **others):
    config = broker.config(clusters={"main": cluster, **others})
    async with serving(serve, config, "actuator") as context:
        stage = Stage(context.bus, await context.bus.last_sequence(ACTIONS))
        stage.context = context
        yield stage
