"""Hosts set aside: by the scheduler for waiting jobs, and by users with `qrsub`."""

from collections.abc import Iterable

from batchguard_schedulers.gridengine.client import elements, fields, moment, output, reading
from batchguard_schedulers.gridengine.schedule import occupancy, read_schedule
from batchguard_schedulers.model import Reservation
from batchguard_schedulers.site import Site


def for_jobs(site: Site) -> list[Reservation]:
    schedule = read_schedule()
    if not (schedule and schedule.bookings):
        return []
    owners = occupancy(site).owners
    return [
        Reservation(
            id=booking.id,
            start=booking.start,
            end=booking.end,
            nodes=_hosts(booking.levels.get("Q", {})),
            user=owners[booking.job],
            details={"slots": int(booking.total("Q", "slots"))},
        )
        for booking in schedule.bookings
        if booking.job in owners
    ]


def in_advance(site: Site) -> list[Reservation]:
    found = []
    with reading("qrstat"):
        listing = output(site, "qrstat", "-u", "*", "-xml")
        numbers = [fields(each)["id"] for each in elements(listing, "qrstat", "ar_summary")]
        if not numbers:
            return []
        xml = output(site, "qrstat", "-ar", ",".join(numbers), "-xml")
        for element in elements(xml, "qrstat", "ar_summary"):
            values = fields(element)
            granted = [each.attrib for each in element.iter("granted_slots")]
            found.append(
                Reservation(
                    id=f"AR {values['id']}",
                    start=moment(site, values["start_time"]) or 0,
                    end=moment(site, values["end_time"]),
                    nodes=_hosts(each["queue_instance"] for each in granted),
                    user=values["owner"],
                    details={
                        "name": values.get("name", ""),
                        "slots": sum(int(each["slots"]) for each in granted),
                    },
                )
            )
    return found


def _hosts(instances: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({instance.partition("@")[2] for instance in instances}))
