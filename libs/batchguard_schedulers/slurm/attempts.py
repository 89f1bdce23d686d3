"""From the fields that every kind of Slurm record has to a job attempt."""

from datetime import tzinfo
from functools import lru_cache
from itertools import product
from typing import Any

from batchguard_events.jobs import LAST_TIME, Job, Outcome
from batchguard_schedulers.bounded import shared
from batchguard_schedulers.hostlist import expand
from batchguard_schedulers.slurm.times import INTO_HOUR, Times, duration, in_epoch, time_limit

OUTCOMES: dict[str, Outcome] = {
    "COMPLETED": "ok",
    "FAILED": "failed",
    "OUT_OF_MEMORY": "limit",
    "NODE_FAIL": "node-failed",
    "BOOT_FAIL": "node-failed",
    "LAUNCH_FAILED": "node-failed",
    "TIMEOUT": "limit",
    "DEADLINE": "limit",
    "CANCELLED": "cancelled",
    "PREEMPTED": "cancelled",
    "REVOKED": "cancelled",
    "REQUEUED": "requeued",
    "REQUEUE_HOLD": "requeued",
    "REQUEUE_FED": "requeued",
    "SPECIAL_EXIT": "requeued",
}
UNFINISHED = frozenset(
    ("PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "RESIZING", "SIGNALING",
     "STAGE_OUT", "STOPPED", "RESV_DEL_HOLD")
)  # fmt: skip
NO_NODES = frozenset(("", "(null)", "None assigned", "None", "n/a"))
_MAY_RUN_AGAIN = frozenset(("NODE_FAIL", "BOOT_FAIL", "LAUNCH_FAILED", "PREEMPTED"))
_REMEMBERED_RERUNS = 1000


def hosts(text: str) -> tuple[str, ...]:
    return () if text in NO_NODES else expand(text)


@lru_cache(maxsize=1024)
def exit_code(text: str) -> int | None:
    """`code:signal` as a shell would give it."""
    code, _, signal = text.partition(":")
    try:
        number = int(signal[:3].partition(":")[0] or 0)
        return 128 + number if number else int(code[:10])
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def ending(state: str, code: str, derived: str) -> tuple[Outcome | None, int | None, bool]:
    """The outcome, the exit code, and whether another attempt may follow."""
    state = state.upper().partition(" ")[0]  # CANCELLED by 1000
    if state in UNFINISHED:
        return None, None, False
    if state not in OUTCOMES:
        raise ValueError(f"unknown job state {state[:40]!r}")
    outcome, status = OUTCOMES[state], exit_code(code)
    if outcome == "ok" and (of_a_step := exit_code(derived)):
        return "failed", of_a_step, False
    if outcome != "ok":
        status = status or None  # Slurm writes 0:0 where it has no code
    return outcome, status, outcome == "requeued" or state in _MAY_RUN_AGAIN


_time_limit = lru_cache(maxsize=1024)(time_limit)


class Attempts:
    """Builds the jobs of one stream of records. `memory` is the reader's."""

    def __init__(self, zone: tzinfo | None, memory: dict[str, Any]) -> None:
        self.times = Times(zone)
        self.memory = memory
        self._reruns: dict[str, list[int]] = memory.setdefault("reruns", {})
        self._hosts: dict[str, tuple[str, ...]] = {}
        self._hosts_held = 0

    def job(
        self, job_id: str, user: str, name: str, state: str, queue: str, limit: str, start: str,
        end: str, node_list: str, cores: str, submit: str, derived: str, code: str,
        elapsed: str = "",
    ) -> Job | None:  # fmt: skip
        """None if the job has not ended. Raises ValueError."""
        outcome, status, may_run_again = ending(state, code, derived)
        if not outcome:
            return None
        nodes = self._hosts.get(node_list) or self._new_hosts(node_list)
        hours = self.times.hours
        try:
            submitted = hours[submit[:13]] + INTO_HOUR[submit[13:]] if submit else None
            started: int | None = hours[start[:13]] + INTO_HOUR[start[13:]]
            ended = hours[end[:13]] + INTO_HOUR[end[13:]]
        except KeyError:
            submitted, started, ended = in_epoch(submit), in_epoch(start), in_epoch(end) or 0
        if not (started and started <= ended and (submitted or not submit)):
            submitted, started, ended = self._unusual(submit, start if nodes else "", end, elapsed)
        self.memory["latest"] = ended
        if not nodes:
            started = None
        elif outcome == "failed" and started and ended - started >= (_time_limit(limit) or ended):
            outcome = "limit"
        rerun = may_run_again or job_id in self._reruns
        return Job(
            job_id, shared[user], shared[name], shared[queue], nodes, submitted, started, ended,
            outcome, status, None,
            1 if cores == "1" or not cores.isdecimal() else int(cores[:9]) or 1,
            self._attempt(job_id, ended) if rerun else 1,
        )  # fmt: skip

    def _new_hosts(self, node_list: str) -> tuple[str, ...]:
        nodes = hosts(node_list)
        self._hosts_held += len(nodes) + len(node_list) // 64
        if self._hosts_held > 100_000:
            self._hosts.clear()
            self._hosts_held = len(nodes)
        self._hosts[node_list] = nodes
        return nodes

    def _unusual(
        self, submit: str, start: str, end: str, elapsed: str
    ) -> tuple[int | None, int | None, int]:
        """Times that are missing, new, or in the hour that repeats."""
        submits, starts, ends = map(self.times.readings, (submit, start, end))
        length = duration(elapsed)
        if length is not None:
            ends = ends or tuple(t + int(length) for t in starts if t + length <= LAST_TIME)
            starts = starts or tuple(t - int(length) for t in ends if t >= length)
        if not ends:
            raise ValueError("the job has ended, but has no end time")
        latest = self.memory.get("latest", 0)

        def misfit(span: tuple[int, int]) -> tuple[float, ...]:
            ran = span[1] - span[0]
            return 0 if length is None else abs(ran - length), abs(span[1] - latest), ran

        spans = [(first, last) for first, last in product(starts or ends, ends) if first <= last]
        if not spans:
            raise ValueError("the job ends before it starts")
        started, ended = min(spans, key=misfit)
        submitted = max((t for t in submits if t <= started), default=min(submits, default=None))
        return submitted, started if starts else None, ended

    def _attempt(self, job_id: str, ended: int) -> int:
        """Attempts are told apart by their ends, so a repeated record keeps its number."""
        ends = self._reruns.pop(job_id, [])
        if ended not in ends:
            ends.append(ended)
        self._reruns[job_id] = ends = ends[-100:]
        if len(self._reruns) > _REMEMBERED_RERUNS:
            del self._reruns[next(iter(self._reruns))]
        return ends.index(ended) + 1
