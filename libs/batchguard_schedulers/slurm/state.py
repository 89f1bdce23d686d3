"""A Slurm cluster's present state, and its finished jobs where there is no log to follow."""

import time
from collections import Counter

from batchguard_events.jobs import Job
from batchguard_schedulers.model import Details, JobState, Node, Queue, QueuedJob, Reservation
from batchguard_schedulers.site import SchedulerError, Site
from batchguard_schedulers.slurm import resources
from batchguard_schedulers.slurm.attempts import NO_NODES, Attempts, hosts
from batchguard_schedulers.slurm.commands import ENV, sacct, squeue
from batchguard_schedulers.slurm.rows import attempts_in
from batchguard_schedulers.slurm.times import Times, time_limit
from batchguard_schedulers.state import State
from batchguard_schedulers.stream import Rejected, Rejection

_STATES: dict[str, JobState] = {
    "PENDING": "pending",
    "REQUEUED": "pending",
    "REQUEUE_FED": "pending",
    "REQUEUE_HOLD": "held",
    "RESV_DEL_HOLD": "held",
    "SPECIAL_EXIT": "held",
    "RUNNING": "running",
    "CONFIGURING": "running",
    "RESIZING": "running",
    "SIGNALING": "running",
    "SUSPENDED": "suspended",
    "STOPPED": "suspended",
    "COMPLETING": "finishing",
    "STAGE_OUT": "finishing",
}
# In the order of columns.WANTED.
_FINISHED = (
    "JobID", "User", "JobName", "State", "Partition", "Timelimit", "Start", "End", "NodeList",
    "AllocCPUS", "Submit", "DerivedExitCode", "ExitCode", "ElapsedRaw", "TotalCPU", "SubmitLine",
)  # fmt: skip
_ENDED = "--state=CD,F,OOM,NF,BF,TO,DL,CA,PR,RQ"
_CLOCK_SLACK = 600
_STUB_SECONDS = 60  # slurmctld sends the starts every 5


class SlurmState(State):
    commands = ("scontrol", "squeue")

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._times = Times(site.zone)

    def details(self) -> Details:
        return {"version": self.site.output("scontrol", "--version").strip().rpartition(" ")[2]}

    def nodes(self) -> list[Node]:
        return resources.nodes_in(self._show("node"))

    def queues(self) -> list[Queue]:
        queues = resources.queues_in(self._show("partition"), self.nodes())
        if any(queue.details["qos"] for queue in queues):
            argv = "sacctmgr", "-n", "-P", "show", "qos", f"format={resources.QOS_FIELDS}"
            resources.apply_qos(queues, self.site.output(*argv))
        return queues

    def reservations(self) -> list[Reservation]:
        return resources.reservations_in(self._show("reservation"), self._times)

    def jobs(self) -> list[QueuedJob]:
        with resources.reading("squeue"):
            jobs = [self._queued(*row) for row in squeue(self.site, "iFKuTrjgaPNCVSl")]
        if cut := [job for job in jobs if not job.tasks]:
            self._count_tasks(cut, jobs)
        return jobs

    def running(self) -> list[Job]:
        jobs = []
        with resources.reading("squeue"):
            for row in squeue(self.site, "iujPNVSCn", "--states=RUNNING"):
                job_id, user, name, queue, nodes, submit, start, cores, asked_for = row
                if (started := self._past(start)) is not None:
                    job = Job(
                        job_id, user, name, queue, hosts(nodes), self._past(submit), started,
                        started, cores=int(cores), pinned=asked_for not in NO_NODES, polled=True,
                    )  # fmt: skip
                    jobs.append(job)
        return jobs

    def finished(self, since: int, rejected: Rejected) -> list[Job]:
        jobs: list[Job] = []
        now = int(time.time())
        attempts = Attempts(self.site.zone, {"latest": now})
        rows = self._without_stubs(self._accounting(since), now, rejected)
        for number, row in enumerate(rows, 1):
            try:
                jobs += attempts_in(row, attempts, jobs)
            except ValueError as error:
                rejected(Rejection("sacct", number, str(error)))
        zoneless = any(":" in row[_FINISHED.index("End")] for row in rows)
        for job in jobs:
            if zoneless and not since - _CLOCK_SLACK <= job.time <= now + _CLOCK_SLACK:
                raise _wrong_zone()
            job.attempt = 1  # earlier attempts may lie before `since`; all polls must agree
        return sorted((job for job in jobs if job.time >= since), key=lambda job: job.time)

    def _accounting(self, since: int) -> list[list[str]]:
        """With steps, as only they carry CPU time. `uts` is the one way to give a time no zone."""
        window = _ENDED, f"--starttime=uts{max(since, 1_000_000)}", "--endtime=now"
        try:
            return sacct(self.site, _FINISHED, *window)
        except SchedulerError as error:
            if '"SubmitLine"' not in str(error):  # new in Slurm 21.08
                raise
            return [[*row, ""] for row in sacct(self.site, _FINISHED[:-1], *window)]

    def _without_stubs(
        self, rows: list[list[str]], now: int, rejected: Rejected
    ) -> list[list[str]]:
        """A quick job's end reaches slurmdbd before its start does. Until then, sacct shows it as
        root's "allocation", in no partition and under its raw id. A later poll has it whole, but
        a failure cannot wait: the controller says whose it is."""
        urgent = any(_is_stub(row) and row[3] == "FAILED" for row in rows)
        listed = squeue(self.site, "AiujPlCn", "--states=F,CG") if urgent else []
        known = {raw_id: facts for raw_id, *facts in listed}
        whole = []
        for number, row in enumerate(rows, 1):
            if not _is_stub(row):
                whole.append(row)
            elif row[3] == "FAILED" and row[0] in known:
                row[0], row[1], row[2], row[4], row[5], row[9], row[15] = known[row[0]]
                whole.append(row)
            elif max(self._times.readings(row[7]), default=now) < now - _STUB_SECONDS:
                rejected(Rejection("sacct", number, f"accounting lacks the start of job {row[0]}"))
        return whole

    def _show(self, what: str) -> str:
        return self.site.output("scontrol", "--all", "show", what, env=ENV)

    def _past(self, text: str) -> int | None:
        readings = self._times.readings(text)
        if not readings or text.isdecimal():
            return readings[0] if readings else None
        if past := [reading for reading in readings if reading <= time.time() + _CLOCK_SLACK]:
            return past[-1]
        raise _wrong_zone()

    def _queued(
        self, job_id: str, array: str, tasks: str, user: str, status: str, reason: str, name: str,
        group: str, account: str, queues: str, nodes: str, cores: str, submit: str, start: str,
        limit: str,
    ) -> QueuedJob:  # fmt: skip
        state = _STATES.get(status, "finished")
        if state == "pending" and "held" in reason.lower():
            state = "held"
        several = "[" in job_id
        return QueuedJob(
            id=f"{array}_[{tasks}]" if several else job_id,  # squeue cuts a long id short
            user=user,
            state=state,
            name=name,
            group=group,
            account="" if account == "(null)" else account,
            queues=tuple(queues.split(",")),
            nodes=hosts(nodes),
            slots=int(cores),
            tasks=_task_count(tasks) if several else 1,
            submitted=self._past(submit),
            start=None if state in ("pending", "held") else self._past(start),
            wall_limit=time_limit(limit),
            details={} if reason == "None" else {"reason": reason},
        )

    def _count_tasks(self, cut: list[QueuedJob], jobs: list[QueuedJob]) -> None:
        """Have the tasks listed one by one, for arrays whose task list was cut short."""
        waiting = Counter(row[0] for row in squeue(self.site, "F", "--array", "--states=PENDING"))
        for job in jobs:
            if job.state in ("pending", "held"):
                waiting[job.id.partition("_")[0]] -= job.tasks
        for job in cut:
            job.tasks = max(1, waiting.pop(job.id.partition("_")[0], 1))


def _is_stub(row: list[str]) -> bool:
    return row[2] == "allocation" and not row[4] and row[0].isdecimal()


def _task_count(tasks: str) -> int:
    """Tasks in `1-9:2,20%4`; 0 if the list is cut short."""
    if "..." in tasks:
        return 0
    count = 0
    for part in tasks.partition("%")[0].split(","):
        span, _, step = part.partition(":")
        first, _, last = span.partition("-")
        count += len(range(int(first), int(last or first) + 1, int(step or 1)))
    return count


def _wrong_zone() -> SchedulerError:
    return SchedulerError(
        "Slurm's times do not fit the clock: set the cluster's time zone,"
        " or let the command prefix pass on SLURM_TIME_FORMAT"
    )


STATE = SlurmState
