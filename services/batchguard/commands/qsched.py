"""`batchguard qsched`: a drop-in replacement for Grid Engine's reservation viewer."""

import getpass
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from operator import attrgetter

import click

from batchguard_events.text import printable
from batchguard_reports import qsched as views
from batchguard_schedulers.gridengine.schedule import (
    Schedule,
    occupancy,
    read_schedule,
    schedule_files,
)
from batchguard_schedulers.site import Processes, Site

STALE = 1200  # seconds
PATIENCE = 300  # seconds for qstat to list a long queue
HELP = """\
Usage: batchguard qsched [OPTION...]

  -u, --user USER   show the reservations of this user (default: your own)
  -a, --all         show those of all users, as -u '*' does
  -j, --jid LIST    show these jobs or tasks, such as 12,14.3
  -f, --full        show everything that is reserved for each job
  -s, --sort j      sort by job id, not by start time
  -q, --queues      show the queue instances that have room, and their reservations
  -d, --debug       say which schedule file is read
  -h, --help        show this help
"""


# The words go to argparse: Click has no abbreviated options.
@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
def qsched(words: tuple[str, ...]) -> None:
    """Show what Grid Engine has reserved for waiting jobs. A drop-in for qsched."""
    options = _options(list(words))
    if options.help:
        sys.stdout.write(HELP)
        return
    schedule = read_schedule()
    if schedule is None:
        if options.debug:
            print(*(f"Failed opening {path}" for path in schedule_files()), sep="\n")
        print("ABORT: Could not read scheduler data")
        print(
            f"batchguard: no whole scheduling pass in {schedule_files()[-1]}:"
            " check SGE_ROOT, and set `params MONITOR=1` with `qconf -msconf`",
            file=sys.stderr,
        )
        sys.exit(1)
    if options.debug:
        print(f"Read {len(schedule.bookings)} reservations in {schedule.path}", file=sys.stderr)
    sys.stdout.write("".join(f"{line}\n" for line in _lines(schedule, options)))
    age = int(time.time() - schedule.written)
    if age > STALE:
        print(f"WARNING: Scheduler data is {age} seconds old - out of date")
        sys.exit(1)


def _options(words: list[str]) -> Namespace:
    parser = ArgumentParser(prog="batchguard qsched", add_help=False)
    for name in ("all", "full", "queues", "debug", "help"):
        parser.add_argument(f"-{name[0]}", f"--{name}", action="store_true")
    parser.add_argument("-u", "--user")
    parser.add_argument("-j", "--jid")
    parser.add_argument("-s", "--sort", nargs="?")
    long = ("user", "all", "jid", "full", "sort", "queues", "debug", "help")
    words = [f"-{word}" if word[:1] == "-" and word[1:] in long else word for word in words]
    options, unknown = parser.parse_known_args(words)
    for word in unknown:  # qsched goes on, and scripts may count on its exit code
        print(f"Unknown option: {printable(word.lstrip('-'))}", file=sys.stderr)
    return options


def _lines(schedule: Schedule, options: Namespace) -> Iterator[str]:
    now = occupancy(Site(scheduler="gridengine", runner=Processes(timeout=PATIENCE)))
    bookings = [booking for booking in schedule.bookings if booking.job in now.owners]
    if options.queues:
        return views.by_queue(bookings, now)
    if options.jid:
        bookings = views.by_ids(bookings, options.jid)
    else:
        user = "*" if options.all else options.user or getpass.getuser()
        bookings = [booking for booking in bookings if user in ("*", now.owners[booking.job])]
        if options.sort != "j":
            bookings.sort(key=attrgetter("start"))
    return (views.in_full if options.full else views.table)(bookings, now.owners)
