"""The reason that the scheduler keeps beside a drained node. No user writes any part of it."""

from hashlib import blake2s

from batchguard_events.base import utc
from batchguard_events.verdicts import Kind, NodeVerdict

_SYMPTOMS: dict[Kind, str] = {
    "fast": "failed quickly",
    "silent": "ended without doing their work",
    "slow": "failed late",
    "hang": "hung until their limit",
    "flaky": "failed",
}


def fingerprint(text: str) -> str:
    return blake2s(text.encode(), digest_size=8).hexdigest()


def drain_reason(verdict: NodeVerdict) -> str:
    """It opens with the marker, which fits the 20 characters that `sinfo -R` shows."""
    evidence = verdict.evidence
    tag = fingerprint(f"{verdict.cluster}/{verdict.node}/{verdict.incident}")[:8]
    peers = f", the same work does well on {count(evidence.witnesses, 'other node')}"
    return (
        f"batchguard {tag}: {evidence.victims} of {count(evidence.jobs, 'job')} from"
        f" {count(len(evidence.users), 'user')} {_SYMPTOMS[verdict.kind]}"
        f" since {moment(evidence.onset.timestamp())}{peers if evidence.witnesses else ''}"
    )[:200]


def marker(reason: str) -> str:
    return reason.partition(":")[0]


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def moment(epoch: float) -> str:
    return f"{utc(epoch):%Y-%m-%d %H:%M:%S} UTC"


def span(seconds: float) -> str:
    for unit, size in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
