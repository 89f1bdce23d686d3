"""A test notification, for `batchguard check`."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from batchguard_events.base import utc
from batchguard_events.errors import BatchguardError
from batchguard_notifier.alertmanager import Alert, post
from batchguard_notifier.news import Message
from batchguard_notifier.outlets import AppriseOutlet
from batchguard_notifier.wording import title
from batchguard_runtime.config import Config
from batchguard_runtime.config.notify import Route

TEXT = "This is a test from batchguard check. Nothing is wrong."
FIRES_FOR = 120  # longer than Alertmanager's usual wait before it notifies


def send_test(config: Config) -> list[tuple[str, str | None]]:
    """Each route's name, and why it did not take the test, if it did not. Blocks."""
    routes = config.notify.routes
    with ThreadPoolExecutor(len(routes) or 1) as threads:
        errors = threads.map(lambda route: asyncio.run(_try(route)), routes.values())
        return list(zip(routes, errors, strict=True))


async def _try(route: Route) -> str | None:
    try:
        if route.via == "alertmanager":
            labels, now = {"alertname": "BatchguardTest", "severity": "info"}, time.time()
            await post(route, [Alert(labels, {"summary": TEXT}, utc(now), utc(now + FIRES_FOR))])
        else:
            await AppriseOutlet(route).send(Message(title("", "test"), TEXT))
    except BatchguardError as error:
        return str(error)
    return None
