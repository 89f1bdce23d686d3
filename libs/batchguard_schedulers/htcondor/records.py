"""HTCondor's history files, and what `condor_history` prints."""

import re

import msgspec

from batchguard_events.jobs import Job
from batchguard_schedulers.htcondor.classads import Ad, ad_of, pattern_for
from batchguard_schedulers.htcondor.jobads import ENDING, IDENTITY, finished
from batchguard_schedulers.reader import Reader, ReadOptions, Reject

_ATTRIBUTES = pattern_for(IDENTITY + ENDING)
_WANTED = frozenset(name.lower() for name in IDENTITY + ENDING)

_JOB_NUMBER = re.compile(r"^ClusterId = \d+ *$", re.MULTILINE | re.IGNORECASE)
_BANNER = re.compile(r"\n(\*\*\*.*)")
_BLANK = re.compile(r"\n([ \t]*)(?=\n)")
_TIDY = re.compile(r"(?:\n[A-Za-z0-9_]++ = .*+)*+\n?")
_NOT_JUNK = re.compile(r"\S+ = |\s*$")
_THROUGH_BLANK = re.compile(rb"(?s:.*)\n[ \t\r]*\n")


class History(Reader):
    """Ads in long form. A spool file ends each with a `***` banner, `condor_history -long` with
    an empty line, and a per-job file with nothing."""

    name = "htcondor-history"

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        number = _JOB_NUMBER.search(head)
        if not number:
            return False
        # In another scheduler's log, such lines could only be a few within a job's name.
        lines = [line for line in head.splitlines() if line.strip()]
        return 2 * sum(line.partition(" ")[2].startswith("= ") for line in lines) > len(lines) > 4

    def whole(self, data: bytes) -> int:
        lines = data.rfind(b"\n")
        banner = data.rfind(b"\n***", 0, max(lines, 0))
        if banner >= 0:
            return data.index(b"\n", banner + 1) + 1
        blank = None if self.memory.get("banners") else _THROUGH_BLANK.match(data)
        return blank.end() if blank else 0

    def read(self, text: str, reject: Reject) -> list[Job]:
        text = "\n" + text
        parts = _BANNER.split(text)
        if len(parts) > 1:
            self.memory["banners"] = True
        bannered = self.memory.get("banners", False)
        if not bannered:
            parts = _BLANK.split(text)
        jobs = []
        line = 0
        for body, end in zip(parts[::2], [*parts[1::2], ""], strict=True):
            try:
                if job := _job(body, end.strip(), bannered):
                    jobs.append(job)
            except ValueError as error:
                reject(line, str(error))
            else:
                if not _TIDY.fullmatch(body):
                    _reject_junk(body, line, reject)
            line += body.count("\n") + 1
        return jobs


def _job(body: str, banner: str, bannered: bool) -> Job | None:
    pairs = _ATTRIBUTES.findall(body)
    if not pairs:
        return None
    if bannered and not banner:
        raise ValueError("the ad is cut off before its banner")
    ad = ad_of(pairs)
    if len(ad) < len(pairs):
        numbers = {(key, value) for name, value in pairs if (key := name.lower()).endswith("id")}
        if len(numbers) > 2:
            raise ValueError("the ads of several jobs run together: give each file by itself")
    return finished(ad, banner)


def _reject_junk(body: str, first: int, reject: Reject) -> None:
    for offset, line in enumerate(body.split("\n")[1:]):
        if not _NOT_JUNK.match(line):
            reject(first + offset, "not a ClassAd attribute")


class HistoryJson(Reader):
    """`condor_history -json`, however it is indented, and `-jsonl`."""

    name = "htcondor-json"
    _SIGN = re.compile(r'"ClusterId": ?\d')
    _OPENING = re.compile(rb"^([ \t]*)\{(.*\})?", re.MULTILINE)
    _AD = re.compile(r"^([ \t]*)\{(?:.*\}|.*+(?:\n(?!\1[{}]).*+)*+(?:\n\1\})?)", re.MULTILINE)
    _decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        begins = head.lstrip().startswith(("[", "{"))
        return bool(begins and cls._SIGN.search(head) and cls._AD.search(head))

    def whole(self, data: bytes) -> int:
        lines = data.rfind(b"\n") + 1
        opening = self._OPENING.search(data, 0, lines)
        if not opening or opening[2]:
            return lines
        end = data.rfind(b"\n" + opening[1] + b"}", 0, lines)
        return data.index(b"\n", end + 1) + 1 if end >= 0 else 0

    def read(self, text: str, reject: Reject) -> list[Job]:
        jobs = []
        line = seen = 0
        for match in self._AD.finditer(text):
            try:
                if job := finished(self._ad(match[0])):
                    jobs.append(job)
            except (ValueError, RecursionError) as error:
                line += text.count("\n", seen, match.start())
                seen = match.start()
                reject(line, str(error))
        return jobs

    def _ad(self, text: str) -> Ad:
        values = self._decode(text).items()
        return {key: _long_form(raw) for name, raw in values if (key := name.lower()) in _WANTED}


def _long_form(raw: msgspec.Raw) -> str:
    value = msgspec.json.decode(raw)
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    return "undefined" if value is None else bytes(raw).decode()


class Table(Reader):
    """Tables that cannot be trusted, or lack the host: recognised only to say what to give."""

    name = "htcondor-table"
    _HEADER = re.compile(r"\s*ClusterId[ \t,]+ProcId\b")
    _APEL = re.compile(r"\s*[^|\s]+\|[^|\s]+(?:\|[\d.]+){3}(?:\|\d{10}){2}(?:\|[\d.]*){3,5}\n")

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        return bool(cls._HEADER.match(head) or cls._APEL.match(head))

    def read(self, text: str, reject: Reject) -> list[Job]:
        for number, line in enumerate(text.split("\n")):
            if line.strip():
                fault = (
                    "APEL's form of condor_history names no host and no exit code"
                    if self._APEL.match(line + "\n")
                    else "a condor_history -af table leaves out attributes that decide the outcome"
                )
                reject(number, f"{fault}: give the history file, or condor_history -long")
        return []


READERS = [History, HistoryJson, Table]
