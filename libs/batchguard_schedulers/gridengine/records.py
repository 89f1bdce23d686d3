"""The accounting file: colon-separated in SGE and Univa, JSON lines in Open Cluster Scheduler."""

import re

import msgspec
from msgspec import Struct

from batchguard_schedulers.gridengine.attempts import AccountingReader, Record
from batchguard_schedulers.gridengine.units import job_id
from batchguard_schedulers.reader import Reader, ReadOptions

_COLON_RECORD = re.compile(
    r"^[^:\s;\"|=]+:[^:\s]+:(?:[^:\n]*:){3}\d+:[^:\n]*:-?\d+:(?:\d+:){5}(?:[^:\n]*:){27}", re.M
)
_HEADER = re.compile(r"\s*# Version: .*\n#.*\n# DO NOT MODIFY THIS FILE MANUALLY")
_JSON_RECORD = re.compile(r'^[ \t]*\{(?=.*"job_number" ?:)(?=.*"qname" ?:)', re.M)
# What follows the category: iow, pe_taskid, maxvmem, arid and ar_submission_time.
_TAIL = re.compile(r"[\d.]+:([^:]+):[\d.]+:\d+:\d+\s*")
_CATEGORY = 39
_OPTION = re.compile(r"-\w+ ")
_LONGEST_REQUEST = 2048  # qmaster refuses a longer value


class ColonReader(AccountingReader):
    name = "sge"

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        return bool(_HEADER.match(head) or _COLON_RECORD.search(head))

    def record(self, line: str) -> Record:
        field = line.split(":")
        count = len(field)
        if "torn" in self.memory and self._continues_request(line, field):
            raise ValueError("the line continues the resource request of a record before it")
        if count < 43:
            # qsub lets a line break into a request, and qmaster writes it as it is.
            if _has_options(field):
                self.memory["torn"] = 0
            raise ValueError(f"{count} fields where an accounting record has 43 or more")
        if count in (43, 45):
            category, task, deleted_by = field[_CATEGORY], field[41], ""
        else:
            category, task, deleted_by = _ending(field[_CATEGORY:])
        try:
            number, index = int(field[5]), int(field[35])
            return (
                f"{number}.{index}" if index else field[5], field[3], field[4], field[0],
                field[1], int(field[8]), int(field[9]), int(field[10]), int(field[11]),
                int(field[12]), float(field[36]), int(field[34]), category, task != "NONE",
                deleted_by,
            )  # fmt: skip
        except ValueError:
            raise ValueError("a job number, time, code or usage is not a number") from None

    def _continues_request(self, line: str, field: list[str]) -> bool:
        """Up to the torn record's own ending. An imitation can borrow that ending, so also no
        further than a request is long, or than a record with options: a request has no spaces."""
        passed = self.memory.pop("torn")
        if _has_options(field):
            return False
        is_ending = len(field) < 43 and _TAIL.fullmatch(":".join(field[-5:]))
        if not is_ending and passed + len(line) < _LONGEST_REQUEST:
            self.memory["torn"] = passed + len(line) + 1
        return True


def _has_options(field: list[str]) -> bool:
    return len(field) > _CATEGORY and bool(_OPTION.match(field[_CATEGORY]))


def _ending(field: list[str]) -> tuple[str, str, str]:
    """Category, task and deleter, where more fields follow: Univa's own, or the pieces of a
    category with colons in it."""
    univa = len(field) > 6 and _TAIL.fullmatch(":".join(field[1:6]))
    colons = _TAIL.fullmatch(":".join(field[-5:]))
    if univa and colons:
        raise ValueError("the resource request or the command line imitates fields")
    if univa:
        return field[0], univa[1], "".join(field[7:8])
    if colons:
        return ":".join(field[:-5]), colons[1], ""
    raise ValueError("the fields after the category are cut off or unknown")


class _Totals(Struct, gc=False):
    cpu: float | None = None


class _Usage(Struct, gc=False):
    eusage: _Totals | None = None
    usage: _Totals | None = None  # its name in the first releases


class _Line(Struct, gc=False):
    job_number: int
    owner: str
    qname: str
    hostname: str
    start_time: int
    end_time: int
    failed: int
    exit_status: int
    job_name: str | None = None
    task_number: int = 0
    submission_time: int = 0
    slots: int = 1
    category: str | None = None
    pe_taskid: str | None = None
    deleted_by: str | None = None
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Line, strict=False).decode


class JsonReader(AccountingReader):
    name = "ocs"

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        return bool(_JSON_RECORD.search(head))

    def record(self, line: str) -> Record:
        try:
            job = _decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not an accounting record: {error}") from None
        totals = job.usage and (job.usage.eusage or job.usage.usage)
        return (
            job_id(job.job_number, job.task_number), job.owner, job.job_name or "", job.qname,
            job.hostname, job.submission_time, job.start_time, job.end_time, job.failed,
            job.exit_status, totals.cpu if totals else None, job.slots, job.category or "",
            job.pe_taskid not in (None, "", "NONE"), job.deleted_by or "",
        )  # fmt: skip


READERS: list[type[Reader]] = [ColonReader, JsonReader]
