"""The rules that other systems use, written from their published descriptions."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable

from batchguard_simulation.model import CANCELLED, Run

Drains = dict[str, int]  # node -> time of the first verdict against it
Rule = Callable[[Iterable[Run]], Drains]


def windowed(seconds: int, guilty: Callable[[int, int], bool]) -> Rule:
    """Judge a job's first node by the jobs and the failures of its last `seconds`."""

    def rule(runs: Iterable[Run]) -> Drains:
        windows: dict[str, deque[Run]] = defaultdict(deque)
        drains: Drains = {}
        for run in runs:
            node = run.nodes[0]
            if run.status == CANCELLED or node in drains:
                continue
            window = windows[node]
            window.append(run)
            while window[0].end <= run.end - seconds:
                window.popleft()
            if guilty(len(window), sum(each.status != 0 for each in window)):
                drains[node] = run.end
        return drains

    return rule


def five_in_a_row(runs: Iterable[Run]) -> Drains:
    streaks: Counter[str] = Counter()
    drains: Drains = {}
    for run in runs:
        if run.status != CANCELLED:
            node = run.nodes[0]
            streaks[node] = streaks[node] + 1 if run.status else 0
            if streaks[node] >= 5:
                drains.setdefault(node, run.end)
    return drains


RULES: dict[str, Rule] = {
    # Without the script's cap of three bans, which would hide its later verdicts.
    "CSCS script's rule": windowed(
        600, lambda jobs, failed: jobs > 45 or (jobs > 10 and failed > 0.9 * jobs)
    ),
    "Over 10 exits in 5 minutes": windowed(300, lambda jobs, failed: failed > 10),
    "5 failures in a row": five_in_a_row,
}
