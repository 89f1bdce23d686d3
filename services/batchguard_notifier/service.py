"""The notifier service."""

import asyncio
import time
from contextlib import suppress

import structlog

from batchguard_events.base import utc
from batchguard_events.errors import BatchguardError
from batchguard_notifier.alertmanager import endpoint
from batchguard_notifier.bulletins import Board, last_due, start_up
from batchguard_notifier.courier import AlertCourier, Courier, MessageCourier
from batchguard_notifier.news import Item
from batchguard_notifier.outlets import AppriseOutlet, LogOutlet, apprise_service
from batchguard_runtime.config.notify import Route
from batchguard_runtime.leases import share
from batchguard_runtime.service import Context, together

DAY = 86400
LOOK_AT_CLOCK = 30
MAX_REPORT = 20_000  # characters
log = structlog.get_logger()


async def serve(context: Context) -> None:
    await asyncio.to_thread(check_routes, context.config.notify.routes)

    async def deliver(lease: str) -> None:
        await together(*(courier.run() for courier in couriers(context)))

    # One lease for all routes: sharing them out would move a route in the middle of a message.
    delivering = share(context, "notifier", ["routes"], deliver)
    if context.once:
        await delivering
        await together(*(courier.finish() for courier in couriers(context)))
    else:
        await together(delivering, context.until_stopped(write_bulletins(context)))


def check_routes(routes: dict[str, Route]) -> None:
    for name, route in routes.items():
        try:
            (endpoint if route.via == "alertmanager" else apprise_service)(route.read_url())
        except BatchguardError as error:
            raise BatchguardError(f"notify.routes.{name}: {error}") from None


def couriers(context: Context) -> list[Courier]:
    routes = context.config.notify.routes
    found: list[Courier] = [
        AlertCourier(context, name, route)
        if route.via == "alertmanager"
        else MessageCourier(context, name, route, AppriseOutlet(route))
        for name, route in routes.items()
    ]
    if not any(route.via == "apprise" for route in routes.values()):
        found.append(MessageCourier(context, "builtin/log", Route(url="log"), LogOutlet()))
    return found


async def write_bulletins(context: Context) -> None:
    board, settings = Board(context.bus), context.config.notify
    if settings.start_up:
        await board.post_start(start_up(context.config, time.time()))
    while True:
        now = time.time()
        due = last_due(settings.report_time, now)
        daily = settings.daily_report and await board.reported(now) < due
        if daily or context.report_asked.is_set():
            context.report_asked.clear()
            try:
                await board.post(await statistics(context, now), due if daily else None)
            except Exception:  # alerts matter more
                log.exception("cannot write the report")
        with suppress(TimeoutError):
            await asyncio.wait_for(context.report_asked.wait(), LOOK_AT_CLOCK)


async def statistics(context: Context, now: float) -> list[Item]:
    from batchguard_notifier.report import as_text, clusters_with_jobs, gather

    items = []
    for cluster in context.config.clusters or await clusters_with_jobs(context.bus):
        text = as_text(await gather(context.bus, cluster, utc(now - DAY)))
        if len(text) > MAX_REPORT:
            text = text[:MAX_REPORT].rpartition("\n")[0] + "\n\nFor the rest: batchguard report"
        items.append(Item(cluster, "", "report", "statistics", utc(now), text))
    return items
