"""Where the bars go in the picture of a node's jobs beside the same work elsewhere."""

from datetime import datetime
from typing import NamedTuple

from batchguard_events.base import utc
from batchguard_events.verdicts import NodeVerdict, Sample

MAX_BARS = 8  # a side
TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
MAX_TICKS = 5
DAY = 86400


class Bar(NamedTuple):
    sample: Sample
    left: float  # per cent of the width
    right: float


class Picture(NamedTuple):
    here: list[Bar]
    elsewhere: list[Bar]
    ticks: list[tuple[float, str]]
    verdict: float


def picture(verdict: NodeVerdict) -> Picture | None:
    samples = sorted(verdict.evidence.samples, key=lambda sample: sample.start)
    here = [sample for sample in samples if sample.node == verdict.node][-MAX_BARS:]
    elsewhere = [sample for sample in samples if sample.node != verdict.node][-MAX_BARS:]
    if not (shown := here + elsewhere):
        return None
    first = int(min(verdict.at, *(sample.start for sample in shown)).timestamp())
    last = int(max(verdict.at, *(sample.end or sample.start for sample in shown)).timestamp())
    span = max(1, last - first)

    def place(moment: datetime) -> float:
        return round(2 + 94 * (moment.timestamp() - first) / span, 2)

    def bars(side: list[Sample]) -> list[Bar]:
        return [Bar(s, place(s.start), place(max(s.start, s.end or verdict.at))) for s in side]

    days = DAY * (span // (DAY * MAX_TICKS) + 1)
    step = next((step for step in TICKS if span < step * MAX_TICKS), days)
    form = "%H:%M:%S" if step < 60 else "%H:%M" if step < DAY else "%d %b"
    moments = map(utc, range(first + -first % step, last + 1, step))
    ticks = [(place(moment), moment.strftime(form)) for moment in moments]
    return Picture(bars(here), bars(elsewhere), ticks, place(verdict.at))
