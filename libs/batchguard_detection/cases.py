"""The case against a node since one onset, and its score."""

from collections.abc import Sequence
from itertools import filterfalse, islice
from math import log

from msgspec import Struct
from msgspec.structs import replace

from batchguard_detection import odds
from batchguard_detection.runs import IDLE, RUNNING, Run
from batchguard_detection.symptoms import CLEAN, HARMED, Gauge
from batchguard_detection.witnesses import (
    Elsewhere,
    Reading,
    Submission,
    by_submission,
    parties,
    votes,
)

# Log odds against the work, or the cluster, breaking just after the last witness started.
SUDDEN_BREAK = 6.0
# Each other node that has failed since then makes that more likely by this much.
NEW_SUFFERER = 3.0
# A user who breaks one submission often breaks the next: only the strongest counts in full.
SAME_USER = 0.5
# Neighbouring tasks land on one node together, and often share a fate for reasons of their own.
SAME_WAVE = 0.5
SAME_LATE_WAVE = 0.3
MOST_A_WAVE = 4
WAVE = 30  # seconds between late ends that are one event, such as a crash
# Broken work can take some seconds longer to fail on a node whose caches are cold. Until a
# witness is older than that, one user's work convicts only on the smallest clusters.
WARMING_UP = 20
WARMING_UP_SCORE = 8.8
AFTERWARDS = 300  # seconds after a submission's last victim in which it can still find witnesses
SAME_PASS = 2  # seconds between the starts of one scheduling pass
STRETCH = 4  # victims
PAST_RUNS = 48
UNTOLD = -(10**18)


class Case(Struct):
    victims: list[Run]  # by start
    clean: list[Run]  # here, since the onset
    gauge: Gauge
    share: float  # of its jobs that the node is accused of harming
    score: float = 0  # log odds that the node is at fault
    score_unaided: float = 0  # the same, had nothing else broken at that time
    against_chance: float = 0  # the same, against bad luck alone
    witnesses: list[Run] = []  # did well elsewhere while the victims were starting here
    parties: int = 1  # users among the victims whose work is unrelated
    vouched: int = 0  # victims whose own submission has such a witness
    sufferers: int = 0  # other nodes on which the work only failed meanwhile
    awaited: list[int] = []  # when each run that is too young to be a full witness will be one
    submissions: list[Submission] = []  # those that have witnesses

    @property
    def witness_nodes(self) -> list[str]:
        return sorted({run.nodes[0] for run in self.witnesses})


class _Group(Struct):
    """One submission's part in a case."""

    victims: list[Run]
    clean: int
    readings: list[Reading]
    history: odds.History
    rates: odds.Belief


def waves(victims: Sequence[Run], gauge: Gauge) -> list[int]:
    """How many victims there were on each separate occasion."""
    if not gauge.late:
        return _bunches([run.start for run in victims], 0)
    by_start = _bunches([run.start for run in victims], SAME_PASS)
    return min(_bunches([run.end for run in victims], WAVE), by_start, key=len)


def _bunches(times: list[int], gap: int) -> list[int]:
    sizes, last = [], UNTOLD
    for time in sorted(times):
        if time - last > gap:
            sizes.append(0)
        sizes[-1] += 1
        last = time
    return sizes


def weigh(case: Case, elsewhere: Elsewhere) -> Case:
    """Score a case by what the victims' own submissions do on other nodes."""
    gauge, moment = case.gauge, elsewhere.moment
    overlap = gauge.shortest if gauge.late else 0  # whatever ran while the victims did
    onset = case.victims[0].start - max(overlap, SAME_PASS)
    groups, spare = [], case.clean
    for submission, victims in by_submission(case.victims):
        everywhere = elsewhere.of_workload(submission.work)
        if gauge.symptom == IDLE and not any(run.busy for run in everywhere):
            continue  # work that is not known to compute cannot be seen to idle
        if not gauge.late and _looks_mended(victims, case.clean):
            continue
        last = max(run.start for run in victims)
        latest = overlap + max(last, min(last + AFTERWARDS, case.victims[-2].start))
        peers = elsewhere.of_submission(submission, onset)
        # Work that does well only after the last victim may simply have been mended.
        readings = [
            (run, standing)
            for run, standing in gauge.read(peers, moment)
            if run.start <= latest or standing == HARMED
        ]
        # Only so many nodes get a vote, and the victims' contemporaries must be among them.
        readings.sort(key=lambda reading: reading[1] == CLEAN and reading[0].start > last)
        young = moment.now - max(gauge.horizon, WARMING_UP - 1)
        case.awaited += [
            run.start
            + (gauge.horizon + 1 if moment.now - run.start <= gauge.horizon else WARMING_UP)
            for run in peers
            if run.fate == RUNNING and young <= run.start <= latest
        ]
        if witnesses := [run for run, standing in readings if standing == CLEAN]:
            times = [run.submitted for run in victims + witnesses]
            case.submissions.append(replace(submission, first=min(times), last=max(times)))
        others = filterfalse(set(peers).__contains__, everywhere)
        past = list(islice(gauge.read(others, moment), PAST_RUNS))
        clean = [run for run, standing in past if standing == CLEAN]
        began_well = sum(submission.first <= run.submitted <= submission.last for run in clean) > 1
        history = odds.History(len(past) - len(clean), len(clean), began_well)
        rates = odds.belief(votes(readings).values(), history)
        rest = [run for run in spare if run.work != submission.work]
        groups.append(_Group(victims, len(spare) - len(rest), readings, history, rates))
        spare = rest
    return _conclude(case, groups, len(spare), moment.now)


def _looks_mended(victims: list[Run], clean: list[Run]) -> bool:
    """Whether the work does well here after a stretch of victims, as past an array's bad tasks."""
    first, last = min(run.start for run in victims), max(run.start for run in victims)
    own = [run.start for run in clean if run.work == victims[0].work]
    between = sum(first < start < last for start in own)
    return len(victims) >= STRETCH and between < 2 and max(own, default=0) >= last


def weigh_launch_failures(case: Case, elsewhere: Elsewhere) -> Case:
    """Where the scheduler itself blames the node, any work that starts elsewhere is a witness."""
    runs = elsewhere.of_any_work(case.victims[0].start)
    readings = list(case.gauge.read(runs, elsewhere.moment))
    rates = odds.belief(votes(readings).values(), odds.History())
    case.submissions = [submission for submission, _ in by_submission(case.victims)]
    return _conclude(
        case,
        [_Group(case.victims, len(case.clean), readings, odds.History(), rates)],
        0,
        elsewhere.moment.now,
    )


def _conclude(case: Case, groups: list[_Group], other_clean: int, now: int) -> Case:
    readings = [reading for group in groups for reading in group.readings]
    case.witnesses = [run for run, standing in readings if standing == CLEAN]
    case.sufferers = sum(not clean for _, clean in votes(readings).values())
    last_good, bar = _sudden_break(readings)
    scores, early = [], []
    for group in groups:
        score = _score(case, group, group.victims)
        own_last_good, own_bar = _sudden_break(group.readings)
        if own_last_good != UNTOLD:
            case.vouched += len(group.victims)
            score = min(score, own_bar + _score(case, group, _until(group.victims, own_last_good)))
        if _are_all_warming_up(group, now):
            score = min(score, WARMING_UP_SCORE)
        scores.append(score)
        early.append(min(score, _score(case, group, _until(group.victims, last_good))))
    in_favour = odds.log_odds(0, other_clean, odds.UNINFORMED, case.share)
    case.against_chance = in_favour + sum(_against_chance(case, group) for group in groups)
    speaker = parties(case.victims)
    case.parties = len(set(speaker.values()))
    users = [speaker[group.victims[0].user] for group in groups]
    case.score_unaided = _combined(users, scores) + in_favour
    case.score = min(case.score_unaided, bar + _combined(users, early) + in_favour)
    if case.parties == 1 and all(_are_all_warming_up(group, now) for group in groups):
        case.score = min(case.score, WARMING_UP_SCORE)
    return case


def _sudden_break(readings: list[Reading]) -> tuple[int, float]:
    """When the last witness started, and the log odds against all having failed since."""
    last_good = max((run.start for run, standing in readings if standing == CLEAN), default=UNTOLD)
    harmed = [run for run, standing in readings if standing == HARMED]
    before = {run.nodes[0] for run in harmed if run.start < last_good}
    since = {run.nodes[0] for run in harmed} - before
    return last_good, max(0, SUDDEN_BREAK - NEW_SUFFERER * len(since))


def _are_all_warming_up(group: _Group, now: int) -> bool:
    return not group.victims[0].node_failed and all(
        run.fate == RUNNING and now - run.start < WARMING_UP
        for run, standing in group.readings
        if standing == CLEAN
    )


def _until(victims: list[Run], time: int) -> list[Run]:
    return [run for run in victims if run.start <= time]


def _score(case: Case, group: _Group, victims: list[Run]) -> float:
    weight = SAME_LATE_WAVE if case.gauge.late else SAME_WAVE
    harmed = sum(min(MOST_A_WAVE, 1 + (size - 1) * weight) for size in waves(victims, case.gauge))
    return odds.log_odds(harmed, group.clean, group.rates, case.share)


def _against_chance(case: Case, group: _Group) -> float:
    rate, share = odds.bad_luck(group.rates, group.history), case.share
    return len(group.victims) * log(share / rate) + group.clean * log((1 - share) / (1 - rate))


def _combined(users: list[str], scores: list[float]) -> float:
    total, heard = 0.0, set()
    for score, user in sorted(zip(scores, users, strict=True))[::-1]:
        total += score * SAME_USER if user in heard and score > 0 else score
        heard.add(user)
    return total
