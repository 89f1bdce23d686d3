"""Where messages for people go: to an Apprise URL, or to the log."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol, cast
from urllib.parse import unquote

import structlog

from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable
from batchguard_notifier.news import Message
from batchguard_notifier.wording import inert
from batchguard_runtime.config.notify import Route

if TYPE_CHECKING:
    from apprise import NotifyBase
    from apprise.plugins.email import NotifyEmail

MAX_SETBACKS = 6  # retries for a recipient while the others have the mail
log = structlog.get_logger()

# Their log lines quote URLs.
for library in ("apprise", "urllib3", "httpx", "httpcore"):
    logging.getLogger(library).propagate = False
    logging.getLogger(library).addHandler(logging.NullHandler())


class DeliveryError(BatchguardError):
    """The destination did not take the message. The text holds no secret."""


class Outlet(Protocol):
    async def send(self, message: Message) -> None: ...


class LogOutlet:
    async def send(self, message: Message) -> None:
        log.info(message.title, text=message.body)


class AppriseOutlet:
    def __init__(self, route: Route) -> None:
        self._route = route
        # A thread of its own, so that a destination that hangs takes no one else's.
        self._thread = ThreadPoolExecutor(1)
        self._message: Message | None = None
        self._reached: set[object] = set()
        self._setbacks = 0

    async def send(self, message: Message) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._send, message)

    def _send(self, message: Message) -> None:
        url = self._route.read_url()
        service = apprise_service(url)
        if service.service_name == "E-Mail":
            cause = self._mail(cast("NotifyEmail", service), message)
        else:
            cause = refusal(
                service, Message(inert(message.title), inert(message.body), message.tone)
            )
        if cause:
            raise DeliveryError(f"{service.service_name}: {without_secrets(cause, url)}")

    def _mail(self, service: "NotifyEmail", message: Message) -> str | None:
        """One recipient at a time, so that a bad address does not flood the others with retries."""
        if message != self._message:
            self._message, self._reached = message, set()
        everyone, cause = service.targets, None
        for recipient in everyone:
            if recipient not in self._reached:
                service.targets = [recipient]
                if refused := refusal(service, message):
                    cause = refused
                else:
                    self._reached.add(recipient)
        self._setbacks += bool(cause and self._reached)
        if cause and not (self._reached and self._setbacks > MAX_SETBACKS):
            return cause
        if cause:
            missed = [address for _, address in set(everyone) - self._reached]
            log.error("gave up on some recipients", title=message.title, recipients=missed)
        self._message, self._setbacks = None, 0
        return None if everyone else "the URL names no valid recipient"


def refusal(service: "NotifyBase", message: Message) -> str | None:
    from apprise import Apprise

    result = Apprise(service).notify(message.body, message.title, message.tone, body_format="text")
    return None if result else " ".join(entry.message for entry in result.logs()) or "refused"


def apprise_service(url: str) -> "NotifyBase":
    from apprise import Apprise, AppriseAsset, OverflowMode

    asset = AppriseAsset(app_id="batchguard", app_desc="batchguard", async_mode=False)
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        hint = ': for Alertmanager, add via = "alertmanager"' * url.startswith("http")
        raise DeliveryError(f"Apprise does not accept the URL{hint}")
    if service.overflow_mode == OverflowMode.UPSTREAM:  # or it would be refused for ever
        service.overflow_mode = OverflowMode.TRUNCATE
    return service


def without_secrets(text: str, url: str) -> str:
    """Any part of the URL may be a token, even its host."""
    parts = re.split(r"[?&][^=&]*=|[/:@?#&]", url.partition("://")[2])
    secrets = {form for part in parts for form in (part, unquote(part)) if len(form) > 3}
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return printable(text)[:300]
