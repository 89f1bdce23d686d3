"""A period's statistics, from the events that the broker still holds."""

import asyncio
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from batchguard_events.actions import NodeAction
from batchguard_events.base import Event
from batchguard_events.jobs import Job, JobFinished, Time, from_event
from batchguard_events.verdicts import NodeVerdict
from batchguard_notifier.wording import hosts, moment
from batchguard_reports import statistics
from batchguard_reports.statistics import Statistics, Summary
from batchguard_runtime.bus import Bus
from batchguard_runtime.layout import ACTIONS, JOBS, NOTICES, VERDICTS

if TYPE_CHECKING:
    from batchguard_reports.html import Page

SKEW = timedelta(minutes=5)  # a job may be stored a little before the time that it gives
STANDING = timedelta(days=7)  # before the period, in which a verdict may still stand


class Report(Event, tag="report"):
    cluster: str
    since: Time
    black_holes: list[str]  # convicted, but not drained by batchguard
    suspects: list[str]
    older_jobs: int  # read in the period, but finished before it
    statistics: Summary


async def clusters_with_jobs(bus: Bus) -> list[str]:
    """For a notifier whose own config names none."""
    info = await bus.retry("list clusters", lambda: bus.js.stream_info(JOBS.name, JOBS.subject()))
    return sorted(subject.split(".")[1] for subject in info.state.subjects or ())


async def gather(bus: Bus, cluster: str, since: datetime, page: "Page | None" = None) -> Report:
    latest: dict[str, NodeVerdict] = {}
    async for verdict in bus.history(VERDICTS, cluster, since - STANDING):
        latest[verdict.node] = verdict
        if page and verdict.at >= since:
            page.note([verdict])
    drained = set()
    async for action in bus.history(ACTIONS, cluster):
        if not isinstance(action, NodeAction):
            continue
        if page and action.at >= since:
            page.note([action])
        if (action.action, action.result) == ("drain", "done"):
            drained.add(action.node)
        elif action.action == "release" and action.result in ("done", "dry-run"):
            drained.discard(action.node)
            if action.node in latest and latest[action.node].at <= action.at:
                del latest[action.node]
    if page:
        async for notice in bus.history(NOTICES, cluster, since - SKEW):
            page.note([notice] * (notice.at >= since))

    totals, older = Statistics(), 0
    async for batch in bus.batches(JOBS, cluster, since - SKEW):
        finished = [event for event in batch if isinstance(event, JobFinished)]
        seen = (from_event(event) for event in finished if event.end >= since)
        jobs = [job for job in seen if isinstance(job, Job)]
        older += len(finished) - len(jobs)
        totals.add(jobs)
        if page:
            page.add(jobs)
        await asyncio.sleep(0)  # alerts go on meanwhile

    def judged(state: str) -> list[str]:
        current = (each for each in latest.values() if each.at >= since - STANDING)
        return sorted({each.node for each in current if each.state == state} - drained)

    summary = totals.summary(drained)
    return Report(cluster, since, judged("black-hole"), judged("suspect"), older, summary)


def as_text(report: Report) -> str:
    lines = [
        f"Cluster {report.cluster}, since {moment(report.since)}",
        "",
        f"{'Undrained black holes:':<24}{hosts(report.black_holes) or 'none'}",
        f"{'Suspect nodes:':<24}{hosts(report.suspects) or 'none'}",
        statistics.as_text(report.statistics),
    ]
    if report.older_jobs > report.statistics.jobs:
        lines += ["", f"{report.older_jobs:,} older jobs were read, and are not counted here."]
    return "\n".join(lines)
