"""The accounting log of Torque, PBS Pro and OpenPBS."""

from datetime import UTC, datetime
from typing import Any

from batchguard_events.jobs import LAST_TIME, Job, Outcome
from batchguard_schedulers import readers
from batchguard_schedulers.bounded import REMEMBERED, Cache, forget_oldest, shared
from batchguard_schedulers.clock import epoch
from batchguard_schedulers.pbs import codes
from batchguard_schedulers.pbs.fields import (
    HEADER,
    USUAL,
    Row,
    duration,
    requested,
    small_number,
    unusual,
)
from batchguard_schedulers.pbs.hosts import allocation, is_pinned
from batchguard_schedulers.reader import Reader, ReadOptions, Reject

_ZONE_STEP = 900  # every zone is a whole number of quarter hours from UTC
_NOT_AN_INT = "invalid literal for int() with base 10"

_allocations = Cache(allocation)
_requests = Cache(requested)
_durations = Cache(duration)
_numbers = Cache(small_number)


class Accounting(Reader):
    name = "torque"
    has_starts = True

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        super().__init__(options, memory)
        # By job id. A records, and Torque's R records, say no more than the id.
        self._running: dict[str, list[Any]] = memory.setdefault("running", {})
        self._ended: dict[str, list[Any]] = memory.setdefault("ended", {})  # attempt, start, host
        self._deleted: dict[str, bool] = memory.setdefault("deleted", {})

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        first = HEADER.search(head)
        if not first or not head[: first.start()].strip():
            return bool(first)
        # What comes before is junk, or another format in which a job name imitates this one.
        others = (other for other in readers(options.scheduler) if other is not cls)
        return not any(other.recognises(head, options) for other in others)

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs: list[Job] = []
        usual, record = USUAL.fullmatch, self._record
        for number, line in enumerate(text.split("\n")):
            try:
                if match := usual(line):
                    record(match.groups(), jobs)
                elif line[19:22] != ";Q;":  # a third of most logs, and of no interest
                    self._other(line, jobs)
            except (ValueError, OverflowError) as error:
                reject(number, str(error).replace(_NOT_AN_INT, "not a number")[:120])
        return jobs

    def _record(self, row: Row, jobs: list[Job]) -> None:
        """Add what an S, R or E record says. In one piece, as a scan spends its time here."""
        (
            stamp, starts, rerun, job_id, user, name, queue, submitted, start, owner, exec_host,
            vnode, start_request, request, end, status, cpu, wall, run_count,
        ) = row  # fmt: skip
        if "[]" in job_id:  # an array's parent runs nowhere
            return
        user, name, queue = shared[user], shared[name], shared[queue]
        nodes, cores = _allocations[exec_host]
        limit, ncpus, named = _requests[request or start_request or ""]
        if ncpus > cores:
            cores = ncpus
        pinned = is_pinned(nodes, named) if named else False
        submitted = int(submitted) if submitted else None
        start = int(start)
        end = start if starts else int(end)
        if not 0 <= start <= end <= LAST_TIME or (submitted and not 0 < submitted <= LAST_TIME):
            raise ValueError("it ends before it starts" if end < start else "a time is absurd")
        running, ended = self._running, self._ended

        if starts:
            if job_id in running and running[job_id][5] < start:
                # Torque retries a failed launch, and writes nothing but the next start.
                lost = self._interrupt(job_id, start, "node-failed")
                if not self._is_pro(owner, vnode, run_count):
                    jobs.append(lost)
            attempt = 1
            if job_id in ended:
                attempt += ended[job_id][0]
                ended[job_id] = [attempt - 1, None, None]
            running[job_id] = [user, name, queue, nodes, submitted, start, cores, pinned]
            if len(running) > REMEMBERED:
                forget_oldest(running)
            self.memory["clock"] = stamp, start
            jobs.append(
                Job(
                    job_id, user, name, queue, nodes, submitted, start, start, None, None, None,
                    cores, attempt, pinned,
                )
            )  # fmt: skip
            return

        status = _numbers[status] if status else None
        cpu = _durations[cpu] if cpu else None
        attempt = max(1, _numbers[run_count]) if run_count else 1
        if job_id in ended:
            before = ended[job_id]
            if before == [attempt if run_count else before[0], start, "".join(nodes[:1])]:
                return  # PBS Pro often ends one attempt twice
            if not run_count:
                attempt += before[0]
        ran = end - start if start else 0
        outcome: Outcome
        if status == 0 and ran < limit and not rerun and job_id not in self._deleted:
            outcome = "ok"
        elif status is not None and status < 0:
            meanings = codes.PRO if self._is_pro(owner, vnode, run_count) else codes.TORQUE
            outcome = meanings.get(status, "unknown")
        elif rerun:
            outcome = "requeued"
        # The clock also runs while a job is suspended, but it is what Maui and Moab kill by.
        elif (_durations[wall] if wall else ran) >= limit or (
            status == codes.TERMINATED and ran >= limit
        ):
            outcome = "limit"
        elif status == codes.TERMINATED or job_id in self._deleted:
            outcome = "cancelled"
        else:
            outcome = "unknown" if status is None else "failed" if status else "ok"
        running.pop(job_id, None)
        job = Job(
            job_id, user, name, queue, nodes, submitted, start or None, end, outcome, status, cpu,
            cores, attempt, pinned,
        )  # fmt: skip
        if rerun:
            self._note_end(job)
        jobs.append(job)

    def _other(self, line: str, jobs: list[Job]) -> None:
        header = HEADER.match(line)
        if not header:
            if line.strip():
                raise ValueError("not an accounting record")
            return
        stamp, kind, job_id = header.groups()
        if kind not in "SERAD" or "[]" in job_id:
            return
        body = line[header.end() :].strip()
        if kind == "D":
            self._deleted[job_id] = True
            forget_oldest(self._deleted)
        elif kind == "A" or (kind == "R" and "=" not in body):
            outcome: Outcome = "cancelled" if kind == "A" else "requeued"
            jobs.append(self._interrupt(job_id, self._time(stamp), outcome))
        else:
            self._record(unusual(stamp, kind, job_id, body), jobs)

    def _interrupt(self, job_id: str, at: int, outcome: Outcome) -> Job:
        """End an attempt that has no record of its end, with what its start record said."""
        unknown = "", "", "", (), None, None, 1, False
        user, name, queue, nodes, submitted, start, cores, pinned = self._running.pop(
            job_id, unknown
        )
        attempt = self._ended.get(job_id, [0])[0] + 1
        job = Job(
            job_id, user, name, queue, tuple(nodes), submitted, start, max(at, start or 0), outcome,
            None, None, cores, attempt, pinned,
        )  # fmt: skip
        if start or outcome == "requeued":  # else it may have an E record to come
            self._note_end(job)
        return job

    def _note_end(self, job: Job) -> None:
        self._ended[job.id] = [job.attempt, job.start, "".join(job.nodes[:1])]
        forget_oldest(self._ended)

    def _is_pro(self, owner: str | None, vnode: str | None, run_count: str | None) -> bool:
        """Only Torque writes an owner, and only PBS Pro vnodes. Sites call either "PBS"."""
        return not owner and bool(vnode or run_count or self.options.scheduler == "pbs")

    def _time(self, stamp: str) -> int:
        """A stamp is in the server's zone, which the latest start record gives away."""
        time = epoch(_wall_clock(stamp), self.options.zone)
        known, start = self.memory.get("clock", ("", 0))
        if header := HEADER.match(f"{known};S;-;"):
            offset = epoch(_wall_clock(header[1]), UTC) - start
            time = epoch(_wall_clock(stamp), UTC) - round(offset / _ZONE_STEP) * _ZONE_STEP
        if not 0 <= time <= LAST_TIME:
            raise ValueError("a time is absurd")
        return time


def _wall_clock(stamp: str) -> datetime:
    return datetime.fromisoformat(f"{stamp[6:10]}-{stamp[:2]}-{stamp[3:5]}{stamp[10:]}")


READERS: list[type[Reader]] = [Accounting]
