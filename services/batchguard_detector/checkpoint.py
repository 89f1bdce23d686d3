"""What lets another replica take a cluster over and come to the same conclusions.

The detector's state is a snapshot, plus the jobs after it, plus the releases in their places
among those jobs. Every write is a compare-and-set, so it also tells a replica that was replaced.
"""

from msgspec import Struct

from batchguard_runtime.store import Parts


class Release(Struct):
    after: int  # the jobs message that it follows
    node: str
    at: int
    probation: bool


class Checkpoint(Struct):
    """The numbers are sequences in the streams."""

    snapshot: Parts | None = None
    snapshot_at: int = 0  # the last jobs message in the snapshot
    releases: list[Release] = []  # since the snapshot
    actions: int = 0  # the last action that is accounted for
    # The last jobs message with conclusions. Those of earlier ones are all published; those of
    # this one that are, come after the next two.
    concluded: int = 0
    verdicts: int = 0
    notices: int = 0
    takeovers: int = 0
