"""The log of `JobCompType=jobcomp/filetxt`.

Slurm writes a job's name, directory, account and WCKey unescaped, so a record is found by its
three rigid runs of fields, and is refused if users' text gives it a second reading.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from batchguard_events.jobs import Job
from batchguard_schedulers.reader import Reader, ReadOptions, Reject
from batchguard_schedulers.slurm.attempts import Attempts
from batchguard_schedulers.slurm.sacct import SacctReader

_WORD = "[^ ]*+"
_HEAD = r"JobId=(\d++) UserId=([^(\n]*+)\(\d++\) GroupId=[^(\n]*+\(\d++\) Name="
_MIDDLE = (
    rf" JobState=({_WORD}) Partition=({_WORD}) TimeLimit=({_WORD}) StartTime=({_WORD})"
    rf" EndTime=({_WORD}) NodeList=({_WORD}) NodeCnt=\d++ ProcCnt=(\d++) WorkDir="
)
_TAIL = (
    rf" SubmitTime=({_WORD}) EligibleTime={_WORD}"
    r"(?: ArrayJobId=(\d++) ArrayTaskId=(\d++))?"
    r"(?: (?:Het|Pack)JobId=(\d++) (?:Het|Pack)JobOffset=(\d++))?"
    r" DerivedExitCode=(\d++:\d++) ExitCode=(\d++:\d++)"
)
# One line with no space in users' text, which therefore imitates nothing.
_PLAIN = re.compile(
    rf"{_HEAD}({_WORD}){_MIDDLE}{_WORD} ReservationName={_WORD} [TG]res={_WORD} Account={_WORD}"
    rf" QOS={_WORD} WcKey={_WORD} Cluster={_WORD}{_TAIL} ?",
    re.ASCII,
).fullmatch
_head, _middle, _tail = (re.compile(part, re.ASCII) for part in (_HEAD, _MIDDLE, _TAIL))
_FIRST_LINE = re.compile(f"^{_HEAD}", re.MULTILINE)
_LAST_LINE = re.compile(r" DerivedExitCode=\d+:\d+ ExitCode=\d")
_RUN_TOGETHER = re.compile(r"JobId=\d+ UserId=")
_NO_TASK = "4294967294"


class JobcompReader(Reader):
    name = "jobcomp"

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        super().__init__(options, memory)
        self._attempts = Attempts(options.zone, memory)

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        first = _FIRST_LINE.search(head)
        return first is not None and not SacctReader.recognises(head[: first.start()], options)

    def whole(self, data: bytes) -> int:
        end = line_end = data.rfind(b"\n") + 1
        while line_end:
            start = data.rfind(b"\n", 0, line_end - 1) + 1
            line = data[start:line_end].decode("utf-8-sig", "replace")
            if _LAST_LINE.search(line):
                break
            if _head.match(line):
                return start
            line_end = start
        return end

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs = []
        build = self._attempts.job
        lines = text.split("\n")[:-1]
        numbered = enumerate(lines)
        for number, line in numbered:
            try:
                fields: Sequence[Any]
                if match := _PLAIN(line):
                    fields = match.groups()
                elif not line.strip():
                    continue
                else:
                    record = _record_at(lines, number)
                    for _ in islice(numbered, len(record) - 1):
                        pass
                    fields = _fields("\n".join(record))
                (job_id, user, name, state, queue, limit, start, end, nodes, cores, submit,
                 array, task, group, offset, derived, code) = fields  # fmt: skip
                if array and task != _NO_TASK:
                    job_id = f"{array}_{task}"
                elif group:
                    job_id = f"{group}+{offset}"
                job = build(
                    job_id, user, name, "REQUEUED" if state == "PENDING" else state, queue, limit,
                    start, end, nodes, cores, submit, derived, code,
                )  # fmt: skip
            except ValueError as error:
                reject(number, str(error))
            else:
                if job:
                    jobs.append(job)
        return jobs


def _record_at(lines: list[str], first: int) -> list[str]:
    """The lines of one record: a line break in users' text spreads it over several."""
    if not _head.match(lines[first]):
        raise ValueError("not a jobcomp record")
    end = first + 1
    while end < len(lines) and not _LAST_LINE.search(lines[end - 1]):
        if _head.match(lines[end]):
            break
        end += 1
    return lines[first:end]


def _fields(record: str) -> Sequence[Any]:
    head = _head.match(record)
    middles = list(islice(_middle.finditer(record), 2))
    if len(middles) > 1:
        raise ValueError("ambiguous record: a job's name or directory imitates its fields")
    if head and _RUN_TOGETHER.search(record, head.end()):
        raise ValueError("ambiguous record: another begins inside it")
    tail = _tail.match(record, max(0, record.rfind(" SubmitTime=")))
    if not (head and middles and tail and tail.start() >= middles[0].end()):
        raise ValueError("the record is cut off, or lacks fields")
    name = record[head.end() : middles[0].start()]
    return *head.groups(), name, *middles[0].groups(), *tail.groups()
