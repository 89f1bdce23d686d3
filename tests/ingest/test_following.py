"""Each test is a story of what happens to a log. Every job must be published once, in order."""

import asyncio
import gzip
import os
import shutil
import time
from contextlib import asynccontextmanager

import pytest

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import JobFinished
from batchguard_ingest import journal
from batchguard_ingest.feed import follow
from batchguard_ingest.service import prepare, serve
from batchguard_runtime.bus import ConflictError
from batchguard_runtime.connection import connect
from batchguard_runtime.layout import JOBS
from batchguard_runtime.service import Context, cancel
from batchguard_runtime.sources import source_status
from batchguard_simulation.formats.torque import end_line, start_line
from batchguard_simulation.model import Run
from tests.support.broker import eventually, serving, stored
from tests.support.services import append

NOW = int(time.time())


def run(number):
    return Run(number, "user", "sim", "batch", ("wn01",), NOW - 90, NOW - 60, NOW, 0, 3600)


class Story:
    def __init__(self, broker, bus, source):
        self.broker, self.bus, self.source = broker, bus, source
        self.count = 0

    @property
    def config(self):
        return self.broker.config(
            clusters={"main": {"scheduler": "torque", "source": str(self.source)}}
        )

    def lines(self, count=3):
        self.count += count
        return "".join(end_line(run(number)) for number in range(self.count - count, self.count))

    def write(self, path=None, count=3):
        append(path or self.source, self.lines(count))

    async def published(self):
        events = await stored(self.bus, JOBS)
        return [int(e.id.partition(".")[0]) for e in events if isinstance(e, JobFinished)]

    async def all_published(self):
        async def enough():
            return len(await self.published()) >= self.count

        await eventually(enough, 10)

    @asynccontextmanager
    async def ingest(self):
        async with serving(serve, self.config, "ingest"):
            await self.all_published()
            yield
            await self.all_published()
        assert await self.published() == list(range(self.count))


@pytest.fixture
async def story(broker, tmp_path):
    (tmp_path / "logs").mkdir()
    async with connect(broker.config(), "actuator") as bus:
        yield Story(broker, bus, tmp_path / "logs" / "job.log")


def beside(path, suffix):
    return path.with_name(path.name + suffix)


def pack(path):
    packed = beside(path, ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    os.utime(packed, (time.time() - 5,) * 2)
    path.unlink()


async def test_half_a_line_waits_for_its_rest_across_a_restart(story):
    story.write()
    line = end_line(run(3))
    append(story.source, line[:-40])
    async with story.ingest():
        pass
    async with story.ingest():
        append(story.source, line[-40:])
        story.count += 1
    assert (await stored(story.bus, JOBS))[-1].outcome == "ok"


async def test_a_moved_file_is_followed_until_the_new_one_is_written(story):
    story.write()
    async with story.ingest():
        moved = story.source.rename(beside(story.source, ".1"))
        story.source.touch()
        await asyncio.sleep(0.5)
        story.write(moved)
        await story.all_published()
        story.write(moved)
        story.write()


async def test_rotations_while_it_was_down(story):
    beside(story.source, ".9").write_text(end_line(run(999)))
    os.utime(beside(story.source, ".9"), (NOW - 99, NOW - 99))
    story.write()
    async with story.ingest():
        pass
    story.write()
    first = story.source.rename(beside(story.source, ".2"))
    story.write()
    story.source.rename(beside(story.source, ".1"))
    story.write()
    pack(first)
    async with story.ingest():
        story.write()


@pytest.mark.parametrize("running", [True, False])
async def test_copy_and_truncate(story, running):
    def rotate():
        story.write()
        shutil.copy(story.source, beside(story.source, ".1"))
        story.source.write_text(story.lines(9))  # longer than what was read

    story.write()
    async with story.ingest():
        if running:
            rotate()
    if not running:
        rotate()
    async with story.ingest():
        story.write()


async def test_truncation_with_no_copy_and_replacement_by_a_longer_copy(story):
    story.write()
    async with story.ingest():
        story.source.write_text(story.lines(1))
        await story.all_published()
        longer = beside(story.source, ".tmp")
        longer.write_text(story.source.read_text() + story.lines())
        longer.rename(story.source)


async def test_a_folder_across_midnights(story):
    folder = story.source = story.source.parent
    (folder / "README").write_text("accounting files\n")
    (folder / "20250101").write_text(end_line(run(999)))
    os.utime(folder / "20250101", (NOW - 9e6, NOW - 9e6))
    story.write(folder / "20261230")
    story.write(folder / "20261231")
    async with story.ingest():
        story.write(folder / "20261231")
        story.write(folder / "20270101")
    story.write(folder / "20270101")
    pack(folder / "20270101")
    story.write(folder / "20270102")
    story.write(folder / "20270103")
    async with story.ingest():
        pass


async def test_the_reader_remembers_across_a_restart(story):
    story.write()
    async with story.ingest():
        append(story.source, start_line(run(77)))
        story.write()
    append(story.source, "01/02/2027 10:00:00;A;77.ce01.example.org;Job deleted\n")
    async with serving(serve, story.config, "ingest"):
        story.count += 1
        await story.all_published()
    assert (await stored(story.bus, JOBS))[-1].nodes == ("wn01",)


async def test_a_crash_between_the_batches_of_one_read(story, monkeypatch):
    monkeypatch.setattr(journal, "BATCH_EVENTS", 2)
    story.write(count=9)
    async with connect(story.config, "ingest") as bus:
        send = bus.send

        async def dying(subject, *args, **how):
            if subject == JOBS.subject("main") and len(await story.published()) == 4:
                raise SystemError
            return await send(subject, *args, **how)

        bus.send = dying
        with pytest.raises(SystemError):
            await follow(Context(story.config, bus), "main")
    async with story.ingest():
        await asyncio.sleep(0.4)
    assert (await source_status(story.bus, "main")).jobs == 9


async def test_a_second_writer_is_refused_even_without_the_lease(story):
    story.write()
    tasks = [asyncio.create_task(follow(Context(story.config, story.bus), "main")) for _ in "ab"]
    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    assert isinstance(done.pop().exception(), ConflictError)
    await cancel(*tasks)
    async with story.ingest():
        story.write()


async def test_the_position_outlives_the_stream_and_stray_messages(story, monkeypatch):
    monkeypatch.setattr(journal, "SAVE_EVERY", 0)
    story.write()
    async with story.ingest():
        await story.bus.send(JOBS.subject("main"), b"junk")
        story.write()
        await asyncio.sleep(0.3)
    await story.bus.js.purge_stream(JOBS.name)
    story.write()
    async with serving(serve, story.config, "ingest"):
        assert await eventually(story.published) == [6, 7, 8]


@pytest.mark.parametrize(
    ("content", "complaint"), [(None, "No such file"), ("Dear diary,\n", "not a job log")]
)
async def test_a_source_that_will_not_do_is_an_error_at_start(story, content, complaint):
    if content:
        story.source.write_text(content)
    with pytest.raises(BatchguardError, match=complaint):
        await prepare(Context(story.config, story.bus))
