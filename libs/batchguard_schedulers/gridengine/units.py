"""Times, durations and amounts as Grid Engine writes them."""

from functools import lru_cache

from batchguard_events.jobs import LAST_TIME

_SUFFIXES: dict[str, int] = {
    **{letter: 1000**power for power, letter in enumerate("kmgt", 1)},
    **{letter: 1024**power for power, letter in enumerate("KMGT", 1)},
}
LAST_PLAIN_TIME = 10**11  # the year 5138 in seconds, 1973 in milliseconds


def epoch_seconds(stamp: int) -> int:
    """SGE counts seconds, Univa 8.2 milliseconds and Open Cluster Scheduler microseconds."""
    if stamp >= LAST_PLAIN_TIME:
        stamp //= 1000 if stamp < LAST_PLAIN_TIME * 1000 else 1_000_000
    if not 0 <= stamp <= LAST_TIME:
        raise ValueError("a time is out of range")
    return stamp


@lru_cache(maxsize=1024)
def time_limit(text: str | None) -> int | None:
    """Seconds in `600`, `1::30` or `2:00:00:00`. None for INFINITY and all else."""
    parts = zip(reversed((text or "none").split(":")), (1, 60, 3600, 86400), strict=False)
    try:
        return int(sum(float(part or 0) * unit for part, unit in parts))
    except (ValueError, OverflowError):
        return None


def amount(text: str) -> float:
    """The number in `2`, `1.5G` or `infinity`. Raises ValueError."""
    if factor := _SUFFIXES.get(text[-1:]):
        return float(text[:-1]) * factor
    return float(text)


def job_id(number: object, task: object) -> str:
    """As qsub and qdel spell it."""
    return f"{number}.{task}" if task else str(number)
