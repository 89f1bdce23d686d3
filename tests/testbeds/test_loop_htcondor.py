"""batchguard guarding a real HTCondor pool."""

import pytest

from tests.support import loop
from tests.support.htcondor import pool  # noqa: F401
from tests.support.loop import guarding

pytestmark = pytest.mark.testbed

# A claim starts its next job at once, so this hole has taken 30 before any witness is 3 s old.
# Left alone, it takes nearly all.
MOST_LOST = 150


@pytest.fixture
def condor(pool):  # noqa: F811
    pool.forget()
    return pool


@pytest.fixture
def guard(condor, tmp_path):
    with guarding(condor, tmp_path, drain=True) as guard:
        yield guard


def test_a_black_hole_is_closed_before_it_empties_the_queue(condor, guard):
    assert len(loop.stop_black_hole(condor, guard).lost) <= MOST_LOST
    assert condor.marker(condor.bad).startswith("batchguard ")
    assert "failed quickly" in condor.marker(condor.bad)


def test_running_jobs_finish_and_the_operator_can_release(condor, guard):
    loop.operate(condor, guard)


def test_a_broken_users_jobs_drain_nothing(condor, guard):
    loop.run_broken_work(condor, guard)


def test_a_dry_run_changes_nothing(condor, tmp_path):
    with guarding(condor, tmp_path) as guard:
        loop.observe_only(condor, guard)


def test_an_earlier_drain_by_an_admin_is_never_changed(condor, guard):
    try:
        loop.come_second(condor, guard, lambda: condor.configure(condor.bad, "START = false"))
        assert condor.run("condor_config_val", "-name", condor.bad, "-startd", "START") == "false\n"
        assert not condor.marker(condor.bad)
    finally:
        condor.configure(condor.bad)
