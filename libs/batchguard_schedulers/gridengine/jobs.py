"""Jobs in the system, from `qstat`."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from xml.etree.ElementTree import Element

from batchguard_events.jobs import Job
from batchguard_schedulers.gridengine.client import (
    elements,
    fields,
    moment,
    named,
    output,
    reading,
)
from batchguard_schedulers.gridengine.requests import Placement
from batchguard_schedulers.gridengine.units import epoch_seconds, job_id, time_limit
from batchguard_schedulers.model import JobState, QueuedJob
from batchguard_schedulers.site import Site

# The first of these whose letters a job shows. A running job can be on hold as well (`hr`).
_STATES: dict[str, JobState] = {"d": "finishing", "sST": "suspended", "rt": "running", "hE": "held"}
_IDS_A_CALL = 10_000  # Linux allows one argument 128 KiB
# `qstat -j -xml` is not always well formed, but it does escape the `<` in users' text.
_DETAIL = re.compile(r"<(JB_job_number|JB_submission_time|JB_group)>([^<]*)</")


class Running:
    """Polls running jobs. A parallel one has its master host, which its record is sure to name.

    The list lacks submission times, by which the detector tells that jobs are the same work.
    They are asked for once, when a job is first seen or has been requeued.
    """

    def __init__(self, site: Site) -> None:
        self.site = site
        self._submitted: dict[tuple[str, int], int | None] = {}

    def poll(self) -> list[Job]:
        xml = output(self.site, "qstat", "-u", "*", "-s", "r", "-xml")
        with reading("qstat"):
            found = list(self._listed(xml))
            keys = {key for key, _ in found}
            details = _details(self.site, {number for number, _ in keys - self._submitted.keys()})
            self._submitted = {
                key: self._submitted.get(key) or _submitted(details.get(key[0], {})) for key in keys
            }
        for key, job in found:
            job.submitted = self._submitted[key]
        return [job for _, job in found]

    def _listed(self, xml: str) -> Iterator[tuple[tuple[str, int], Job]]:
        for element in elements(xml, "job_info", "job_list"):
            job = fields(element)
            start = moment(self.site, job.get("JAT_start_time"))
            if start is not None and _state(job["state"]) == "running":
                number = job["JB_job_number"]
                queue, host = job["queue_name"].split("@")
                yield (number, start if "R" in job["state"] else 0), Job(
                    job_id(number, job.get("tasks")), job["JB_owner"], job["JB_name"], queue,
                    (host,), None, start, start, polled=True,
                )  # fmt: skip


def jobs(site: Site) -> list[QueuedJob]:
    # -ext adds the project but drops the times; -urg brings them back.
    xml = output(
        site, "qstat", "-u", "*", "-s", "prs", "-f", "-F", "h_rt", "-r", "-ext", "-urg", "-xml"
    )
    started: dict[str, QueuedJob] = {}
    waiting = []
    instances = []
    with reading("qstat"):
        listed: list[QueuedJob] = []  # a queue instance closes after the jobs in it
        for element in elements(xml, "job_info", "job_list", "Queue-List"):
            if element.tag == "Queue-List":
                instances.append(fields(element)["name"])
                limit = time_limit(named(element, "resource").get("h_rt"))
                for job in listed:
                    _place(started.setdefault(job.id, job), job.slots, instances[-1], limit)
                listed.clear()
            elif element.get("state") == "running" or element.find("JAT_start_time") is not None:
                listed.append(_job(site, element))
            else:
                waiting.append((_job(site, element), _request(element)))
        placement = Placement(site, instances)
        for job, request in waiting:
            job.queues = placement.queues(*request)
        found = [*started.values(), *listed, *(job for job, _ in waiting)]
        _complete(site, found)
    return found


@cache
def _state(letters: str) -> JobState:
    return next((state for key, state in _STATES.items() if set(key) & set(letters)), "pending")


def _job(site: Site, element: Element) -> QueuedJob:
    job = fields(element)
    requests = named(element, "hard_request")
    return QueuedJob(
        id=job_id(job["JB_job_number"], job.get("tasks")),
        user=job["JB_owner"],
        state=_state(job["state"]),
        name=job["JB_name"],
        account=job.get("JB_project", ""),
        slots=int(job["slots"]),
        tasks=sum(map(_task_count, job.get("tasks", "1").split(","))),
        submitted=moment(site, job.get("JB_submission_time")),
        start=moment(site, job.get("JAT_start_time")),
        wall_limit=time_limit(requests.get("h_rt") or requests.get("s_rt")),
        details={"state": job["state"], "priority": float(job["JAT_prio"]), "requests": requests},
    )


def _task_count(tasks: str) -> int:
    """In `7` or `1-50:2`."""
    span, _, step = tasks.partition(":")
    first, _, last = span.partition("-")
    return len(range(int(first), int(last or first) + 1, int(step or 1)))


def _request(element: Element) -> tuple[tuple[str, ...], str, str]:
    requests = named(element, "hard_request")
    wanted = tuple(queue.text or "" for queue in element.findall("hard_req_queue"))
    return wanted, requests.get("qname", "*"), requests.get("hostname", "*")


def _place(job: QueuedJob, slots: int, instance: str, limit: int | None) -> None:
    """Add one of the queue instances that a job runs in."""
    queue, host = instance.split("@")
    job.slots = job.slots + slots if job.nodes else slots
    job.queues = job.queues or (queue,)
    job.wall_limit = job.wall_limit or limit
    if host not in job.nodes:
        job.nodes += (host,)


def _complete(site: Site, found: list[QueuedJob]) -> None:
    """Add what only `qstat -j` tells: the Unix group, and when a started job was submitted.

    That costs kilobytes a job, so one waiting job stands for all those of its user.
    """
    numbers = [job.id.partition(".")[0] for job in found]
    pairs = list(zip(numbers, found, strict=True))
    stand_ins = {job.user: number for number, job in pairs}
    wanted = {number for number, job in pairs if job.submitted is None}
    details = _details(site, wanted.union(stand_ins.values()))
    for number, job in pairs:
        own = details.get(number, {})
        job.submitted = job.submitted or _submitted(own)
        job.group = (own or details.get(stand_ins[job.user], {})).get("JB_group", "")


def _submitted(detail: dict[str, str]) -> int | None:
    stamp = detail.get("JB_submission_time", "")
    return epoch_seconds(int(stamp)) if stamp.isdecimal() else None


def _details(site: Site, numbers: Iterable[str]) -> dict[str, dict[str, str]]:
    """A job that has just ended is missing."""
    wanted = sorted(numbers, key=int)
    details: dict[str, dict[str, str]] = {}
    for at in range(0, len(wanted), _IDS_A_CALL):
        xml = output(site, "qstat", "-j", ",".join(wanted[at : at + _IDS_A_CALL]), "-xml")
        if not xml.rstrip().endswith(("</detailed_job_info>", "</unknown_jobs>")):
            raise ValueError("it is cut off")
        job: dict[str, str] = {}
        for key, value in _DETAIL.findall(xml):
            if key == "JB_job_number":
                job = details.setdefault(value, {})
            job[key] = value
    return details
