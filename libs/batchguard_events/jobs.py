"""Job attempts: on the wire, with RFC 3339 times, and in memory, with epoch seconds."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct

from batchguard_events.base import Event, utc

Outcome = Literal["ok", "failed", "node-failed", "limit", "cancelled", "requeued", "unknown"]
Time = Annotated[datetime, Meta(tz=True)]

# Readers reject times outside 0..LAST_TIME (the year 9999), which no event could carry.
LAST_TIME = 253_402_300_799


class Job(Struct, array_like=True, gc=False):
    """One attempt to run a job: its start while `outcome` is None, else its end.

    Readers build millions of these, positionally, and snapshots store them as arrays:
    a new field goes last.
    """

    id: str
    user: str
    name: str
    queue: str
    nodes: tuple[str, ...]  # each once; empty if the job was given none
    submitted: int | None
    start: int | None  # None if it never started
    time: int  # the start of a running attempt, the end of a finished one
    outcome: Outcome | None = None
    exit_code: int | None = None
    cpu_seconds: float | None = None  # None unless the scheduler measured it
    cores: int = 1
    attempt: int = 1
    pinned: bool = False  # the user chose the host
    polled: bool = False  # a start seen by polling: alive only as far as the last Poll


class Poll(Struct, array_like=True):
    """Every polled start that has neither finished nor gone was still running at `time`."""

    time: int
    gone: tuple[str, ...] = ()  # ids that the poll before saw running, and this one did not


Observation = Job | Poll


class JobStarted(Event, tag="job-started", gc=False):
    id: str
    user: str
    name: str
    queue: str
    nodes: tuple[str, ...]
    submitted: Time | None
    start: Time
    attempt: int = 1
    pinned: bool = False
    polled: bool = False


class JobFinished(Event, tag="job-finished", gc=False):
    id: str
    user: str
    name: str
    queue: str
    nodes: tuple[str, ...]
    submitted: Time | None
    start: Time | None
    end: Time
    outcome: Outcome
    exit_code: int | None = None
    cpu_seconds: float | None = None
    cores: int = 1
    attempt: int = 1
    pinned: bool = False


class JobsPolled(Event, tag="jobs-polled", gc=False):
    at: Time
    gone: tuple[str, ...] = ()


JobEvent = JobStarted | JobFinished | JobsPolled

_moment = lru_cache(maxsize=16_384)(utc)  # the busier a cluster, the more jobs share a second


def to_event(seen: Observation) -> JobEvent:
    time = _moment(seen.time)
    if isinstance(seen, Poll):
        return JobsPolled(time, seen.gone)
    submitted = None if seen.submitted is None else _moment(seen.submitted)
    if seen.outcome is None:
        return JobStarted(
            seen.id, seen.user, seen.name, seen.queue, seen.nodes, submitted, time,
            seen.attempt, seen.pinned, seen.polled,
        )  # fmt: skip
    start = None if seen.start is None else _moment(seen.start)
    return JobFinished(
        seen.id, seen.user, seen.name, seen.queue, seen.nodes, submitted, start, time,
        seen.outcome, seen.exit_code, seen.cpu_seconds, seen.cores, seen.attempt, seen.pinned,
    )  # fmt: skip


def from_event(event: JobEvent) -> Observation:
    if isinstance(event, JobsPolled):
        return Poll(int(event.at.timestamp()), event.gone)
    submitted = None if event.submitted is None else int(event.submitted.timestamp())
    if isinstance(event, JobStarted):
        time = int(event.start.timestamp())
        return Job(
            event.id, event.user, event.name, event.queue, event.nodes, submitted, time, time,
            None, None, None, 1, event.attempt, event.pinned, event.polled,
        )  # fmt: skip
    start = None if event.start is None else int(event.start.timestamp())
    return Job(
        event.id, event.user, event.name, event.queue, event.nodes, submitted, start,
        int(event.end.timestamp()), event.outcome, event.exit_code, event.cpu_seconds,
        event.cores, event.attempt, event.pinned,
    )  # fmt: skip
