"""What stands, as alerts for Alertmanager's v2 API."""

from collections.abc import Iterable
from datetime import datetime
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from batchguard_events.base import utc
from batchguard_events.text import printable
from batchguard_notifier.news import Item
from batchguard_notifier.outlets import DeliveryError, without_secrets
from batchguard_notifier.wording import headline, inert, story
from batchguard_runtime.config.notify import Route

REPEAT = 60  # Alertmanager forgets its alerts when it restarts
LIFETIME = 86400  # so that a notifier that is down does not pass for a node that is well
PATH = "/api/v2/alerts"
NODE_ALERTS = {
    "black-hole": ("BatchguardBlackHole", "critical"),
    "suspect": ("BatchguardSuspectNode", "warning"),
    "cleared": ("BatchguardClearedButDrained", "warning"),
}
NOTICE_SEVERITIES = {"cluster-failure": "critical", "broken-workload": "info", "pause": "info"}


class Alert(Struct, rename="camel"):
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_at: datetime
    ends_at: datetime


def alerts(firing: Iterable[Item], ended: Iterable[Item], now: float) -> list[Alert]:
    """A case that was replaced by one with the same labels has not ended."""
    found = [alert(item, now, now) for item in ended]
    found += [alert(item, now, now + LIFETIME) for item in firing]
    return list({tuple(each.labels.items()): each for each in found}.values())


def alert(item: Item, now: float, ends: float) -> Alert:
    subject = inert(printable(item.subject))
    if item.about_node:
        name, severity = NODE_ALERTS[item.state]
        about = {"node": subject, "state": item.state}
    else:
        name = f"Batchguard{item.kind.title().replace('-', '')}"
        severity = NOTICE_SEVERITIES.get(item.kind, "warning")
        about = {"about": subject}
    labels = {"alertname": name, "severity": severity, "cluster": item.cluster, "kind": item.kind}
    annotations = {"summary": headline([item]), "description": story(item), "outcome": item.outcome}
    return Alert(
        {key: value for key, value in (labels | about).items() if value},
        {key: inert(value) for key, value in annotations.items() if value},
        min(item.at, utc(now - 1)),
        utc(ends),
    )


def endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(path=parts.path.rstrip("/").removesuffix(PATH) + PATH).geturl()
    except ValueError:
        pass
    raise DeliveryError("the URL must be like http://host:9093")


async def post(route: Route, batch: list[Alert]) -> None:
    import httpx

    url, headers = route.read_url(), {"Content-Type": "application/json"}
    try:
        async with httpx.AsyncClient(timeout=10, headers=headers) as client:
            answer = await client.post(endpoint(url), content=msgspec.json.encode(batch))
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        cause = without_secrets(str(error) or type(error).__name__, url)
        raise DeliveryError(f"cannot reach Alertmanager: {cause}") from None
    if not answer.is_success:
        raise DeliveryError(f"Alertmanager answers with status {answer.status_code}")
