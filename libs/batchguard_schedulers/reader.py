"""What a record format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import tzinfo
from typing import Any, ClassVar

from msgspec import Struct

from batchguard_events.jobs import Job

# Told of a record that cannot be read: its first line, from 0 within the text, and the cause.
Reject = Callable[[int, str], None]


class ReadOptions(Struct, frozen=True, kw_only=True):
    scheduler: str | None = None  # narrows the formats tried
    format: str | None = None  # a Reader's name; None recognises it from the content
    zone: tzinfo | None = None  # of times written without one; None is the local zone
    columns: tuple[str, ...] = ()  # of a table without a header


class Reader(ABC):
    """Turns one stream of text into jobs, with the same result however it is cut into pieces."""

    name: ClassVar[str]
    has_starts: ClassVar[bool] = False  # the format has start records

    def __init__(self, options: ReadOptions, memory: dict[str, Any]) -> None:
        self.options = options
        # All that one piece leaves for the next. Small and plain JSON: it is saved with the
        # read position, and carried on into the file that follows a rotation.
        self.memory = memory
        # The time of reading, for records that have none. Set only at the live end of a log.
        self.now: Callable[[], float] | None = None

    @classmethod
    @abstractmethod
    def recognises(cls, head: str, options: ReadOptions) -> bool:
        """Whether `head`, up to 64 KiB of whole lines that may begin with junk, is this format."""

    def whole(self, data: bytes) -> int:
        """How many leading bytes hold whole records. The rest waits for more, or for the end."""
        return data.rfind(b"\n") + 1

    @abstractmethod
    def read(self, text: str, reject: Reject) -> list[Job]:
        """The jobs in `text`, whose lines each end in a bare newline. Never raises on content."""

    def flush(self) -> list[Job]:
        """Jobs still held in memory when the input has ended."""
        return []
