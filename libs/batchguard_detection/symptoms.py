"""Whether a run shares the victims' symptom, did well, or says nothing yet."""

from collections.abc import Iterable, Sequence
from typing import Final

from msgspec import Struct

from batchguard_detection.runs import DIED, HUNG, IDLE, QUICK, RUNNING, WELL, Run

HARMED: Final = 1
CLEAN: Final = -1
LATE = 180  # seconds: a job that dies sooner died fast

# To have outlived the victims clearly, a run must last so many times as long, and so many
# seconds more. A success must be far shorter than others to be odd: some nodes are just quicker.
MARGINS = {DIED: (2, 2), QUICK: (3, 10), IDLE: (3, 0), HUNG: (1, 0)}
NEAR_THE_LIMIT = 0.85


class Moment(Struct, frozen=True):
    now: int
    polled: int  # polled starts are known to have been running until then


class Gauge(Struct, frozen=True):
    """The measure that a set of victims gives for other runs."""

    symptom: int
    shortest: int
    longest: int
    horizon: int  # a run that lasts longer has outlived the victims clearly
    # For a node that kills after a while: jobs that were done sooner were never at risk.
    at_risk_only: bool = False

    @classmethod
    def of(cls, victims: Sequence[Run], at_risk_only: bool = False) -> "Gauge":
        durations = sorted(run.end - run.start for run in victims)
        symptom, longest = victims[0].fate, durations[-1]
        times, more = MARGINS[symptom]
        horizon = longest * times + more
        if symptom == DIED:  # one straggler must not double the wait
            stragglers = longest * 5 // 4 if longest > LATE else longest * 3 // 2
            horizon = max(durations[len(durations) // 2] * times, stragglers) + more
        return cls(symptom, durations[0], longest, horizon, at_risk_only)

    def on_appeal(self) -> "Gauge":
        """Witnesses that were several times slower to fail failed alike. A success stays one."""
        if self.symptom == QUICK:
            return self
        return Gauge(self.symptom, self.longest, self.longest, 8 * self.longest + 60)

    @property
    def late(self) -> bool:
        return self.longest > LATE

    def read(
        self, runs: Iterable[Run], moment: Moment, here: bool = False
    ) -> Iterable[tuple[Run, int]]:
        """The runs that say something, each with HARMED or CLEAN.

        A run `here`, on the accused node, speaks for it as soon as it outlives the victims.
        """
        symptom, now = self.symptom, moment.now
        polled = min(now, moment.polled)
        horizon = self.longest if here and symptom == DIED else self.horizon
        # Successes come in sooner than late symptoms do. Only whole cohorts are a fair sample.
        cohort = now if here or not self.late else now - self.longest * NEAR_THE_LIMIT
        at_risk = self.longest if self.at_risk_only else 0
        near_limit = self.shortest * NEAR_THE_LIMIT
        for run in runs:
            fate = run.fate
            if fate and run.end <= now:
                lasted = run.end - run.start
            else:
                fate, lasted = RUNNING, (polled if run.polled else now) - run.start
            if symptom == DIED:
                if fate == DIED:
                    if lasted <= horizon:
                        yield run, HARMED
                elif lasted > horizon or (
                    WELL <= fate <= IDLE and lasted >= at_risk and run.start <= cohort
                ):
                    yield run, CLEAN
            elif symptom == QUICK:
                if lasted > horizon:
                    yield run, CLEAN
                elif fate >= WELL:
                    yield run, HARMED
            elif symptom == IDLE:
                if fate == IDLE or (WELL <= fate <= QUICK and not run.busy):
                    yield run, HARMED
                elif fate == WELL or (fate == RUNNING and lasted > horizon):
                    yield run, CLEAN
            elif fate == HUNG or (lasted >= near_limit and not here):
                yield run, HARMED
            elif WELL <= fate <= IDLE and run.start <= cohort:
                yield run, CLEAN
