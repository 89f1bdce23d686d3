"""What the files of one job say."""

import re
from datetime import datetime

from msgspec import Struct

from batchguard_events.jobs import LAST_TIME

_PAIR = re.compile(r"^(\w+)=([^\r\n]+)", re.MULTILINE)
_MEASURED = re.compile(
    r"^(nodename|[Ww]all[Tt]ime|[Uu]ser[Tt]ime|[Kk]ernel[Tt]ime|AverageTotalMemory|exitcode"
    r"|LRMSStartTime|LRMSEndTime)=(\S+)",
    re.MULTILINE,
)
_OPTION = re.compile(
    r"^joboption_(std(?:in|out|err)|runtime_\d+|count|walltime|cputime|starttime)=([^\r\n]+)",
    re.MULTILINE,
)
_AMOUNT = re.compile(r"\d{1,12}(?:\.\d{1,9})?(?!\d)", re.ASCII)
_CANCELLED = re.compile(
    r"^(?:Job is canceled by external request|User requested to cancel the job)", re.MULTILINE
)
_LRMS_ERROR = re.compile(r"^LRMS error: \((-?\d{1,9})\) ?(.*)", re.MULTILINE)


class Local(Struct):
    """`.local`, which only A-REX writes."""

    values: dict[str, str]
    activities: list[str]

    @classmethod
    def of(cls, text: str) -> "Local":
        pairs = _PAIR.findall(text)
        values = dict(pairs)
        several = "activityid" in values
        return cls(values, [v for name, v in pairs if name == "activityid"] if several else [])

    @property
    def name(self) -> str:
        return self.values.get("jobname", "").replace("\\\\", "\\")

    @property
    def submitted(self) -> int | None:
        return moment(self.values.get("starttime"))


class Diag(Struct):
    """`.diag`, written on the node with the job's own rights."""

    nodes: tuple[str, ...]
    wall: float | None
    cpu: float | None
    kilobytes: float | None
    exit_code: int | None
    start: int | None
    end: int | None

    @classmethod
    def of(cls, text: str) -> "Diag":
        pairs = _MEASURED.findall(text)
        get = dict(pairs).get
        user = amount(get("UserTime") or get("usertime"))
        kernel = amount(get("KernelTime") or get("kerneltime"))
        hosts: dict[str, str] = {}
        for name, value in pairs:
            if name == "nodename":  # once a core, and short or long as the writer had it
                host = value.rpartition("@")[2]
                hosts.setdefault(host if host[-1:].isdigit() else host.partition(".")[0], host)
        return cls(
            tuple(filter(None, hosts.values())),
            amount(get("WallTime") or get("walltime")),
            None if user is None or kernel is None else user + kernel,
            amount(get("AverageTotalMemory")),
            whole(get("exitcode")),
            moment(get("LRMSStartTime")),
            moment(get("LRMSEndTime")),
        )


def options(grami: str) -> dict[str, str]:
    """What was asked of the batch system. `.grami` is a shell script."""
    return {
        name: value[1:-1].replace("'\\''", "'") if value[0] == "'" else value
        for name, value in _OPTION.findall(grami)
    }


def was_cancelled(failed: str) -> bool:
    return bool(_CANCELLED.search(failed))


def lrms_error(failed: str) -> tuple[int | None, str]:
    """The batch system's exit code and message."""
    match = _LRMS_ERROR.search(failed)
    return (int(match[1]), match[2]) if match else (None, "")


def amount(text: str | None) -> float | None:
    """The number before a unit, as in `2.02s` and `1704kB`."""
    match = _AMOUNT.match(text) if text else None
    return float(match[0]) if match else None


def whole(text: str | None) -> int | None:
    number = amount(text)
    return None if number is None else int(number)


def moment(text: str | None) -> int | None:
    """Epoch seconds of a time such as `20270102144809Z`."""
    if not text or len(text) != 15 or text[14] != "Z":
        return None
    try:
        time = int(datetime.fromisoformat(f"{text[:8]}T{text[8:]}").timestamp())
    except ValueError:
        return None
    return time if 0 < time <= LAST_TIME else None
