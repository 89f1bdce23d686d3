"""Jobs and failures by node and time, in memory that follows the nodes and not the jobs."""

import re
import sys
import zlib
from array import array
from base64 import b64encode
from collections.abc import Iterable
from itertools import zip_longest

from msgspec import Struct

from batchguard_events.jobs import Job

MAX_COLUMNS = 150
# Seconds a column. Each divides the next, so columns merge without being split.
WIDTHS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10800, 21600, 43200)
WIDTHS_IN_DAYS = tuple(86400 << doubling for doubling in range(16))
# A cell counts jobs in its low half and failures in its high half, so a job is one addition.
JOB, FAILURE = 1, 1 << 32
FAILURES = frozenset({"failed", "node-failed", "limit"})
STRAY_SHARE = 0.01


class Grid(Struct):
    nodes: list[str]
    order: list[int]  # of `nodes`, as a person would sort their names
    start: int
    width: int
    columns: int
    cells: str  # column by column, little-endian, deflated, in base 64


class HeatMap:
    def __init__(self) -> None:
        self._widths = iter(WIDTHS + WIDTHS_IN_DAYS)
        self._width = next(self._widths)
        self._rows: dict[str, int] = {}
        # Only columns with jobs exist, so one absurd time costs a column and no resolution.
        self._columns: dict[int, array[int]] = {}

    def add(self, finished: Iterable[Job]) -> None:
        rows = self._rows
        start = end = 0
        column = array("Q")
        for job in finished:
            if not start <= job.time < end:
                column = self._column(job.time)
                start = job.time - job.time % self._width
                end = start + self._width
            count = JOB + FAILURE if job.outcome in FAILURES else JOB
            for node in job.nodes:
                try:
                    column[rows[node]] += count
                except LookupError:
                    row = rows.setdefault(node, len(rows))
                    self._pad(column)
                    column[row] += count

    def grid(self) -> Grid | None:
        if not self._rows:
            return None
        self._drop_strays()
        while max(self._columns) - min(self._columns) >= MAX_COLUMNS:
            self._widen()
        span = range(min(self._columns), max(self._columns) + 1)
        packer, packed = zlib.compressobj(4), bytearray()
        for index in span:
            column = array("Q", self._columns.get(index, ()))
            self._pad(column)
            if sys.byteorder == "big":
                column.byteswap()
            packed += packer.compress(column)
        cells = b64encode(packed + packer.flush()).decode()
        nodes = list(self._rows)
        order = sorted(range(len(nodes)), key=lambda row: natural(nodes[row]))
        return Grid(nodes, order, span.start * self._width, self._width, len(span), cells)

    def _column(self, time: int) -> "array[int]":
        while len(self._columns) > MAX_COLUMNS:
            self._widen()
        return self._columns.setdefault(time // self._width, array("Q"))

    def _pad(self, column: "array[int]") -> None:
        column.frombytes(bytes(column.itemsize * (len(self._rows) - len(column))))

    def _widen(self) -> None:
        narrow, self._width = self._width, next(self._widths)
        groups: dict[int, list[array[int]]] = {}
        for index, column in self._columns.items():
            groups.setdefault(index * narrow // self._width, []).append(column)
        self._columns = {
            index: array("Q", map(sum, zip_longest(*group, fillvalue=0)))
            for index, group in groups.items()
        }

    def _drop_strays(self) -> None:
        """Leave out a few jobs so far from the rest that they would squeeze it into a corner."""
        jobs = {index: sum(column) % FAILURE for index, column in sorted(self._columns.items())}
        total, before, bulk = sum(jobs.values()), 0, []
        for index, count in jobs.items():
            if before + count >= total * STRAY_SHARE and before <= total * (1 - STRAY_SHARE):
                bulk.append(index)
            before += count
        reach = max(MAX_COLUMNS, bulk[-1] - bulk[0])
        for index in jobs:
            if not bulk[0] - reach <= index <= bulk[-1] + reach:
                del self._columns[index]


def natural(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
