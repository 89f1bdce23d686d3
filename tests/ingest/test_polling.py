"""Sources without a log or without start records. The scheduler's answers are scripted."""

import asyncio
import time

import pytest

from batchguard_events.jobs import Job, JobFinished, JobsPolled, JobStarted, Poll
from batchguard_ingest import feed, polled, starts, watch
from batchguard_ingest.progress import Progress
from batchguard_ingest.service import serve
from batchguard_runtime.config import Cluster
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import JOBS, NOTICES
from batchguard_runtime.sources import source_status
from batchguard_schedulers.site import SchedulerError
from batchguard_simulation.formats import htcondor
from batchguard_simulation.formats.torque import end_line
from batchguard_simulation.model import Run
from tests.support.broker import eventually, serving, stored
from tests.support.services import append

NOW = int(time.time())


def started(id, at=NOW - 50):
    return Job(id, "user", "sim", "batch", ("wn01",), None, at, at, polled=True)


def ended(id, outcome="ok", at=NOW - 1):
    return Job(id, "user", "sim", "batch", ("wn01",), None, NOW - 50, at, outcome)


def run(number, end):
    return Run(number, "user", "sim", "batch", ("wn01",), end - 90, end - 60, end, 0, 3600)


class Scheduler:
    def __init__(self):
        self.live, self.done, self.down, self.polls = [], [], False, 0

    def running(self):
        self.polls += 1
        if self.down:
            raise SchedulerError("no answer")
        return list(self.live)

    def finished(self, since, rejected):
        return [job for job in self.done if job.time >= since]


@pytest.fixture
def scheduler(monkeypatch):
    fake = Scheduler()
    for module in (polled, starts):
        monkeypatch.setattr(module, "state_of", lambda site: fake)
    return fake


@pytest.fixture
async def bus(broker):
    async with connect(broker.config(), "actuator") as connected:
        yield connected


def config(broker, **cluster):
    cluster = {"scheduler": "slurm", "source": "sacct", "poll_seconds": 0.1, **cluster}
    return broker.config(clusters={"main": cluster})


async def ids(bus, kind):
    return [event.id for event in await stored(bus, JOBS) if isinstance(event, kind)]


async def reaches(bus, kind, expected):
    async def there():
        return len(await ids(bus, kind)) >= len(expected)

    await eventually(there, 10)
    await asyncio.sleep(0.3)
    assert await ids(bus, kind) == expected


async def test_nothing_is_repeated_across_polls_and_restarts(broker, bus, scheduler):
    scheduler.done = [ended("1")]
    scheduler.live = [started("1"), started("2"), started("3")]
    async with serving(serve, config(broker), "ingest"):
        await reaches(bus, JobFinished, ["1"])
        scheduler.done.append(ended("late", at=NOW - 100))
        scheduler.live.append(started("4"))
        await reaches(bus, JobFinished, ["1", "late"])
    before = len(await stored(bus, JOBS))
    scheduler.live = [started("2")]  # 3 has vanished with no record
    scheduler.done.append(ended("4"))
    async with serving(serve, config(broker), "ingest"):
        await reaches(bus, JobFinished, ["1", "late", "4"])
    assert await ids(bus, JobStarted) == ["2", "3", "4"]
    polls = [event for event in (await stored(bus, JOBS))[before:] if isinstance(event, JobsPolled)]
    assert polls[0].gone == ("3",)


async def test_a_failed_poll_proves_nothing(broker, bus, scheduler):
    scheduler.down = True
    async with serving(serve, config(broker), "ingest"):
        await eventually(lambda: scheduler.polls > 4)
    assert await stored(bus, JOBS) == []
    assert (await source_status(bus, "main")).poll_error == "no answer"


async def test_quick_failures_hurry_the_polls_and_a_poll_waits_for_the_log(scheduler, monkeypatch):
    monkeypatch.setattr(starts, "HURRIED_EVERY", 0.02)
    monkeypatch.setattr(starts, "EAGER_FOR", 0)
    poller = starts.Starts("main", Cluster(scheduler="slurm", source="poll"), Progress())
    task = asyncio.create_task(poller.keep_polling())
    await asyncio.sleep(0.2)
    assert scheduler.polls == 1
    assert poller.news(complete_at=poller.answered - 1) == []
    (poll,) = poller.news(complete_at=poller.answered)
    assert isinstance(poll, Poll)
    assert poll.time <= poller.answered
    poller.saw([ended("1", "failed")])
    await eventually(lambda: scheduler.polls > 3, 5)
    task.cancel()


async def test_the_first_quick_failures_bring_a_poll_every_second(scheduler, monkeypatch):
    monkeypatch.setattr(starts, "HURRIED_EVERY", 30)
    poller = starts.Starts("main", Cluster(scheduler="slurm", source="poll"), Progress())
    poller.saw([ended("1", "failed")])
    task = asyncio.create_task(poller.keep_polling())
    await eventually(lambda: scheduler.polls >= 3, 8)
    task.cancel()


async def test_a_file_for_each_job(broker, bus, scheduler, tmp_path):
    folder = tmp_path / "history"
    folder.mkdir()
    settings = config(broker, scheduler="htcondor", source=str(folder))

    def finish(number):
        (folder / f"history.{number}.0").write_text("".join(htcondor.log([run(number, NOW)])))

    finish(9)
    async with serving(serve, settings, "ingest"):
        await reaches(bus, JobFinished, ["9.0"])
        finish(2)
        await reaches(bus, JobFinished, ["9.0", "2.0"])
    (folder / "history.9.0").unlink()
    finish(5)
    async with serving(serve, settings, "ingest"):
        await reaches(bus, JobFinished, ["9.0", "2.0", "5.0"])


async def test_notices_are_raised_and_resolved(broker, bus, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "REPORT_EVERY", 0.05)
    monkeypatch.setattr(watch, "UNREADABLE_AFTER", 0)
    log = tmp_path / "log"
    log.write_text(end_line(run(0, NOW - 86400)) * 5 + "junk\n")  # a backlog is no clock
    settings = config(broker, scheduler="torque", source=str(log), silent_after_minutes=0.01)

    async def told(kind, resolved=False):
        async def found():
            notices = await stored(bus, NOTICES)
            return [n for n in notices if (n.kind, n.resolved) == (kind, resolved)]

        return (await eventually(found, 10))[0].reason

    async with serving(serve, settings, "ingest") as context:
        await told("silent-source")
        status = await source_status(bus, "main")
        assert (status.jobs, status.rejected, status.clock_skew) == (5, 1, None)
        append(log, [end_line(run(number, int(time.time()) - 7200)) for number in range(3)])
        await told("silent-source", resolved=True)
        assert "120 minutes behind" in await told("clock-skew")
        log.unlink()
        assert "No such file" in await told("unreadable-source")
        await eventually(lambda: context.health.problems)
        append(log, end_line(run(4, int(time.time()))))
        await told("unreadable-source", resolved=True)
        await told("clock-skew", resolved=True)
