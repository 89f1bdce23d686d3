"""Grid Engine's reservations, laid out as `qsched` does."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from batchguard_events.text import printable
from batchguard_schedulers.gridengine.schedule import Amounts, Booking, Occupancy
from batchguard_schedulers.gridengine.units import amount

_HEADERS = ("job-ID", "user", "start", "end", "slots", "h_vmem")
_LEAST_WIDTHS = (6, 4, 19, 19, 5, 6)
_ROOM = {"slots": 1, "h_vmem": 1024**3}  # a queue instance with less is full


def by_ids(bookings: Sequence[Booking], ids: str) -> list[Booking]:
    """Those of `12,14.3`, in that order."""
    index = defaultdict(list)
    for booking in bookings:
        index[str(booking.job)].append(booking)
        index[booking.id].append(booking)
    return [booking for id in ids.split(",") for booking in index[id.strip()]]


def table(bookings: Sequence[Booking], owners: dict[int, str]) -> Iterator[str]:
    rows = [
        (each.id, printable(owners[each.job]), _date(each.start), _date(each.end), *_size(each))
        for each in bookings
    ]
    widths = [
        max([least, *(len(row[column]) for row in rows)])
        for column, least in enumerate(_LEAST_WIDTHS)
    ]
    yield "  ".join(map(str.ljust, _HEADERS, widths))
    yield "  ".join("-" * width for width in widths)
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<<<<>>", widths, strict=True))
    for row in rows:
        yield layout.format(*row)


def in_full(bookings: Sequence[Booking], owners: dict[int, str]) -> Iterator[str]:
    for booking in bookings:
        slots, memory = _size(booking)
        yield f"Job {booking.id}"
        yield f"    user      = {printable(owners[booking.job])}"
        yield f"    start     = {time.ctime(booking.start)}"
        yield f"    end       = {time.ctime(booking.end)}"
        yield f"    slots     = {slots}"
        yield f"    h_vmem    = {memory}"
        for label, level in (("pe", "P"), ("queue", "Q"), ("resources", "H")):
            yield f"    {label:<9} ={_holdings(booking.levels.get(level, {}))}"
        yield ""


def by_queue(bookings: Sequence[Booking], now: Occupancy) -> Iterator[str]:
    """The queue instances that have room, or on a full cluster those that are reserved."""
    reserved = defaultdict(list)
    for booking in bookings:
        for instance in booking.levels.get("Q", {}):
            reserved[instance].append(booking.id)
    roomy = [
        instance
        for instance, spare in now.spare.items()
        if all(amount(spare.get(resource, "inf")) >= least for resource, least in _ROOM.items())
    ]
    for instance in sorted(roomy or reserved.keys() & now.spare.keys()):
        spare = [f"{resource}={left}" for resource, left in sorted(now.spare[instance].items())]
        yield " ".join([f"{instance}:", *spare, *reserved[instance]])


def _size(booking: Booking) -> tuple[str, str]:
    """Slots, and memory for each."""
    slots = booking.total("Q", "slots")
    return f"{slots:.15g}", _short(booking.total("H", "h_vmem") / (slots or 1))


def _holdings(amounts: Amounts) -> str:
    return "".join(
        f" {holder} ({', '.join(f'{name} = {_short(held[name], 6)}' for name in sorted(held))})"
        for holder, held in sorted(amounts.items())
    )


def _date(epoch: int) -> str:
    return time.strftime("%m/%d/%Y %H:%M:%S", time.localtime(epoch))


@lru_cache(maxsize=1024)
def _short(value: float, decimals: int | None = None) -> str:
    """With the largest suffix that loses nothing: 2G, 1500M, 3k. A tie goes to the decimal one."""
    if not value.is_integer():
        return f"{value:.15g}" if decimals is None else f"{value:.{decimals}f}"
    whole = int(value)
    for power in range(4, 0, -1):
        for base, letters in ((1000, "kmgt"), (1024, "KMGT")):
            if whole and whole % base**power == 0:
                return f"{whole // base**power}{letters[power - 1]}"
    return str(whole)
