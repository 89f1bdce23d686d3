"""LSF's lsb.acct.

Fields are separated by blanks. Strings are quoted, with their own quotes doubled, and may hold
line breaks. So users cannot write a line that starts like a record.
"""

import re
from collections.abc import Iterator
from typing import Any

from batchguard_events.jobs import Job, Outcome
from batchguard_schedulers.bounded import Cache, forget_oldest, shared
from batchguard_schedulers.hostlist import MOST_NAMES
from batchguard_schedulers.lsf.names import allocation, identity
from batchguard_schedulers.reader import Reader, ReadOptions, Reject

_START = re.compile(r'"[A-Z][A-Z_0-9]++"[ \t]')
_UP_TO_LAST_START = re.compile(rb"(?:.*\n|\xef\xbb\xbf|)(?=%b)" % _START.pattern.encode(), re.S)
_KNOWN_START = re.compile(r'^"(?:JOB_FINISH|JOB_RESIZE|EVENT_ADRSV_FINISH)" "\d', re.MULTILINE)
_NO_JOB_END = ('"JOB_', '"EVENT_')

_TEXT = r'"[^"]*+"(?:"[^"]*+")*'
_NUMBER = r"[-0-9][^ ]*+"
_TIME = r"([0-9]{1,11})"
_HOSTS = r'([0-9]{1,9})((?: "[^"]*+")*)'
# Every version starts with these fields. What later ones append is not needed.
_FINISH = re.compile(
    rf'"JOB_FINISH" "[^"]*+" {_TIME} ([0-9]++) {_NUMBER} {_NUMBER} (-?[0-9]{{1,9}}) '
    rf'{_TIME} {_NUMBER} {_NUMBER} {_TIME} "([^"]*+)" "([^"]*+)" '  # submit to start, user, queue
    rf"({_TEXT}) {_TEXT} ({_TEXT})"  # resource request, dependency, pre-execution command
    + rf" {_TEXT}"
    * 6  # submission host, directory and four files
    + rf" {_HOSTS} {_HOSTS} ([0-9]{{1,9}}) {_NUMBER} ({_TEXT}) ({_TEXT}) "  # to name and command
    r'(-?[0-9]{1,12}\.?[0-9]*+) (-?[0-9]{1,12}\.?[0-9]*+) [^"]++'  # CPU times, other usage
    rf"{_TEXT} {_TEXT} (-?[0-9]{{1,10}}) {_NUMBER} {_TEXT} {_TEXT} "  # exit status
    rf"(-?[0-9]++) {_NUMBER} {_NUMBER} {_TEXT} {_TEXT} {_TEXT}"  # array index
    rf"(?: {_TEXT} -?[0-9]++ ?{_TEXT} (-?[0-9]{{1,9}})(?!\S)|\s*+$)"  # from LSF 6: the TERM reason
)
_CHOSEN_HOST = re.compile(r"\bhname *+=")
_PREFERENCE = re.compile(r"[+!@]")

_DONE = 0x40
_PRE_EXEC_FAIL = 28
_TERM_REASONS: dict[int, Outcome] = {
    # RUNLIMIT, DEADLINE, PROCESSLIMIT, CPULIMIT, MEMLIMIT, SWAP, THREADLIMIT
    **dict.fromkeys((5, 6, 7, 12, 16, 20, 21), "limit"),
    # WINDOW, LOAD, FORCE_OWNER, FORCE_ADMIN, OWNER, ADMIN, BUCKET_KILL, ORPHAN_SYSTEM
    **dict.fromkeys((2, 3, 8, 9, 14, 15, 23, 27), "cancelled"),
    # PREEMPT, OTHER, REQUEUE_OWNER, REQUEUE_ADMIN, CHKPNT, MC_RECALL, RC_RECLAIM
    **dict.fromkeys((1, 4, 10, 11, 13, 30, 31), "requeued"),
    # ZOMBIE, SLURM, REMOVE_HUNG_JOB, PRE_EXEC_FAIL
    **dict.fromkeys((19, 22, 26, _PRE_EXEC_FAIL), "node-failed"),
    # EXTERNAL_SIGNAL, CWD_NOTEXIST, DATA
    **dict.fromkeys((17, 25, 29), "failed"),
}


def _entries(quoted: str) -> list[str]:
    return quoted.split('"')[1::2]


_allocations = Cache(lambda quoted: allocation(_entries(quoted)))


class Accounting(Reader):
    name = "lsf"

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        super().__init__(options, memory)
        # Jobs that may be run again, by id: submission, end and number of the last attempt.
        self._unfinished: dict[str, list[int]] = memory.setdefault("unfinished", {})

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        return bool(_KNOWN_START.search(head))

    def whole(self, data: bytes) -> int:
        size = super().whole(data)
        if not (last := _UP_TO_LAST_START.match(data, 0, size)):
            return size
        quotes = 0
        for line in data[last.end() : size - 1].split(b"\n"):
            quotes += line.count(b'"')
            if quotes % 2 == 0:
                return size
        return last.end()

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs = []
        for number, record, closed in _records(text):
            try:
                if not closed:
                    raise ValueError("a quote is not closed")
                if "\r" in record and '\r"JOB_FINISH" ' in record:
                    raise ValueError("lines end in a bare carriage return")
                if match := _FINISH.match(record):
                    jobs.append(self._job(match))
                elif record.startswith('"JOB_FINISH"'):
                    raise ValueError("a field is missing or malformed")
                elif not record.startswith(_NO_JOB_END) and record.strip()[:1] not in ("", "#"):
                    raise ValueError("not an lsb.acct record")
            except ValueError as error:
                reject(number, str(error)[:120])
        return jobs

    def _job(self, match: re.Match[str]) -> Job:
        (
            ended, number, asked_slots, submit, began, user, queue, request, pre_exec,
            asked_count, asked, host_count, hosts, state, name, command, user_time, system_time,
            wait_status, index, reason,
        ) = match.groups()  # fmt: skip
        if int(host_count) > MOST_NAMES:
            raise ValueError(f"the host list has more than {MOST_NAMES:,} names")
        if hosts.count('"') != 2 * int(host_count) or asked.count('"') != 2 * int(asked_count):
            raise ValueError("a host list is not as long as its count")
        submitted, start, end = int(submit), int(began), int(ended)
        if end < start:
            raise ValueError("it ends before it starts")
        nodes, slots = _allocations[hosts]
        name = (command if name == '""' else name)[1:-1].replace('""', '"')
        job_id, name = identity(number, index, name)
        status = int(wait_status)
        outcome = _outcome(int(state), int(reason or 0), status, pre_exec != '""')
        cpu = round(float(user_time) + max(0, float(system_time)), 6)
        pinned = "hname" in request and bool(_CHOSEN_HOST.search(request))
        if asked and not pinned:
            chosen = {_PREFERENCE.split(entry)[0] for entry in _entries(asked)}
            pinned = not chosen.isdisjoint(nodes)
        return Job(
            job_id, shared[user], shared[name], shared[queue], nodes, submitted or None,
            start or None, end, outcome,
            _exit_code(status) if status or outcome == "ok" else None,
            None if user_time[0] == "-" else cpu, slots or max(1, int(asked_slots)),
            self._attempt(job_id, submitted, end, outcome), pinned,
        )  # fmt: skip

    def _attempt(self, job_id: str, submitted: int, end: int, outcome: Outcome) -> int:
        """LSF does not count attempts, and uses its ids again."""
        attempt = 1
        before = self._unfinished.pop(job_id, None)
        if before and before[0] == submitted:
            attempt = before[2] + (end > before[1])
        if outcome != "ok":
            self._unfinished[job_id] = [submitted, end, attempt]
            forget_oldest(self._unfinished)
        return attempt


def _records(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each record or stray line: its first line's number, its text, and whether it is whole."""
    first = 0
    begun: list[str] = []
    for number, line in enumerate(text.split("\n")):
        if begun and _START.match(line):
            yield first, "", False
            begun = []
        odd = line.count('"') % 2
        if begun:
            begun.append(line)
            if odd:
                yield first, "\n".join(begun), True
                begun = []
        elif odd and _START.match(line):
            first, begun = number, [line]
        else:
            yield number, line, True
    if begun:
        yield first, "", False


def _outcome(state: int, reason: int, status: int, own_pre_exec: bool) -> Outcome:
    if reason == _PRE_EXEC_FAIL and own_pre_exec:
        return "failed"
    if reason in _TERM_REASONS:
        return _TERM_REASONS[reason]
    if state & _DONE:
        return "ok"
    return "failed" if status else "unknown"


def _exit_code(wait_status: int) -> int:
    """As a shell would show it."""
    signal = wait_status & 0x7F
    return 128 + signal if signal else wait_status >> 8 & 0xFF


READERS: list[type[Reader]] = [Accounting]
