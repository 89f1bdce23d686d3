"""Where the fields of a table from `sacct` are."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise
from math import comb
from operator import itemgetter

from batchguard_schedulers.stream import UnrecognisedError

SEPARATORS = "|,;\t"

# In the order of Attempts.job's arguments, then those that only sacct has. The first name wins.
WANTED = (
    ("jobid", "jobidraw"), ("user", "uid"), ("jobname",), ("state",), ("partition",),
    ("timelimit", "timelimitraw"), ("start",), ("end",), ("nodelist",), ("alloccpus", "ncpus"),
    ("submit",), ("derivedexitcode",), ("exitcode",), ("elapsedraw", "elapsed"),
    ("totalcpu",), ("reqnodelist", "submitline", "reqnodes"),
)  # fmt: skip
_KNOWN = {name for names in WANTED for name in names} | {"account", "reqtres"}
_USERS_TEXT = frozenset(
    ("jobname", "workdir", "submitline", "comment", "admincomment", "systemcomment", "extra",
     "constraints", "account", "wckey", "container", "licenses", "stdin", "stdout", "stderr")
)  # fmt: skip
_LISTS = re.compile("nodelist|[tg]res|partition|flags")
_HEADER = re.compile(r"[\w\s|,;\"'%#()/.-]{,8192}")
_MOST_READINGS = 500
_MOST_TEXT = 4 * 1024 * 1024  # in all the readings of a row
EXPORT = (
    "sacct -a -D -P -o JobID,User,Partition,State,ExitCode,DerivedExitCode,Submit,Start,End,"
    "Elapsed,Timelimit,AllocCPUS,TotalCPU,NodeList,JobName"
)


def _spelled(name: str) -> str:
    """`Job ID`, `job_id` and `JobID%20` are all `jobid`."""
    return re.sub(r"[\W_]", "", name.partition("%")[0]).lower()


def header_in(line: str) -> "Columns | None":
    """The columns that `line` names, if it is a header."""
    if not (_HEADER.fullmatch(line) and re.search(r"(?i)job[ _-]?id", line)):
        return None
    separator = max(SEPARATORS, key=line.count)
    if separator not in line:
        separator = " "
    names = [_spelled(name) for name in line.split(separator)]
    if len(_KNOWN.intersection(names)) < 3 or not {"jobid", "jobidraw"}.intersection(names):
        return None
    return Columns(names, separator, quoted=separator != "|" or '"' in line)


class Columns:
    def __init__(self, names: Sequence[str], separator: str, quoted: bool) -> None:
        self.names = names = [_spelled(name) for name in names]
        self.width = len(names)
        self.separator = separator
        self.quoted = quoted  # as a spreadsheet does it; sacct itself never quotes
        # A column that is not there is read from an empty field, added after the last.
        self.pick = itemgetter(
            *(next((names.index(name) for name in each if name in names), -1) for each in WANTED)
        )
        self._elastic = [
            at
            for at, name in enumerate(names)
            if name in _USERS_TEXT or (separator == "," and _LISTS.search(name))
        ]

    def check(self) -> None:
        """Refuse a table from which no attempt can be read."""
        if self.separator == " ":
            raise UnrecognisedError(f"sacct's aligned output cuts values short: use {EXPORT}")
        has = set(self.names).intersection
        missing = [name for name in ("State", "NodeList") if not has([name.lower()])]
        if not has(WANTED[0]):
            missing.insert(0, "JobID")
        if len(has(("start", "end"))) + bool(has(("elapsed", "elapsedraw"))) < 2:
            missing += [name for name in ("Start", "End") if not has([name.lower()])]
        if missing:
            raise UnrecognisedError(f"the sacct columns lack {', '.join(missing)}: use {EXPORT}")

    def split(self, row: str) -> list[str]:
        if self.quoted and '"' in row:
            try:
                return next(csv.reader([row], delimiter=self.separator, skipinitialspace=True))
            except csv.Error as error:
                raise ValueError(f"bad quoting: {error}") from None
        return row.split(self.separator)

    def values(self, fields: list[str]) -> list[str]:
        """The WANTED values, without the padding that people add."""
        return [value.strip(" ") for value in self.pick([*fields, ""])]

    def readings(self, fields: list[str]) -> Iterator[list[str]]:
        """Each way in which too many fields fit the columns, as sacct escapes no separator."""
        surplus, elastic = len(fields) - self.width, self._elastic
        if not surplus or (surplus == 1 and not fields[-1]):  # sacct -p ends with a separator
            yield fields[: self.width]
        if not (surplus and elastic):
            return
        count = comb(surplus + len(elastic) - 1, surplus)
        if count > _MOST_READINGS or (count - 1) * sum(map(len, fields)) > _MOST_TEXT:
            raise ValueError(f"ambiguous row: users' text holds {surplus} separators")
        for cuts in combinations_with_replacement(range(surplus, -1, -1), len(elastic) - 1):
            reading = fields.copy()
            for at, (low, high) in zip(elastic, pairwise((0, *cuts[::-1], surplus)), strict=True):
                end = at + high - low + 1
                reading[at:end] = [self.separator.join(reading[at:end])]
            yield reading
