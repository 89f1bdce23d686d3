"""A real nats-server. A folder's conftest.py imports the fixture:

from tests.support.broker import broker  # noqa: F401

async def test_it(broker):
    async with serving(serve, broker.config(clusters={"main": {...}}), "actuator") as context:
        await context.bus.publish(verdict)
        await eventually(lambda: ...)
"""

import asyncio
import inspect
import json
import socket
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
import pytest

from batchguard_runtime import private
from batchguard_runtime.config import Config
from batchguard_runtime.connection import connect
from batchguard_runtime.private import server_program
from batchguard_runtime.service import Context

_given = set()


def free_port():
    """Never the same one twice: a port looks free while its server is down, or yet to start."""
    while (port := private.free_port()) in _given:
        pass
    _given.add(port)
    return port


class Broker:
    """`settings` are added to the server's config: users, TLS, a cluster."""

    def __init__(self, folder, store=None, **settings):
        self.folder = folder
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)
        jetstream = {"store_dir": str(store or folder), "max_file_store": 2**40}
        settings = {"listen": f"127.0.0.1:{self.port}", "jetstream": jetstream, **settings}
        (folder / "nats.conf").write_text(json.dumps(settings, indent=1))

    def start(self):
        argv = [server_program(), "-c", self.folder / "nats.conf", "-l", self.folder / "nats.log"]
        self.process = subprocess.Popen(argv)
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.02)
        raise AssertionError(f"nats-server did not start: see {self.folder}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()

    def config(self, **table):
        """A Config for this broker, from what the TOML file would hold."""
        table["broker"] = {"url": self.url, **table.get("broker", {})}
        table = {"state_dir": str(self.folder / "state"), **table}
        return msgspec.convert(table, Config, dec_hook=lambda kind, value: Path(value))


class BrokerCluster:
    """Three servers."""

    def __init__(self, folder):
        ports = [free_port() for _ in range(3)]
        routes = [f"nats://127.0.0.1:{port}" for port in ports]
        self.servers = {
            name: Broker(
                folder / name,
                server_name=name,
                cluster={"name": "test", "listen": f"127.0.0.1:{port}", "routes": routes},
            )
            for name, port in zip("abc", ports, strict=True)
        }
        self.url = ",".join(server.url for server in self.servers.values())

    def __enter__(self):
        for server in self.servers.values():
            server.start()
        return self

    def __exit__(self, *error):
        for server in self.servers.values():
            server.kill()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as running:
        yield running


@asynccontextmanager
async def serving(serve, config, role, **options):
    """Runs a service in this process, and stops it as SIGTERM would."""
    async with connect(config, role) as bus:
        context = Context(config, bus, **options)
        task = asyncio.create_task(serve(context))
        try:
            yield context
        finally:
            context.stop.set()
            await asyncio.wait_for(task, 15)


async def eventually(probe, timeout=30):  # noqa: ASYNC109
    """The first true result of `probe`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        result = probe()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(0.05)


async def stored(bus, stream, cluster="*"):
    return [event async for event in bus.history(stream, cluster)]
