"""Reaching the broker: the one in the config, or else the private one of `batchguard run`.

    async with connect(config) as bus:      # in an operator's command
        ...

Raises BrokerError, one clear line, if it is not there. Once connected, outages are ridden out.
"""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import structlog
from nats.aio.client import Client
from nats.js.api import StreamConfig
from nats.js.errors import APIError, NotFoundError

from batchguard_runtime.bus import BrokerError, Bus
from batchguard_runtime.config import Broker, Config
from batchguard_runtime.config.broker import Role
from batchguard_runtime.cursor import TRANSIENT
from batchguard_runtime.layout import inbox, stream_configs
from batchguard_runtime.private import find_private
from batchguard_runtime.service import cancel

OPERATOR_PATIENCE = 8
log = structlog.get_logger()


def named_urls(broker: Broker) -> list[str]:
    urls = os.environ.get("BATCHGUARD_NATS_URL") or broker.url
    return urls.replace(",", " ").split() if isinstance(urls, str) else list(urls)


@asynccontextmanager
async def connect(config: Config, role: Role = "operator") -> AsyncIterator[Bus]:
    """A service also sets up the streams that are missing, or waits for one that may."""
    if urls := named_urls(config.broker):
        login = _login(config.broker, role)
    else:
        private = find_private(config.state_dir)
        urls, login = [private.url], {"user": private.user, "password": private.password}
    back = asyncio.Event()
    client = await _dial(urls, role, login, back)
    bus = Bus(client, OPERATOR_PATIENCE if role == "operator" else None)

    async def set_up() -> None:
        for wanted in stream_configs(config.broker) if role != "operator" else ():
            await _set_up(bus, wanted, role)

    async def keep_set_up() -> None:
        while await back.wait():  # it may have come back without its store
            back.clear()
            log.info("the broker is back")
            try:
                await set_up()
            except BrokerError as error:
                log.error(str(error))

    keeper = asyncio.create_task(keep_set_up())
    try:
        await set_up()
        yield bus
    finally:
        await cancel(keeper)
        with suppress(*TRANSIENT):
            await asyncio.wait_for(client.close(), 2)


def _login(broker: Broker, role: Role) -> dict[str, Any]:
    own = broker.users.get(role, broker)

    def setting(key: str) -> Any:
        given = os.environ.get(f"BATCHGUARD_NATS_{key.upper()}")
        return given or getattr(own, key, None) or getattr(broker, key, None)

    login = {"user": setting("user"), "password": setting("password")}
    try:
        if not login["password"] and (file := setting("password_file")):
            login["password"] = Path(file).read_text("utf-8-sig").strip()
        if file := setting("creds_file"):
            Path(file).read_bytes()
            login["user_credentials"] = str(file)
        if setting("tls_ca") or setting("tls_cert"):
            file = setting("tls_ca")
            login["tls"] = tls = ssl.create_default_context(cafile=file)
            if file := setting("tls_cert"):
                tls.load_cert_chain(file, setting("tls_key"))
    except (OSError, UnicodeDecodeError) as error:
        raise BrokerError(f"cannot use {file}: {getattr(error, 'strerror', error)}") from None
    return login


async def _dial(urls: list[str], role: Role, login: dict[str, Any], back: asyncio.Event) -> Client:
    client, errors = Client(), list[Exception]()
    hosts = ", ".join(url.rpartition("@")[2] for url in urls)  # without a password

    async def on_error(error: Exception) -> None:
        if client.is_connected and role != "operator" and repr(errors[-1:]) != repr([error]):
            log.warning("broker error", cause=str(error))
        errors[:] = [error]

    async def on_reconnect() -> None:
        if role != "operator":
            back.set()

    try:
        if not all(urlsplit(url if "//" in url else f"//{url}").hostname for url in urls):
            raise ValueError("not a URL like nats://host:4222")
        await client.connect(
            [url if "//" in url else f"nats://{url}" for url in urls],
            name=f"batchguard-{role}",
            inbox_prefix=inbox(role),
            error_cb=on_error,
            reconnected_cb=on_reconnect,
            max_reconnect_attempts=2,
            reconnect_time_wait=0.5,  # type: ignore[arg-type]
            ping_interval=5,
            **login,
        )
    except (*TRANSIENT, ValueError) as error:
        cause = _in_words(errors[-1] if errors else error)
        raise BrokerError(f"cannot reach the broker at {hosts}: {cause}") from None
    client.options["max_reconnect_attempts"] = -1
    return client


def _in_words(error: Exception) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "Connection refused"
    if isinstance(error, ConnectionError):  # its reason is often lost when it hangs up
        return "it hung up: check the login and the TLS settings"
    if "Authorization" in str(error):
        return "it refuses the login"
    return str(error) or "no answer"


async def _set_up(bus: Bus, wanted: StreamConfig, role: Role) -> None:
    def limits(config: StreamConfig) -> object:
        return config.max_age or 0, config.max_bytes, config.num_replicas

    async def attempt() -> None:
        try:
            found = (await bus.js.stream_info(wanted.name or "")).config
        except NotFoundError:
            found = None
        try:
            if not found:
                await bus.js.add_stream(wanted)
            elif role == "actuator" and limits(found) != limits(wanted):
                await bus.js.update_stream(wanted)
        except APIError as error:
            if error.code == 500 and error.err_code in (10047, 10074):  # no room; not clustered
                raise BrokerError(
                    f"the broker refuses {wanted.name}: {error.description}"
                    " (see replicas and retention under [broker])"
                ) from None
            raise

    await bus.retry(f"set up {wanted.name} (is JetStream on?)", attempt)
