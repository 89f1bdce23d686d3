"""The four services, the operator and a subscriber at work on the shipped NATS configurations."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from batchguard_runtime.layout import SERVICES
from batchguard_runtime.private import free_port
from batchguard_simulation.formats import torque
from tests.deploy.shipped import ROOT, Shipped, make_certificate, make_secrets
from tests.support.broker import eventually
from tests.support.command import batchguard
from tests.support.services import NODES, Deployment, FakeTorque, append, black_hole

CONFIG = """
[clusters.main]
scheduler = "torque"
source = "job.log"
drain = true

[notify]
group_seconds = 0.2
start_up = false

[broker]
"""


class Site(Deployment):
    def __init__(self, folder, servers, **env):
        self.log, self.server = folder / "job.log", servers[0]
        self.log.touch()
        urls = json.dumps([server.url for server in servers])
        super().__init__(folder, None, f"{CONFIG}url = {urls}\nreplicas = {len(servers)}\n")
        self.env |= env
        self.scheduler = FakeTorque(self, NODES)

    async def start_services(self):
        self.named = {}
        # Only the actuator may create the streams. The others would be refused until it has.
        for roles in (["actuator"], set(SERVICES) - {"actuator"}):
            self.named |= {role: self.start(role, env=self.server.login(role)) for role in roles}
            await eventually(lambda: all(service.healthy() for service in self.services), 90)

    async def see_a_drain(self):
        append(self.log, torque.log(black_hole()))
        (change,) = await eventually(self.scheduler.changes, 90)
        assert change[-1] == "wn03"
        notifier = self.named["notifier"]
        await eventually(lambda: notifier.metric("batchguard_notifications_sent_total"), 90)

    def operator(self, *argv, **env):
        env = self.env | self.server.login("operator") | env
        return batchguard(*argv, "--config", self.file, env=env)

    def says(self, *argv):
        done = self.operator(*argv)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def secrets(tmp_path):
    return make_secrets(tmp_path / "secrets")


async def test_everyone_works_as_their_own_user(tmp_path, secrets):
    with Shipped(tmp_path / "broker", secrets) as server, Site(tmp_path, [server]) as site:
        await site.start_services()
        await site.see_a_drain()

        login = {"NATS_USER": "tickets", "NATS_PASSWORD": server.password("tickets")}
        subscriber = await asyncio.create_subprocess_exec(
            *(sys.executable, ROOT / "examples/subscriber.py"),
            env=os.environ | login | {"NATS_URL": server.url},
            stdout=subprocess.PIPE,
        )
        try:
            assert b"wn03" in await asyncio.wait_for(subscriber.stdout.readline(), 30)
        finally:
            subscriber.kill()
            await subscriber.wait()

        for command in (["status"], ["explain", "wn03"], ["report"]):
            assert "wn03" in site.says(*command)
        for command in ("check", "pause", "resume"):
            site.says(command)
        site.says("release", "wn03")
        assert [change[0] for change in site.scheduler.changes()] == ["-o", "-c"]
        assert [service.stop() for service in site.services] == [0] * 4
        assert "Violation" not in (server.folder / "nats.log").read_text()


@pytest.mark.soak
async def test_three_servers_with_tls_outlive_one(tmp_path, secrets):
    authority, routes = make_certificate(secrets), [free_port() for _ in range(3)]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(Shipped(tmp_path / f"nats{i}", secrets, "cluster.conf", routes, i))
            for i in range(3)
        ]
        site = stack.enter_context(Site(tmp_path, servers, BATCHGUARD_NATS_TLS_CA=str(authority)))
        await site.start_services()
        servers[0].kill()
        await site.see_a_drain()
        assert "wn03" in site.says("status")


def test_tls_needs_the_right_authority(tmp_path, secrets):
    ours, other = make_certificate(secrets), make_certificate(tmp_path / "other")
    with Shipped(tmp_path / "broker", secrets, "tls.conf") as server:
        site = Site(tmp_path, [server])
        trusting = site.operator("check", BATCHGUARD_NATS_TLS_CA=str(ours))
        assert "no service has used it yet" in trusting.stdout
        doubting = site.operator("status", BATCHGUARD_NATS_TLS_CA=str(other))
        assert (doubting.returncode, "certificate" in doubting.stderr) == (1, True)
