"""The example subscriber, with no more rights than the manual gives it."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from batchguard_runtime.connection import connect
from batchguard_runtime.layout import VERDICTS
from tests.notifier.findings import verdict
from tests.support.broker import Broker, eventually

ROOT = Path(__file__).parents[2]


def documented_permissions():
    account = (ROOT / "deploy/nats/accounts.conf").read_text().partition("user: tickets")[2]
    lists = re.findall(r"(publish|subscribe): \[(.*?)\]", account, re.S)[:2]
    return {verb: re.findall(r'"(.*?)"', subjects) for verb, subjects in lists}


@asynccontextmanager
async def subscriber(broker):
    login = {"NATS_URL": broker.url, "NATS_USER": "tickets", "NATS_PASSWORD": "b"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, ROOT / "examples/subscriber.py",
        env=os.environ | login, stdout=asyncio.subprocess.PIPE,
    )  # fmt: skip
    try:
        yield lambda: asyncio.wait_for(process.stdout.readline(), 30)
    finally:
        process.kill()
        await process.wait()


async def test_it_prints_black_holes_and_resumes_where_it_stopped(tmp_path):
    users = [
        {"user": "admin", "password": "a"},
        {"user": "tickets", "password": "b", "permissions": documented_permissions()},
    ]
    (tmp_path / "password").write_text("a")
    login = {"user": "admin", "password_file": str(tmp_path / "password")}
    with Broker(tmp_path / "broker", authorization={"users": users}) as broker:
        async with connect(broker.config(broker=login), "detector") as bus:

            async def acknowledged():
                return not (await bus.js.consumer_info(VERDICTS.name, "tickets")).num_ack_pending

            await bus.publish(verdict("wn01", "suspect"))
            await bus.publish(first := verdict("wn02"))
            async with subscriber(broker) as line:
                assert await line() == f"main\twn02/1\t{first.reason}\n".encode()
                await eventually(acknowledged)
            await bus.publish(verdict("wn03"))
            async with subscriber(broker) as line:
                assert (await line()).startswith(b"main\twn03/1\t")
