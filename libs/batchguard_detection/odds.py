"""How much better a faulty node explains the victims than the work itself does."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from math import exp, log
from typing import NamedTuple

# How often a submission's jobs show a symptom on good nodes, and how common each such rate is.
# The last is a submission that is broken outright.
RATES = (
    (0.006, 0.52),
    (0.02, 0.2),
    (0.05, 0.12),
    (0.12, 0.07),
    (0.3, 0.04),
    (0.6, 0.02),
    (0.985, 0.03),
)
# The share of the witnesses that are faulty themselves: a stray one, or a whole rack.
ACCOMPLICES = ((0.05, 0.98), (0.3, 0.02))
# The share of its jobs that a faulty node harms.
SURE = 0.97
FLAKY = 0.5
# Jobs of one submission are not independent: more than this many add nothing.
MOST_JOBS = 12
MOST_JOBS_FLAKY = 30
MOST_A_WITNESS = 4
# How likely a submission is to behave unlike the workload's others.
DEPARTURE = 0.15
WORST_LUCK = 0.2  # a past that is worse than this holds a broken submission
# How much less likely it is to be broken outright once it has been seen to work.
BREAKS_MIDWAY = 0.15

Vote = tuple[int, int]  # one node's harmed and clean runs
Belief = tuple[float, ...]  # the probability of each of RATES
UNINFORMED: Belief = tuple(prior for _, prior in RATES)


class History(NamedTuple):
    """The workload's runs that are no witnesses: those of other times or submissions."""

    harmed: int = 0
    clean: int = 0
    began_well: bool = False  # some of the clean ones belong to the victims' submission


def belief(votes: Iterable[Vote], earlier: History) -> Belief:
    """The work's own symptom rate, from its witnesses and from the workload's `earlier` runs."""
    tally = Counter(_one_voice(*vote) for vote in votes)
    return _belief(tuple(sorted(tally.items())), earlier)


@lru_cache(maxsize=4096)
def log_odds(harmed: float, clean: float, rates: Belief, share: float) -> float:
    scale = min(1, (MOST_JOBS if share == SURE else MOST_JOBS_FLAKY) / (harmed + clean or 1))
    harmed, clean = harmed * scale, clean * scale
    by_work = by_node = 0.0
    for (rate, _), weight in zip(RATES, rates, strict=True):
        by_work += weight * rate**harmed * (1 - rate) ** clean
        faulty = max(rate, share)
        by_node += weight * faulty**harmed * (1 - faulty) ** clean
    return log(by_node / by_work)


def bad_luck(rates: Belief, earlier: History) -> float:
    """How often a job shows the symptom by chance, if its submission is not broken."""
    weights = rates[:-2]
    believed = sum(w * rate for w, (rate, _) in zip(weights, RATES, strict=False)) / (
        sum(weights) or 1
    )
    # A few good witnesses must not talk down what the workload has shown over many runs.
    seen = earlier.harmed / (earlier.harmed + earlier.clean + 4)
    return max(RATES[0][0], believed, min(seen, WORST_LUCK))


def _one_voice(harmed: int, clean: int) -> tuple[float, float]:
    """A node's vote, scaled so that a busy node cannot outvote the others."""
    if not harmed:
        return 0, min(2, (1 + clean) / 2)
    scale = min(1, MOST_A_WITNESS / (harmed + clean))
    return round(harmed * scale, 1) or 0.1, clean and (round(clean * scale, 1) or 0.1)


@lru_cache(maxsize=4096)
def _belief(votes: tuple[tuple[tuple[float, float], int], ...], earlier: History) -> Belief:
    weights = []
    for (rate, _), prior in zip(RATES, _prior(*earlier), strict=True):
        likelihood = 0.0
        for faulty, chance in ACCOMPLICES:
            logs = 0.0
            for (harmed, clean), nodes in votes:
                good = (1 - faulty) * rate**harmed * (1 - rate) ** clean
                logs += nodes * log(good + (0 if clean else faulty))
            likelihood += chance * exp(logs)
        weights.append(prior * likelihood)
    total = sum(weights)
    return tuple(weight / total for weight in weights)


@lru_cache(maxsize=1024)
def _prior(harmed: int, clean: int, began_well: bool) -> Belief:
    fits = [prior * rate**harmed * (1 - rate) ** clean for rate, prior in RATES]
    total = sum(fits)
    mixed = [
        (1 - DEPARTURE) * fit / total + DEPARTURE * prior
        for fit, (_, prior) in zip(fits, RATES, strict=True)
    ]
    # A good past makes it no less likely that the user has just broken the script.
    return (*mixed[:-1], max(mixed[-1], RATES[-1][1]) * (BREAKS_MIDWAY if began_well else 1))
