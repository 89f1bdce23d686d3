"""The output of `sacct -P`, as it is or as a spreadsheet has saved it."""

import re
from contextlib import suppress
from typing import Any

from msgspec import convert, to_builtins

from batchguard_events.jobs import Job
from batchguard_schedulers.reader import Reader, ReadOptions, Reject
from batchguard_schedulers.slurm.attempts import OUTCOMES, UNFINISHED, Attempts
from batchguard_schedulers.slurm.columns import SEPARATORS, Columns, header_in
from batchguard_schedulers.slurm.rows import attempts_in
from batchguard_schedulers.stream import UnrecognisedError

# Of a row that line breaks have split.
_MOST_LINES = 50
_MOST_TEXT = 64 * 1024
_STATE = "|".join([*OUTCOMES, *UNFINISHED])
_ID = re.compile(r"\d+([_+][\d\[\],:%-]+)?(\.[\w+]+)?", re.ASCII)
_BARE_ROW = re.compile(rf"[\w.+%\[\]-]*[|,].*[|,](?:{_STATE})(?: by \d+)?(?:[|,]|$)")
# jobcomp and lsb.acct, in which a line break in users' text can set a header on a line of its own.
_OTHER_LOG = re.compile(r'JobId=\d+ UserId=|"[A-Z_]+" "')


class SacctReader(Reader):
    """Remembers the `columns`, the lines of a `broken` row, and a job `held` for its steps."""

    name = "sacct"

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        super().__init__(options, memory)
        self._attempts = Attempts(options.zone, memory)
        self._columns = Columns(*memory["columns"]) if "columns" in memory else None
        self._broken: list[str] = memory.setdefault("broken", [])
        self._first_line = True
        self._open_line = False  # the input may end without a line break
        self._reject: Reject = lambda line, cause: None

    @classmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        for number, line in enumerate(head.split("\n")):
            if _OTHER_LOG.match(line):
                break
            if header_in(line) or _given(line, options) or (number < 3 and _BARE_ROW.match(line)):
                return True
        return False

    def whole(self, data: bytes) -> int:
        size = super().whole(data)
        self._open_line = size < len(data)
        return size

    def read(self, text: str, reject: Reject) -> list[Job]:
        self._reject = reject
        jobs = self._release()
        attempts, broken = self._attempts, self._broken
        columns = None
        for number, line in enumerate(text.split("\n")[:-1]):
            if columns and not broken and not (columns.quoted and '"' in line):
                fields = line.split(columns.separator)
                if len(fields) == columns.width:
                    if " " in line:
                        fields = [field.strip(" ") for field in fields]
                    fields.append("")
                    try:
                        jobs += attempts_in(columns.pick(fields), attempts, jobs)
                        continue
                    except ValueError:
                        pass
            columns = self._columns_for(number, line)
            if columns:
                self._read_carefully(number, line, columns, jobs)
        if jobs and jobs[-1].outcome == "ok" and not self.now:
            self.memory["held"] = list(to_builtins(jobs.pop()))
        return jobs

    def flush(self) -> list[Job]:
        self._give_up(1 if self._open_line else 0)
        return self._release()

    def _release(self) -> list[Job]:
        held = self.memory.pop("held", None)
        return [convert(held, Job)] if held else []

    def _columns_for(self, number: int, line: str) -> Columns | None:
        """The columns to read `line` by; None for a header or a title."""
        first_line, self._first_line = self._first_line, False
        if header := header_in(line):
            self._give_up(number)
            # A job name can hold a header too, so only a new file may change the columns.
            if first_line or not self._columns:
                self._use(header)
            elif header.names != self._columns.names:
                self._reject(number, "a second header with other columns: give one export a file")
            return None
        if not self._columns:
            if given := _given(line, self.options):
                self._use(given)
            elif _BARE_ROW.match(line):
                raise UnrecognisedError(
                    "sacct output without a header: pass --columns with the fields given to"
                    " sacct -o, in their order, such as JobID,User,State,Start,End,NodeList"
                )
        return self._columns

    def _use(self, columns: Columns) -> None:
        columns.check()
        self._columns = columns
        self.memory["columns"] = [columns.names, columns.separator, columns.quoted]

    def _read_carefully(self, number: int, line: str, columns: Columns, jobs: list[Job]) -> None:
        """Read a line by itself if possible, else as part of a row that a line break has split."""
        broken = self._broken
        if not broken and not line.strip(columns.separator + ' \t"'):
            return
        try:
            if self._read_row(line, columns, jobs):
                self._give_up(number)
            elif not self._continues(number, line, columns, jobs):
                broken.append(line)
        except ValueError as error:
            if not self._continues(number, line, columns, jobs):
                self._give_up(number)
                self._reject(number, str(error))

    def _continues(self, number: int, line: str, columns: Columns, jobs: list[Job]) -> bool:
        """Whether `line` completes the broken row. One that nothing can complete is given up."""
        broken = self._broken
        row = "\n".join([*broken, line])
        with suppress(ValueError):
            if broken and self._read_row(row, columns, jobs):
                broken.clear()
                return True
            if len(broken) < _MOST_LINES and len(row) < _MOST_TEXT:
                return False
        self._give_up(number)
        return False

    def _give_up(self, number: int) -> None:
        """Reject the lines before `number` that never made a row."""
        for at, line in enumerate(self._broken, number - len(self._broken)):
            if line.strip():
                self._reject(at, "too few fields: a cut-off row, or a line break in a job name")
        self._broken.clear()

    def _read_row(self, row: str, columns: Columns, jobs: list[Job]) -> bool:
        """False if it has too few fields. Raises ValueError."""
        fields = columns.split(row)
        if len(fields) < columns.width:
            return False
        readings = [columns.values(reading) for reading in columns.readings(fields)]
        if not readings:
            raise ValueError(f"{len(fields)} fields in a table of {columns.width} columns")
        chosen = readings[0] if len(readings) == 1 else self._only_sound(readings)
        jobs += attempts_in(chosen, self._attempts, jobs)
        return True

    def _only_sound(self, readings: list[list[str]]) -> list[str]:
        sound: dict[object, list[str]] = {}
        trial = Attempts(self.options.zone, {})
        trial.times = self._attempts.times
        for reading in readings:
            with suppress(ValueError):
                found = attempts_in(reading, trial, [])
                facts = tuple(
                    (job.id, job.nodes, job.start, job.time, job.outcome) for job in found
                )
                sound.setdefault(facts, reading)
            if len(sound) > 1:
                raise ValueError("ambiguous row: a separator in users' text or in a host list")
        return next(iter(sound.values()), readings[0])


def _given(line: str, options: ReadOptions) -> Columns | None:
    """The columns of `--columns`, if `line` can be a row of them."""
    for separator in SEPARATORS if options.columns else ():
        fields = [field.strip('" ') for field in line.split(separator)]
        fits = len(fields) >= len(options.columns) and any(map(_ID.fullmatch, fields))
        if fits or (len(fields) > 3 and _BARE_ROW.match(line)):
            return Columns(options.columns, separator, quoted=separator != "|")
    return None
