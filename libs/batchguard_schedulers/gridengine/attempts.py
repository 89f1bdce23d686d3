"""Accounting records to attempts: what the colon and JSON formats have in common."""

from abc import abstractmethod
from typing import Any

import msgspec

from batchguard_events.jobs import Job
from batchguard_schedulers.bounded import shared
from batchguard_schedulers.gridengine.outcomes import outcome_of, request_of
from batchguard_schedulers.gridengine.units import LAST_PLAIN_TIME, epoch_seconds
from batchguard_schedulers.reader import Reader, ReadOptions, Reject

# id, user, name, queue, host, submitted, start, end, failed, exit status, CPU seconds, slots,
# category, whether it is one task of a parallel job, and who deleted it. Unknown times are 0.
Record = tuple[str, str, str, str, str, int, int, int, int, int, float | None, int, str, bool, str]

FRESH = 30  # seconds; qmaster writes every 15
MOST_UNDATED = 2000
_REMEMBERED = 500  # jobs; the memory is saved with every read position
_FINAL = (0, 37, 100)  # `failed` codes after which a job is not tried again


class AccountingReader(Reader):
    """A record without an end time takes that of the record before it. Where there is none, or
    in a live file none that is fresh, it takes that of the next, or else the time of reading."""

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        super().__init__(options, memory)
        self._undated: list[Any] = memory.setdefault("undated", [])  # jobs, as plain lists
        self._tries: dict[str, int] = memory.setdefault("tries", {})
        # Job -> host -> the last start and the CPU time of its parallel tasks there.
        self._tasks: dict[str, dict[str, list[Any]]] = memory.setdefault("tasks", {})

    @abstractmethod
    def record(self, line: str) -> Record:
        """Raises ValueError with the cause."""

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs: list[Job] = []
        clock: int = self.memory.get("clock", 0)
        now = int(self.now()) if self.now else 0
        if now and abs(now - clock) > FRESH:
            clock = 0
        undated, record, attempt = self._undated, self.record, self._attempt
        for number, line in enumerate(text.split("\n")[:-1]):
            try:
                job = attempt(record(line))
            except (ValueError, OverflowError) as error:
                if line.strip() and not line.lstrip().startswith("#"):
                    reject(number, str(error)[:200])
                continue
            if job is None:
                continue
            if job.time:
                clock = job.time
                if undated:
                    jobs += self._dated(clock)
            elif clock:
                clock = job.time = _not_before(clock, job)
            elif now or len(undated) < MOST_UNDATED:
                undated.append(msgspec.to_builtins(job))
                continue
            else:
                reject(number, f"no end time here, nor in the {MOST_UNDATED} records before")
                continue
            jobs.append(job)
        if undated and now:
            clock = now
            jobs += self._dated(now)
        if clock:
            self.memory["clock"] = clock
        return jobs

    def flush(self) -> list[Job]:
        known = (_not_before(0, job) for job in msgspec.convert(self._undated, list[Job]))
        return self._dated(max(known, default=0))

    def _dated(self, time: int) -> list[Job]:
        jobs = msgspec.convert(self._undated, list[Job])
        self._undated.clear()
        for job in jobs:
            job.time = _not_before(time, job)
        return jobs

    def _attempt(self, record: Record) -> Job | None:
        (
            id, user, name, queue, host, submitted, start, end, failed, status, cpu, slots,
            category, is_task, deleted_by,
        ) = record  # fmt: skip
        if not (0 <= start <= end < LAST_PLAIN_TIME and 0 <= submitted < LAST_PLAIN_TIME):
            submitted, start, end = map(epoch_seconds, (submitted, start, end))
            if 0 < end < start:
                raise ValueError("the job ends before it starts")
        if not (0 <= status < 2**32 and 0 <= slots < 2**32 and 0 <= (cpu or 0) < 1e18):
            raise ValueError("the exit status, slots or CPU time are out of range")
        if is_task:
            self._note_task(id, host, start, cpu or 0)
            return None
        job = Job(
            id, shared[user], shared[name], shared[queue], (host,), submitted or None,
            start or None, end, "ok", status, cpu, slots or 1,
        )  # fmt: skip
        wall, hosts = request = request_of(category)
        if hosts:
            job.pinned = request.chose(host)
        if failed or status:
            out_of_time = bool(wall and start and end - start >= wall)
            job.outcome = outcome_of(failed, status, out_of_time, deleted_by)
        if id in self._tries:
            job.attempt = self._tries.pop(id) + 1
        if failed not in _FINAL:
            _remember(self._tries, id, job.attempt)
        if not (start and end):  # its usage and exit status are zeros, not measurements
            job.exit_code = job.cpu_seconds = None
            if job.outcome == "ok":
                job.outcome = "unknown"
        if id in self._tasks:
            self._add_tasks(job)
        if host in ("", "UNKNOWN"):
            job.nodes = ()
        return job

    def _note_task(self, id: str, host: str, start: int, cpu: float) -> None:
        hosts = self._tasks.pop(id, {})
        last, used = hosts.get(host, (0, 0))
        hosts[host] = [max(last, start), used + cpu]
        _remember(self._tasks, id, hosts)

    def _add_tasks(self, job: Job) -> None:
        """Tasks are written before their job, but one that came late belongs to an earlier try."""
        for host, (start, cpu) in self._tasks.pop(job.id).items():
            if job.start and not 0 < start < job.start - FRESH:
                if host not in job.nodes:
                    job.nodes += (host,)
                if job.cpu_seconds is not None:
                    job.cpu_seconds += cpu


def _not_before(time: int, job: Job) -> int:
    return max(time, job.submitted or 0, job.start or 0)


def _remember(table: dict[str, Any], key: str, value: object) -> None:
    table[key] = value
    if len(table) > _REMEMBERED:
        del table[next(iter(table))]
