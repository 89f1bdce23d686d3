"""Ten times the usual log: memory stays flat, and so does the cost of a detector's restart."""

import random
import re
import time
from pathlib import Path

import pytest

from batchguard_runtime.layout import SERVICES, VERDICTS
from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats import torque
from batchguard_simulation.model import EPOCH, HOUR, Fault, Scenario
from batchguard_simulation.scenarios import SITES
from tests.soak.site import Site, wait_for
from tests.support.broker import Broker
from tests.support.services import append

pytestmark = [pytest.mark.soak, pytest.mark.timeout(600)]

EVENTS = "batchguard_detector_events_total"
HOURS, ROUNDS = 96, 10
FAULTS = [Fault(frozenset({n}), n * HOUR, n * HOUR + 900, (1, 15)) for n in range(10, HOURS, 8)]


def peak_megabytes(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024


class History:
    """The same four days again and again, each time with new job ids, ending yesterday."""

    def __init__(self, site):
        self.site, self.rounds = site, 0
        self.runs = simulate(Scenario(SITES["campus"], HOURS, FAULTS), random.Random(1))
        self.origin = int(time.time()) - (ROUNDS * HOURS + 24) * HOUR - EPOCH

    def add(self):
        later, numbers = self.origin + self.rounds * HOURS * HOUR, self.rounds * 10**6
        self.rounds += 1
        runs = (
            run._replace(
                number=run.number + numbers,
                submitted=run.submitted + later,
                start=run.start + later,
                end=run.end + later,
            )
            for run in self.runs
        )
        (detector,) = self.site.replicas("detector")
        events = detector.metric(EVENTS) + 2 * len(self.runs)
        self.site.log("main").unlink()
        append(self.site.log("main"), torque.log(runs))
        wait_for(lambda: detector.metric(EVENTS) == events)


def peaks(site):
    (actuator,) = site.replicas("actuator")
    wait_for(lambda: not actuator.metric("batchguard_consumer_lag_messages"))
    return {role: peak_megabytes(*site.replicas(role)) for role in SERVICES}


def restart_detector(site):
    """The CPU seconds that a new one needs to catch up."""
    site.services["detector", 0].kill()
    site.start(("detector", 0))
    detector = site.services["detector", 0]
    wait_for(lambda: detector.logged("caught up") and detector.healthy())
    return detector.metric("process_cpu_seconds_total")


def test_ten_times_the_log(tmp_path):
    with Broker(tmp_path / "broker") as broker, Site(tmp_path, broker, {"main": []}) as site:
        site.start_all()
        history = History(site)
        history.add()
        usual, usual_restart = peaks(site), restart_detector(site)
        for _ in range(ROUNDS - 1):
            history.add()
        tenfold, tenfold_restart = peaks(site), restart_detector(site)
        print(f"{len(history.runs)} jobs: {usual} MB, a restart in {usual_restart:.1f} s")
        print(f"ten times that: {tenfold} MB, a restart in {tenfold_restart:.1f} s")
        # Keeping a single object of each job would be more.
        assert all(tenfold[role] < usual[role] + 20 for role in SERVICES), (usual, tenfold)
        assert tenfold_restart < usual_restart + 3  # replaying it all takes several times that
        assert len(site.stored(VERDICTS)) >= ROUNDS * len(FAULTS) / 2  # the others had work too
