"""What closing and reopening a node takes, on any scheduler."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from batchguard_schedulers.site import SchedulerError, Site

_NODE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


def one_node(name: str) -> str:
    """`name`, if no scheduler can take it for a list, a pattern, an option or every node."""
    if not _NODE_NAME.fullmatch(name) or name.lower() == "all":
        raise SchedulerError(f"{name!r} is not the name of one node")
    return name


class Gate(Struct):
    """Whether a node takes new jobs."""

    closed: bool  # drained, disabled or set down, by anyone
    reason: str = ""  # as the scheduler keeps it


class Control(ABC):
    """Each method takes one node, named as `State.nodes` names it, or raises SchedulerError."""

    keeps_reason: ClassVar[bool] = True  # a drain's reason can be read back
    commands: ClassVar[tuple[str, ...]]  # the programs it runs

    def __init__(self, site: Site) -> None:
        self.site = site

    @abstractmethod
    def inspect(self, node: str) -> Gate: ...

    @abstractmethod
    def drain(self, node: str, reason: str) -> list[str]:
        """Stop new jobs, and let running ones finish. Returns what `release` must undo.

        That is empty unless a node is closed in parts, such as Grid Engine's queue instances.
        `reason` is one line of at most 200 letters, digits, spaces and `.,:()/-`.
        """

    @abstractmethod
    def release(self, node: str, parts: Sequence[str]) -> None: ...

    def confirmed(
        self, node: str, job_ids: Sequence[str], since: int = 0, succeeded: bool | None = None
    ) -> list[str]:
        """Those jobs that really ended on `node`. Only records that users can forge need asking.

        A forged record can cite a real job: `since` and `succeeded` also hold it to when and
        how the victims are said to have ended.
        """
        return list(job_ids)
