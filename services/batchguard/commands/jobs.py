"""`batchguard jobs`."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from batchguard import options, terminal
from batchguard.reading import read_options, reading
from batchguard_events.jobs import Job, to_event
from batchguard_schedulers.hostlist import fold
from batchguard_schedulers.logs import read_logs

HEADERS = [
    "END (UTC)",
    "JOB",
    "TRY",
    "USER",
    "QUEUE",
    "OUTCOME",
    "EXIT",
    "RAN (S)",
    "NODES",
    "NAME",
]


@click.command()
@options.logs
@options.json
@options.records
def jobs(
    logs: Sequence[Path], json: bool, format_name: str | None, columns: str, timezone: str | None
) -> None:
    """Show the finished jobs in logs, as batchguard reads them.

    Each LOG is a file, a gzip file, a folder, or - for standard input.
    """
    how = read_options(format_name, columns, timezone)
    with reading(logs, bar=not sys.stdout.isatty()) as (rejections, progress):
        batches = read_logs(logs, how, rejections, progress)
        finished = ([job for job in batch if job.outcome] for batch in batches)
        if json:
            for batch in finished:
                terminal.json_lines(map(to_event, batch))
        else:
            terminal.long_table(HEADERS, ([_row(job) for job in batch] for batch in finished))


def _row(job: Job) -> tuple[object, ...]:
    end = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(job.time))
    ran = None if job.start is None else job.time - job.start
    nodes = fold(job.nodes) if len(job.nodes) > 1 else "".join(job.nodes) or None
    return (
        end, job.id, job.attempt, job.user, job.queue, job.outcome, job.exit_code, ran, nodes,
        job.name,
    )  # fmt: skip
