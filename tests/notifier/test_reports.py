"""Reports and crashes, with the real commands."""

import asyncio
import signal
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from datetime import time as clock

import msgspec
import pytest

from batchguard_events.jobs import Job, to_event
from batchguard_notifier.bulletins import Board, last_due
from batchguard_notifier.service import serve
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import JOBS
from batchguard_runtime.private import free_port
from tests.notifier.findings import action, verdict
from tests.support.broker import eventually, serving
from tests.support.command import BATCHGUARD, batchguard, events

DAY = 86400


@pytest.fixture
def config(tmp_path, broker, smtp):
    (path := tmp_path / "config.toml").write_text(f"""
        broker.url = "{broker.url}"
        metrics.port = {free_port()}
        clusters.main = {{scheduler = "torque", source = "log"}}
        notify = {{group_seconds = 0.2, routes.ops.url = "{smtp.url}"}}
    """)
    return path


@pytest.fixture
async def bus(broker):
    """With 30 jobs of today and 5 of last week, and nodes in each state."""
    now = int(time.time())
    ends = [now - 7 * DAY] * 5 + [now - 60] * 30
    jobs = [
        Job(str(n), "ann", "sim", "q", (f"wn0{n % 3}",), None, end - 9, end, "ok")
        for n, end in enumerate(ends)
    ]  # fmt: skip
    async with connect(broker.config(), "detector") as bus:
        lines = msgspec.json.Encoder().encode_lines(map(to_event, jobs))
        await bus.send(JOBS.subject("main"), lines)
        for event in (
            verdict("wn00"), action("wn00"), verdict("wn01", "suspect"),
            verdict("wn02"), action("wn02"), action("wn02", action="release"),
            verdict("wn03"), action("wn03", "refused", cause="limit"),
        ):  # fmt: skip
            await bus.publish(event)
        yield bus


@contextmanager
def process(config):
    with subprocess.Popen([*BATCHGUARD, "notifier", "--config", config]) as running:
        try:
            yield running
        finally:
            running.kill()


async def test_the_report_command(bus, config, tmp_path):
    (report,) = events("report", "-c", config, "--html", tmp_path / "page.html")
    assert (report["statistics"]["jobs"], report["older_jobs"]) == (30, 5)
    assert report["statistics"]["drained"] == ["wn00"]
    assert (report["suspects"], report["black_holes"]) == (["wn01"], ["wn03"])
    assert "The drain of wn00: done." in (tmp_path / "page.html").read_text()
    assert (
        "Jobs:                   35," in batchguard("report", "-c", config, "--since", "8d").stdout
    )


def test_a_bad_period_is_one_line():
    done = batchguard("report", "--since", "01/02/2026")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "is not like 12h" in done.stderr


async def test_a_missed_daily_report_is_sent_once_by_two_replicas(bus, broker, smtp):
    await Board(bus).reported(time.time() - 3 * DAY)
    routes = {"ops": {"url": smtp.url, "kinds": ["statistics"]}}
    config = broker.config(notify={"routes": routes, "group_seconds": 0})
    async with serving(serve, config, "notifier"), serving(serve, config, "notifier"):
        await eventually(lambda: smtp.mails)
        await asyncio.sleep(0.5)
    (mail,) = smtp.mails
    assert mail.subject == "batchguard main: node statistics"
    assert "Drained nodes:          wn00" in mail.text
    assert "Suspect nodes:          wn01" in mail.text


@pytest.mark.parametrize(("hour", "day"), [(6, 27), (7, 28), (23, 28)])
def test_when_the_report_was_last_due(hour, day):
    now = datetime(2026, 5, 28, hour, tzinfo=UTC).timestamp()
    assert last_due(clock(7, tzinfo=UTC), now) == datetime(2026, 5, day, 7, tzinfo=UTC).timestamp()


async def test_kill_9_loses_no_alert_and_signals_work(bus, config, smtp):
    smtp.refusing = True
    with process(config):
        await eventually(lambda: smtp.refused)
    smtp.refusing = False
    with process(config) as notifier:
        await eventually(
            lambda: smtp.about("wn[00,02-03] are black holes") and smtp.about("started")
        )
        notifier.send_signal(signal.SIGUSR1)
        await eventually(lambda: smtp.about("node statistics"))
        notifier.terminate()
        assert notifier.wait(15) == 0
    assert len(smtp.mails) == 3
