"""Separate processes on a real broker. Only Torque's commands are stand-ins."""

import json
import signal

from batchguard_events.jobs import JobFinished
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import JOBS, SERVICES, permissions
from batchguard_simulation.formats import torque
from tests.support.broker import Broker, eventually, stored
from tests.support.services import NODES, Deployment, FakeTorque, append, black_hole, mail_server

CLUSTER = '[clusters.main]\nscheduler = "torque"\nsource = "job.log"\ndrain = true\n'


async def finished_ids(bus):
    return [event.id for event in await stored(bus, JOBS) if isinstance(event, JobFinished)]


async def test_a_log_becomes_a_drain_and_a_mail_with_each_service_confined(tmp_path):
    users = [
        {"user": role, "password": f"{role}-secret", "permissions": permissions(role)}
        for role in SERVICES
    ]
    (log := tmp_path / "job.log").touch()
    with (
        Broker(tmp_path / "broker", authorization={"users": users}) as broker,
        mail_server() as mail,
    ):
        port, messages = mail
        url = f"mailto://127.0.0.1:{port}?from=batchguard@example.org&to=ops@example.org"
        notify = f'[notify]\ngroup_seconds = 0.2\n[notify.routes.ops]\nurl = "{url}"\n'
        with Deployment(tmp_path, broker, CLUSTER + notify) as site:
            scheduler = FakeTorque(site, NODES)
            services = {
                role: site.start(
                    role,
                    env={
                        "BATCHGUARD_NATS_USER": role,
                        "BATCHGUARD_NATS_PASSWORD": f"{role}-secret",
                    },
                )
                for role in ("actuator", "ingest", "detector", "notifier")
            }
            await eventually(lambda: all(service.healthy() for service in services.values()), 90)
            runs = black_hole()
            append(log, torque.log(runs))

            (change,) = await eventually(scheduler.changes)
            assert (change[0], change[-1]) == ("-o", "wn03")
            assert "batchguard" in change[2]
            await eventually(lambda: [m for m in messages if "wn03" in m["Subject"]])
            assert services["ingest"].metric("batchguard_jobs_total") == len(runs)
            assert services["detector"].metric("batchguard_verdicts_total", state="black-hole")
            before = len(messages)
            services["notifier"].process.send_signal(signal.SIGUSR1)
            await eventually(lambda: len(messages) > before)

            for service in services.values():
                assert service.stop() == 0
                assert "secret" not in service.stderr.read_text()
                assert all(json.loads(line) for line in service.stderr.read_text().splitlines())
            assert len(scheduler.changes()) == 1


async def test_kills_of_two_ingests_and_the_broker_lose_and_repeat_nothing(broker, tmp_path):
    (log := tmp_path / "job.log").touch()
    runs = black_hole()
    lines = [torque.end_line(run) for run in runs]
    with Deployment(tmp_path, broker, CLUSTER) as site:
        ingests = [site.start("ingest"), site.start("ingest")]
        async with connect(site.config, "actuator") as bus:
            append(log, lines[:100])
            await eventually(lambda: finished_ids(bus))
            (holder,) = [each for each in ingests if each.logged("took over")]
            append(log, lines[100:200])
            holder.kill()
            log.rename(tmp_path / "job.log.1")
            append(log, lines[200:300])
            broker.restart()
            append(log, lines[300:])

            async def all_there():
                return len(await finished_ids(bus)) >= len(runs)

            await eventually(all_there)
            assert await finished_ids(bus) == [f"{run.number}.ce01.example.org" for run in runs]
