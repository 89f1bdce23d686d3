"""What a reader keeps, held to a fixed size however long the log."""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

REMEMBERED = 1000  # jobs in one part of a reader's memory, which is saved with every read position


class Cache(dict[str, T]):
    """Parsed values by their text. Unlike lru_cache, it is bounded in bytes too."""

    def __init__(self, parse: Callable[[str], T]) -> None:
        self.parse = parse

    def __missing__(self, text: str) -> T:
        value = self.parse(text)
        if len(text) < 400:
            if len(self) >= 20_000:
                self.clear()
            self[text] = value
        return value


# One copy of each user, job name and queue, for the many jobs that a scan holds. Not sys.intern,
# which in Python 3.12 never frees a string.
shared = Cache(str)


def forget_oldest(jobs: dict[str, Any]) -> None:
    if len(jobs) > REMEMBERED:  # many at once: finding a dict's first key is slow after deletions
        for job_id in list(islice(jobs, REMEMBERED // 4)):
            del jobs[job_id]
