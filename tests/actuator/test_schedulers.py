"""What the actuator asks of a scheduler's own Control and State, beyond closing a node."""

import threading

import pytest

from batchguard_schedulers import custom
from batchguard_schedulers.model import Reservation
from batchguard_schedulers.site import SchedulerError
from tests.actuator.stage import acting


class Builtin:
    def __init__(self):
        self.asked = set()
        self.known = None
        self.reservations = list

    def __call__(self, site):
        self.asked.add(site.scheduler)
        return self

    def confirmed(self, node, job_ids, since=0, succeeded=None):
        return job_ids if self.known is None else self.known


@pytest.fixture
def builtin(monkeypatch):
    monkeypatch.setattr(custom, "control_of", fake := Builtin())
    monkeypatch.setattr(custom, "state_of", fake)
    return fake


async def test_victims_that_the_scheduler_does_not_know_drain_nothing(broker, farm, builtin):
    async with acting(broker, farm.cluster(scheduler="arc", batch_system="slurm")) as stage:
        builtin.known = ["101"]
        await stage.refuses("wn01", "unconfirmed")
        assert not farm.calls("drain")
        builtin.known = None
        await stage.drains("wn01")
    assert builtin.asked == {"slurm"}


async def test_a_drain_names_reservations_but_does_not_depend_on_them(broker, farm, builtin):
    def fail():
        raise SchedulerError("no answer")

    async with acting(broker, farm.cluster()) as stage:
        builtin.reservations = lambda: [
            Reservation(id="77", start=0, end=None, nodes=("wn01.example.org",), user="ada"),
            Reservation(id="78", start=0, end=None, nodes=("wn09",)),
        ]
        named = (await stage.drains("wn01")).reservations
        assert named == ["77 of ada from 1970-01-01 00:00:00 UTC"]
        builtin.reservations = fail
        await stage.drains("wn02")
        hang = threading.Event()
        builtin.reservations = lambda: hang.wait() and []
        await stage.drains("wn03")
        hang.set()
