"""Starts for formats that record none, from polling the running jobs."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property

import structlog
from prometheus_client import Counter as Metric

from batchguard_events.errors import BatchguardError
from batchguard_events.jobs import Job, Observation, Poll
from batchguard_ingest.progress import Progress
from batchguard_runtime.config import Cluster
from batchguard_schedulers import state_of
from batchguard_schedulers.state import State, UnsupportedError

HURRIED_EVERY = 2
HURRIED_FOR = 45  # witnesses must be seen to outlive the victims
EAGER_FOR = 10  # the start of a hurry, when every second counts
QUICK = 120
QUICK_SUCCESSES = 4  # on one node between two polls, it may be ending jobs silently
RACING = 900  # a job that ended longer ago is in no list of running jobs
GONE_AT_ONCE = 5000
FAILED_POLLS = Metric("batchguard_failed_polls", "Failed queries for running jobs.", ["cluster"])
log = structlog.get_logger()


class Starts:
    def __init__(self, name: str, cluster: Cluster, progress: Progress) -> None:
        self.name = name
        self.cluster = cluster
        self.progress = progress
        self.error = ""
        self.answered = 0.0  # when the answer that waits to be published came
        self._answer: tuple[int, list[Job]] | None = None
        self._hurried_until = self._eager_until = 0.0
        self._hurry = asyncio.Event()
        self._quick_successes = Counter[tuple[str, ...]]()
        self._stale_ends: list[str] = []

    @cached_property
    def _state(self) -> State:
        """One for all polls: it may remember what it has asked the scheduler."""
        return state_of(self.cluster.site())

    def saw(self, observations: list[Observation]) -> None:
        now = time.time()
        self.progress.track(observations, now - RACING)
        for job in observations:
            if not isinstance(job, Job) or job.time < now - RACING or not job.nodes:
                continue
            if job.outcome in ("ok", "failed") and job.time - (job.start or job.time) > QUICK:
                continue
            if job.outcome == "ok":
                self._quick_successes[job.nodes] += 1
            if job.outcome in ("failed", "node-failed") or (
                job.outcome == "ok" and self._quick_successes[job.nodes] >= QUICK_SUCCESSES
            ):
                if now > self._hurried_until:
                    self._eager_until = now + EAGER_FOR
                self._hurried_until = now + HURRIED_FOR
                self._hurry.set()

    def news(self, complete_at: float) -> list[Observation]:
        """What the latest poll showed, once every record written before its answer is out."""
        if not self._answer or complete_at < self.answered:
            return []
        (asked, listed), self._answer = self._answer, None
        running, ended = self.progress.running, self.progress.ended
        live = {job.id: job for job in listed if ended.get(job.id, -1) < job.time}
        # A job that has started again is gone now, and announced by the next poll.
        gone = [key for key, start in running.items() if key not in live or live[key].time > start]
        new = sorted((job for job in live.values() if job.id not in running), key=lambda j: j.time)
        parts = [tuple(gone[at : at + GONE_AT_ONCE]) for at in range(0, len(gone), GONE_AT_ONCE)]
        # Only the last part may move the time: until then, some that are gone look alive.
        early = [Poll(self.progress.polled, part) for part in parts[1:]]
        return [*early, *new, Poll(asked, parts[0] if parts else ())]

    async def keep_polling(self) -> None:
        failures = FAILED_POLLS.labels(self.name)
        while True:
            asked, listed = time.time(), list[Job]()
            try:
                listed = await asyncio.to_thread(lambda: self._state.running())
                self._answer, self.answered, self.error = (int(asked), listed), time.time(), ""
            except Exception as error:  # a failed poll proves nothing, and stops nothing
                if str(error) != self.error:
                    odd = not isinstance(error, BatchguardError)
                    log.warning("cannot list running jobs", cause=str(error), exc_info=odd)
                self.error = str(error)
                if not isinstance(error, UnsupportedError):
                    failures.inc()
            self._forget({job.id for job in listed})
            await self._pause(time.time() - asked)

    def _forget(self, listed: set[str]) -> None:
        ended = self.progress.ended
        for job_id in self._stale_ends:
            if job_id not in listed:
                ended.pop(job_id, None)
        self._stale_ends = list(ended)
        self._quick_successes.clear()

    async def _pause(self, took: float) -> None:
        usual, now = self.cluster.poll_seconds, time.time()
        rest = 4 * took  # spare a scheduler that is slow
        if now < self._eager_until:
            rest += 1.01 - (now + rest) % 1  # a poll proves whole seconds: ask as the next begins
        else:
            rest = max(HURRIED_EVERY, rest)
        soonest = min(usual, rest)
        await asyncio.sleep(soonest)
        self._hurry.clear()
        if time.time() > self._hurried_until:
            with suppress(TimeoutError):
                async with asyncio.timeout(usual - soonest):
                    await self._hurry.wait()
