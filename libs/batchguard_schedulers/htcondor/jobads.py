"""What a job's ClassAd says of its latest attempt."""

import re
from functools import lru_cache

from batchguard_events.jobs import LAST_TIME, Job, Outcome
from batchguard_schedulers.hostlist import MOST_NAMES
from batchguard_schedulers.htcondor.classads import Ad, integer, real, string, true

# What a start and a finish have in common.
IDENTITY = (
    "ClusterId", "ProcId", "Owner", "JobBatchName", "Cmd", "AcctGroup", "JobStatus", "JobUniverse",
    "QDate", "JobCurrentStartDate", "RemoteHost", "AllRemoteHosts", "NumShadowStarts",
    "RequestCpus", "CpusProvisioned", "Requirements",
)  # fmt: skip
ENDING = (
    "CompletionDate", "EnteredCurrentStatus", "EpochWriteDate", "EpochAdType", "LastRemoteHost",
    "LastJobStatus", "NumJobStarts", "ExitCode", "ExitBySignal", "ExitSignal", "ToE",
    "JobSuccessExitCode", "StarterExitStatus", "LastVacateTime", "VacateReasonCode",
    "HoldReasonCode", "HoldReason", "LastHoldReasonCode", "LastHoldReason", "RemoveReason",
    "RemoteUserCpu", "RemoteSysCpu",
)  # fmt: skip

RUNNING, REMOVED, COMPLETED, HELD = 2, 3, 4, 5
_PARALLEL = 11
_WITHOUT_A_NODE = (7, 9, 12)  # the scheduler, grid and local universes

# Hold and vacate reasons share one numbering. Any other hold is `failed`, any other vacate
# `requeued`.
_FIRST_VACATE_CODE = 1000
_POLICY_HOLDS = (3, 26)
_REASONS: dict[int, Outcome] = {
    1: "cancelled",  # condor_hold
    15: "cancelled",  # submitted on hold
    19: "node-failed",  # the node's prepare hook failed
    21: "limit",  # the node's WANT_HOLD policy
    34: "limit",  # memory or disk
    46: "limit",  # allowed_job_duration
    47: "limit",  # allowed_execute_duration
    1006: "requeued",  # the claim was refused, as a healthy node does when it has just been closed
    1007: "node-failed",  # the starter failed
    1008: "node-failed",  # the node was lost
    1012: "node-failed",  # the startd died
    1020: "node-failed",  # virtual machine software
    1021: "node-failed",  # container software
    1023: "cancelled",  # removed
    1024: "node-failed",  # scratch directory
    1031: "node-failed",  # broken slot
    1036: "node-failed",  # failed health check
}
_ABOUT_RUN_TIME = re.compile(
    r"WallClock|JobCurrentStart|JobStartDate|EnteredCurrentStatus|(?:wall|run).?time|time.?limit",
    re.IGNORECASE,
)
_OWN_ACCORD = re.compile(r"\bWhen\W{1,4}(\d{1,12})")
_NAMES_A_SLOT = re.compile(r"\b(?:Machine|Name)\b", re.IGNORECASE)
_WORD = re.compile(r"[\w-]+")


def identified(ad: Ad, slot: str | None) -> Job:
    """The attempt that began on `slot`, not yet finished. Raises ValueError."""
    get = ad.get
    cluster, process = integer(get("clusterid")), integer(get("procid"))
    user = string(get("owner"))
    if cluster is None or process is None or not user:
        raise ValueError("the ad lacks ClusterId, ProcId or Owner")
    universe = integer(get("jobuniverse"))
    slots = string(slot)
    if universe == _PARALLEL:  # in other universes only the user would have set this
        slots = string(get("allremotehosts")) or slots
    nodes = () if universe in _WITHOUT_A_NODE else _hosts(slots)
    start = _time(ad, "jobcurrentstartdate")
    cores = integer(get("cpusprovisioned")) or integer(get("requestcpus")) or 1
    return Job(
        f"{cluster}.{process}",
        user,
        string(get("jobbatchname")) or string(get("cmd")).rpartition("/")[2],
        string(get("acctgroup")),
        nodes,
        _time(ad, "qdate"),
        start,
        start or 0,
        None,
        None,
        None,
        max(1, cores),
        max(1, integer(get("numshadowstarts")) or 1),
        bool(nodes) and nodes[0].partition(".")[0].lower() in _named(get("requirements", "")),
    )


def finished(ad: Ad, banner: str = "") -> Job | None:
    """The attempt that ended; None if the ad is not of one. Raises ValueError."""
    status = integer(ad.get("jobstatus"))
    if banner:  # written by HTCondor alone, unlike the attributes
        kind = banner.lstrip("* ").partition(" ")[0]
        if kind.isupper() and kind != "EPOCH":  # SPAWN, INPUT, OUTPUT, CHECKPOINT, COMMON
            return None
        if kind != "Offset" and " CurrentTime=" in banner:
            ad["epochwritedate"] = banner.rpartition("=")[2]
            return _from_epoch(ad)
    elif status not in (REMOVED, COMPLETED) and "epochwritedate" in ad:
        is_run = status is not None and string(ad.get("epochadtype")) in ("", "EPOCH")
        return _from_epoch(ad) if is_run else None
    if status is None:
        raise ValueError("the ad lacks JobStatus")
    if status not in (REMOVED, COMPLETED):
        return None
    if "starterexitstatus" in ad and string(ad.get("remotehost")):
        return _from_startd(ad)
    return _from_history(ad, status)


def _from_epoch(ad: Ad) -> Job:
    """Here LastRemoteHost is the attempt before, and JobStatus says nothing."""
    job = _ending(identified(ad, ad.get("remotehost")), _time(ad, "epochwritedate"))
    if _vacated(ad, job) is None:
        return _exited(ad, job, maybe_stopped=True)
    hold, vacate = integer(ad.get("holdreasoncode")), integer(ad.get("vacatereasoncode"))
    if code := hold or vacate:
        job.outcome = _interrupted(code, ad.get("holdreason", ""))
    elif vacate == 0 or "removereason" in ad:
        job.outcome = _by_policy(ad.get("removereason", ""))
    else:  # older versions give no reason: removed, held or evicted
        job.outcome = "unknown"
    return job


def _from_startd(ad: Ad) -> Job:
    job = _ending(identified(ad, ad["remotehost"]), _time(ad, "completiondate"))
    return _exited(ad, job, maybe_stopped=True)


def _from_history(ad: Ad, status: int) -> Job:
    job = identified(ad, ad.get("lastremotehost"))
    completed = _time(ad, "completiondate") if status == COMPLETED else None
    _ending(job, completed or _time(ad, "enteredcurrentstatus"))
    before = integer(ad.get("lastjobstatus"))
    hold = integer(ad.get("lastholdreasoncode"))
    if status == REMOVED and before == HELD and hold and (vacated := _vacated(ad, job)):
        job.time = vacated  # the attempt ended with the hold, not with the tidying up
        job.outcome = _interrupted(hold, ad.get("lastholdreason", ""))
    elif integer(ad.get("numjobstarts")) == 0:  # whatever else it says came from its owner
        job.nodes, job.start, job.pinned = (), None, False
        job.outcome = "cancelled" if status == REMOVED else "unknown"
    elif status == REMOVED:
        job.outcome = _by_policy(ad.get("removereason", "")) if before == RUNNING else "cancelled"
    else:
        _exited(ad, job, maybe_stopped=False)
    return job


def _ending(job: Job, end: int | None) -> Job:
    if end is None:
        raise ValueError("the ad has no time of ending")
    job.time = end
    if job.start is not None and job.start > end:  # a node's clock may be behind the schedd's
        job.start = end
    return job


def _exited(ad: Ad, job: Job, maybe_stopped: bool) -> Job:
    """ExitCode and ExitSignal outlast their attempt: ExitBySignal says which is current."""
    get = ad.get
    if true(get("exitbysignal")):
        signal = integer(get("exitsignal"))
        job.exit_code = None if signal is None else 128 + signal
        stopped = maybe_stopped and signal in (9, 15) and not _of_its_own_accord(ad, job)
        job.outcome = "unknown" if stopped else "failed"
    else:
        code = job.exit_code = integer(get("exitcode"))
        if code is None:
            job.outcome = "unknown"
            return job
        job.outcome = "ok" if code == (integer(get("jobsuccessexitcode")) or 0) else "failed"
    user, system = real(get("remoteusercpu")), real(get("remotesyscpu"))
    job.cpu_seconds = None if user is None else user + (system or 0)
    return job


def _of_its_own_accord(ad: Ad, job: Job) -> bool:
    ticket = ad.get("toe", "")
    when = _OWN_ACCORD.search(ticket)
    return "OF_ITS_OWN_ACCORD" in ticket and when is not None and int(when[1]) >= (job.start or 0)


def _vacated(ad: Ad, job: Job) -> int | None:
    """When this attempt was taken off its node, if it was. The time stays on in later ones."""
    at = integer(ad.get("lastvacatetime"))
    if at is None or job.start is None or not job.start <= at <= job.time:
        return None
    # An attempt can begin in the very second in which the one before was vacated.
    explained = "vacatereasoncode" in ad or "lastholdreasoncode" in ad
    return at if explained or at > job.start or job.attempt == 1 else None


def _interrupted(code: int, hold_reason: str) -> Outcome:
    if code in _POLICY_HOLDS:
        return _by_policy(hold_reason)
    return _REASONS.get(code, "failed" if code < _FIRST_VACATE_CODE else "requeued")


def _by_policy(reason: str) -> Outcome:
    """Most pools limit wall time with a periodic expression, which the reason quotes."""
    timed_out = _ABOUT_RUN_TIME.search(reason) and not reason.startswith('"via condor_')
    return "limit" if timed_out else "cancelled"


def _time(ad: Ad, name: str) -> int | None:
    value = ad.get(name)
    if value is None:
        return None
    time = integer(value)
    if time is None and value.strip().lower() == "undefined":
        return None
    if time is None or not 0 <= time <= LAST_TIME:
        raise ValueError(f"{name} is not a time")
    return time or None


def _hosts(slots: str) -> tuple[str, ...]:
    """`slot1_2@wn03` and a glidein's `slot1@1234@wn03` are both on wn03."""
    if "," not in slots:
        host = slots.rpartition("@")[2]
        return (host,) if host else ()
    if slots.count(",") >= MOST_NAMES:
        raise ValueError(f"the host list has more than {MOST_NAMES:,} names")
    hosts = (slot.rpartition("@")[2].strip() for slot in slots.split(","))
    return tuple(dict.fromkeys(filter(None, hosts)))


@lru_cache(maxsize=256)
def _named(requirements: str) -> frozenset[str]:
    """Words that may be hosts. One that a job then ran on was asked for, not ruled out."""
    if not _NAMES_A_SLOT.search(requirements):
        return frozenset()
    return frozenset(_WORD.findall(requirements.lower()))
