"""An HTCondor epoch history. It has one host an attempt, but for the parallel universe."""

from collections.abc import Iterable, Iterator

from batchguard_simulation.model import CANCELLED, OUT_OF_TIME, Run

# Real ads are about 3 kB, most of it counters that say nothing of the outcome.
_COUNTERS = "".join(
    f"{when}{what} = 0\n"
    for when in ("", "Recent", "Cumulative", "Committed", "Last", "Total")
    for what in (
        "BlockReadKbytes", "BlockReads", "BlockWriteKbytes", "BlockWrites", "BytesRecvd",
        "BytesSent", "NumCkpts", "SlotTime", "StatsLifetimeStarter", "SuspensionTime",
        "Suspensions", "TransferInputSizeMB", "TransferTime",
    )
)  # fmt: skip


def _ending(run: Run) -> str:
    if run.status < 0:
        exited, reason = "ExitBySignal = false\nExitCode = 255\n", "VacateReasonCode = 1007\n"
    elif run.status in (CANCELLED, OUT_OF_TIME):
        exited, reason = "ExitBySignal = true\nExitSignal = 15\n", "VacateReasonCode = 0\n"
        reason += "HoldReasonCode = 46\n" if run.status == OUT_OF_TIME else ""
    else:
        return f"ExitBySignal = false\nExitCode = {run.status}\n"
    return f"{exited}LastVacateTime = {run.end}\n{reason}"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'


def _record(run: Run) -> str:
    slots = [f"slot1_1@{node}" for node in run.nodes]
    universe = "JobUniverse = 5"
    if len(slots) > 1:
        universe = f'JobUniverse = 11\nAllRemoteHosts = "{",".join(slots)}"'
    return f"""\
AcctGroup = "{run.queue}"
AllowedJobDuration = {run.limit}
ClusterId = {run.number}
Cmd = "/home/{run.user}/work/run.sh"
CondorVersion = "$CondorVersion: 23.9.6 2024-08-08 $"
CpusProvisioned = 1
{_COUNTERS}EnteredCurrentStatus = {run.start}
{_ending(run)}GlobalJobId = "ap.example.org#{run.number}.0#{run.submitted}"
Iwd = "/home/{run.user}/work"
JobBatchName = {_quoted(run.name)}
JobCurrentStartDate = {run.start}
JobStatus = 2
{universe}
LastJobStatus = 1
MyType = "Job"
NumJobStarts = {int(run.status >= 0)}
NumShadowStarts = 1
Owner = "{run.user}"
ProcId = 0
QDate = {run.submitted}
RemoteHost = "{slots[0]}"
RemoteSysCpu = 0.0
RemoteUserCpu = {run.end - run.start}.0
RequestCpus = 1
RequestMemory = 2000
Requirements = (TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && \
(TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory) && (TARGET.HasFileTransfer)
EpochWriteDate = {run.end}
*** EPOCH ClusterId={run.number} ProcId=0 RunInstanceId=0 Owner="{run.user}" CurrentTime={run.end}
"""


def log(runs: Iterable[Run]) -> Iterator[str]:
    return map(_record, sorted(runs, key=lambda run: run.end))
