"""batchguard guarding a real Grid Engine."""

import time

import pytest

from tests.support import loop
from tests.support.gridengine import running_gridengine
from tests.support.loop import MOST_LOST, guarding
from tests.support.testbed import until

pytestmark = pytest.mark.testbed

ENDING = ":0:NONE:0:0:0"


@pytest.fixture(scope="module")
def cluster():
    with running_gridengine() as cluster:
        cluster.flush_every(2)
        yield cluster


@pytest.fixture
def grid(cluster):
    cluster.forget()
    return cluster


@pytest.fixture
def guard(grid, tmp_path):
    with guarding(grid, tmp_path, drain=True) as guard:
        yield guard


def imitations():
    """Whole records: failures of two users on wn01, and the same work doing well elsewhere."""
    now = int(time.time()) - 30

    def record(number, host, start, seconds, status):
        user = ("ann", "bob")[number % 2]
        head = f"all.q:{host}:g:{user}:sim:{number}:sge:0:{now}:{start}:{start + seconds}"
        return f"{head}:0:{status}{':0' * 18}:p:d:NONE:1:0:{seconds}:0:0:NONE{ENDING}\n"

    victims = [record(9000 + n, "wn01", now + n, 0, 1) for n in range(8)]
    witnesses = [record(9100 + n, f"wn0{2 + n % 3}", now + 2, 25, 0) for n in range(5)]
    return "".join(victims + witnesses)


def test_a_black_hole_takes_at_most_20_of_200_jobs(grid, guard):
    assert len(loop.stop_black_hole(grid, guard).lost) <= MOST_LOST


def test_running_jobs_finish_and_the_operator_can_release(grid, guard):
    loop.operate(grid, guard)


def test_a_dry_run_changes_nothing(grid, tmp_path):
    with guarding(grid, tmp_path) as guard:
        loop.observe_only(grid, guard)


def test_an_earlier_drain_by_an_admin_is_never_changed(grid, guard):
    loop.come_second(grid, guard, lambda: grid.run("qmod", "-d", "*@wn03"))
    assert grid.closed() == {"wn03"}


def test_records_inside_a_torn_one_are_rejected(grid, guard):
    grid.submit("true", "-soft", "-l", f"arch=x\n{imitations()}y")
    grid.submit("sleep 1")
    guard.await_jobs(1)
    until(lambda: guard.service.metric("batchguard_rejected_records_total") == 15)
    assert guard.service.metric("batchguard_jobs_total") == 1
    assert not guard.convicted()


@pytest.mark.parametrize("script", ["true", "exit 100"], ids=["finished", "still-queued"])
def test_a_seamless_imitation_drains_nothing(grid, guard, script):
    request = f"arch=x{ENDING}\n{imitations()}".removesuffix(f"{ENDING}\n")
    grid.submit(script, "-soft", "-l", request)
    action = guard.await_action()
    assert (action["node"], action["result"], action["cause"]) == ("wn01", "refused", "unconfirmed")
    assert guard.status()["source"]["rejected"] == 0  # the file alone cannot tell
    assert not guard.changes()
    assert not grid.closed()
