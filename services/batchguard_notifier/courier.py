"""One route at work. Each keeps its own place in the streams, so none waits for another."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial

import msgspec
import structlog
from msgspec import Struct, field
from prometheus_client import Counter, Gauge

from batchguard_events.errors import BatchguardError
from batchguard_notifier import alertmanager, wording
from batchguard_notifier.bulletins import Board
from batchguard_notifier.desk import HOUR, Desk
from batchguard_notifier.feed import findings
from batchguard_notifier.news import Item
from batchguard_notifier.outlets import Outlet
from batchguard_runtime.config.notify import Route
from batchguard_runtime.formats import UNDECODABLE
from batchguard_runtime.service import Context
from batchguard_runtime.store import DamagedError, Expendable, Large, Parts

POLL = 1.0
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
GRACE = 5  # for a message on its way when the service stops
LOOK_BACK = 24 * HOUR  # what a new route is told of the time before it

SENT = Counter("batchguard_notifications_sent", "Messages that a destination took.", ["route"])
FAILED = Counter("batchguard_notifications_failed", "Attempts to send that failed.", ["route"])
PENDING = Gauge("batchguard_notifications_pending", "Findings that wait to be sent.", ["route"])
log = structlog.get_logger()

Errand = Callable[[], Awaitable[None]]


class Memory(Struct):
    created: float = field(default_factory=time.time)
    positions: dict[str, int] = {}
    desk: Desk = field(default_factory=Desk)


class Courier:
    """Stores what it has heard before it sends, and forgets it only after: at least once."""

    def __init__(self, context: Context, name: str, route: Route) -> None:
        self.name = name
        self.route = route
        self.bus = context.bus
        self.settings = context.config.notify
        self.memory = Memory()
        self._index = Expendable(self.bus, "notifier", f"route.{name}", Parts)
        self._parts = Large(self.bus, "notifier", f"desk.{name}")
        self._revision = 0
        self._pause = FIRST_PAUSE
        self._retry_at = 0.0
        SENT.labels(name), FAILED.labels(name)

    @property
    def desk(self) -> Desk:
        return self.memory.desk

    def errands(self, now: float) -> Iterator[Errand]:
        """What is due by `now`. Each sends something and takes it off the desk."""
        raise NotImplementedError

    async def run(self) -> None:
        await self._load()
        try:
            while True:
                await self._listen()
                if time.monotonic() >= self._retry_at:
                    await self._deliver(time.time())
                PENDING.labels(self.name).set(len(self.desk.news) + len(self.desk.backlogs))
                await asyncio.sleep(min(POLL, max(0.1, self.settings.group_seconds)))
        finally:
            PENDING.labels(self.name).set(0)

    async def finish(self) -> None:
        """Send all that is left, without waiting for more: the end of `run --once`."""
        await self._load()
        while True:
            await self._listen()
            more = self.desk.full
            for key in [] if more else list(self.desk.waiting):
                self.desk.stop_waiting(key, time.time())
            if not await self._deliver(time.time() + 2 * HOUR) or not more:
                return

    async def _listen(self) -> None:
        desk, positions = self.desk, self.memory.positions
        before = dict(positions)
        if desk.full:
            return
        async with aclosing(findings(self.bus, positions)) as heard:
            async for event, stored in heard:
                if not self.route.wants(event.cluster, "", ""):
                    continue
                if stored < self.memory.created - LOOK_BACK:
                    desk.recall(event, stored)
                else:
                    desk.hear(event, stored, time.time())
                if desk.full:
                    break
            else:
                desk.tick(time.time(), self.settings)
        await self.collect()
        if positions != before:
            await self._save()

    async def collect(self) -> None:
        """Add news from other sources than the streams."""

    async def _deliver(self, now: float) -> bool:
        for errand in list(self.errands(now)):
            attempt = asyncio.create_task(self._attempt(errand))
            try:
                if not await asyncio.shield(attempt):
                    return False
            except asyncio.CancelledError:
                asyncio.get_running_loop().call_later(GRACE, attempt.cancel)
                while not attempt.done():
                    with suppress(asyncio.CancelledError):  # we are told again each second
                        await asyncio.wait([attempt])
                raise
        return True

    async def _attempt(self, errand: Errand) -> bool:
        await self._save()  # fails, and so stops us, if a replica has taken over
        try:
            await errand()
        except Exception as error:  # whatever it is, the other routes go on
            # Only our own errors are known to hold no secret.
            cause = str(error) if isinstance(error, BatchguardError) else type(error).__name__
            FAILED.labels(self.name).inc()
            log.warning("cannot notify", route=self.name, cause=cause, retry_in=self._pause)
            self._retry_at = time.monotonic() + self._pause
            self._pause = min(self._pause * 2, LONGEST_PAUSE)
            return False
        SENT.labels(self.name).inc()
        self._pause = FIRST_PAUSE
        await self._save()
        return True

    async def _load(self) -> None:
        parts, self._revision = await self._index.get()
        try:
            if parts:
                self.memory = msgspec.msgpack.decode(await self._parts.read(parts), type=Memory)
        except (DamagedError, *UNDECODABLE) as error:  # better to repeat a day than to fall silent
            log.error("starting afresh", route=self.name, cause=str(error))

    async def _save(self) -> None:
        parts = await self._parts.write(msgspec.msgpack.encode(self.memory))
        self._revision = await self._index.put(parts, self._revision)
        await self._parts.drop_before(parts)

    def wants(self, item: Item) -> bool:
        return self.route.wants(item.cluster, item.state, item.kind)


class MessageCourier(Courier):
    def __init__(self, context: Context, name: str, route: Route, outlet: Outlet) -> None:
        super().__init__(context, name, route)
        self._outlet = outlet
        self._board = Board(context.bus)

    async def collect(self) -> None:
        for item in await self._board.since(self.memory.positions):
            recent = item.at.timestamp() > self.memory.created - 60
            if recent and self.desk.first_time(item.key, item.at.isoformat()):
                self.desk.reports[item.key] = item

    def errands(self, now: float) -> Iterator[Errand]:
        desk = self.desk
        desk.ended.clear()
        desk.news = {key: item for key, item in desk.news.items() if self.wants(item)}
        desk.reports = {key: item for key, item in desk.reports.items() if self.wants(item)}
        if desk.news_due(self.settings) <= now:
            for cluster in dict.fromkeys(item.cluster for item in desk.news.values()):
                keys = [key for key, item in desk.news.items() if item.cluster == cluster]
                yield partial(self._tell, desk.news, keys)
        for cluster, backlog in list(desk.backlogs.items()):
            if not any(self.route.wants(cluster, state, "") for state in backlog.counts):
                del desk.backlogs[cluster]
            elif desk.backlog_due(cluster, self.settings) <= now:
                yield partial(self._summarise, cluster)
        for key in desk.reports:
            yield partial(self._tell, desk.reports, [key])

    async def _tell(self, tray: dict[str, Item], keys: list[str]) -> None:
        await self._outlet.send(wording.message([tray[key] for key in keys]))
        for key in keys:
            del tray[key]

    async def _summarise(self, cluster: str) -> None:
        await self._outlet.send(wording.summary(cluster, self.desk.backlogs[cluster]))
        del self.desk.backlogs[cluster]


class AlertCourier(Courier):
    _posted = 0.0

    def errands(self, now: float) -> Iterator[Errand]:
        desk = self.desk
        desk.backlogs.clear()
        # Alertmanager does its own grouping, so news does not wait here.
        changed = desk.news or any(case.key not in desk.waiting for case in desk.ended)
        if changed or not 0 <= now - self._posted < alertmanager.REPEAT:
            told = (case for key, case in desk.cases.items() if key not in desk.waiting)
            firing = [case for case in told if case.stands and self.wants(case)]
            ended = [case for case in desk.ended if self.wants(case)]
            # A case goes on firing until its successor has heard what was done.
            firing += [case for case in ended if case.key in desk.waiting]
            if batch := alertmanager.alerts(firing, ended, time.time()):
                yield partial(self._post, batch)
            else:
                self._done()

    async def _post(self, batch: list[alertmanager.Alert]) -> None:
        await alertmanager.post(self.route, batch)
        self._done()

    def _done(self) -> None:
        self._posted = time.time()
        self.desk.news.clear()
        self.desk.ended = [case for case in self.desk.ended if case.key in self.desk.waiting]
