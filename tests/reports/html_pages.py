"""Report pages of simulated clusters."""

import random

from batchguard_events.base import utc
from batchguard_events.jobs import Job
from batchguard_events.verdicts import Sample
from batchguard_reports.html import Page
from batchguard_reports.statistics import Statistics
from tests.notifier.findings import notice, verdict

T = 1_780_000_000
HOSTILE = (
    '</script><img src="//x.invalid/a" onerror="window.hit=1"><script>window.hit=1</script>\x1b'
)


def job(node, start, life=5, outcome="failed", cores=1, user="ann"):
    nodes = (node,) if isinstance(node, str) else node
    return Job(
        "1", user, "sim", "batch", nodes, T, T + start, T + start + life, outcome, cores=cores
    )


def rendered(*steps):
    """Each step is a batch of jobs, or one finding."""
    page, statistics = Page("main"), Statistics()
    for step in steps:
        if isinstance(step, list):
            page.add(step)
            statistics.add(step)
        else:
            page.note([step])
    return page.render(statistics.summary())


def hostile():
    samples = [Sample(HOSTILE, node, HOSTILE, utc(T), None, False) for node in (HOSTILE, "wn01")]
    return rendered(
        [job(HOSTILE, 0, user=HOSTILE), job("wn01", 100, outcome="ok")],
        verdict(HOSTILE, at=T + 50, reason=HOSTILE, samples=samples),
        notice("broken-workload", T, HOSTILE),
    )


def large(nodes=20_000, bad="wn12345"):
    """A day of ten jobs a node, of which 2% fail, and two hours of one black hole."""
    rng = random.Random(1)
    jobs = [
        job(f"wn{n:05}", rng.randrange(86_400), 900, "failed" if rng.random() < 0.02 else "ok",
            user=f"user{rng.randrange(300)}")
        for n in range(nodes) for _ in range(10)
    ]  # fmt: skip
    jobs += [job(bad, 50_000 + second) for second in range(0, 7200, 3)]
    return rendered(sorted(jobs, key=lambda each: each.time), verdict(bad, at=T + 50_030))
