"""Log time, which one record with an absurd time cannot move."""

from math import exp

from msgspec import Struct

from batchguard_detection.runs import Run

DAY = 86400
STEP = 60  # seconds that one record can move the clock without a second one agreeing
LULL = 600  # seconds without a record that are no surprise


class Clock(Struct):
    now: int = 0
    previous: int = 0  # the time of the last record
    pace: float = 0.0  # about how many jobs have finished in the last day
    counted: int = 0

    def count(self, jobs: int) -> None:
        self.pace = self.pace * exp(-abs(self.now - self.counted) / DAY) + jobs
        self.counted = self.now

    def advance(self, time: int) -> None:
        previous, self.previous = self.previous, time
        if time > self.now:
            self.now = time if time - self.now <= STEP else max(self.now, min(time, previous))
        elif self.now - time > DAY > abs(time - previous):
            self.now = time

    def believed(self, time: int) -> int:
        """The latest record's time, unless it is further ahead than a lull explains."""
        return time if self.now < time <= self.now + LULL else self.now

    def at_end_of(self, run: Run) -> int:
        """A run that had started by the clock's time may say how long it has been since.

        One that is told of long after its end stays in its own time: old news must not look fresh.
        """
        began_by_now = run.start <= max(self.now, self.previous) + LULL
        if run.end < self.now - LULL or (began_by_now and self.now < run.end < self.now + 7 * DAY):
            return run.end
        return self.now
