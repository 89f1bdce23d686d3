"""The present state of a Grid Engine cluster."""

from batchguard_events.jobs import Job
from batchguard_schedulers.gridengine import jobs, reservations
from batchguard_schedulers.gridengine.client import output, reading
from batchguard_schedulers.gridengine.hosts import hosts
from batchguard_schedulers.gridengine.queues import queues
from batchguard_schedulers.model import Details, Node, Queue, QueuedJob, Reservation
from batchguard_schedulers.site import Site
from batchguard_schedulers.state import State


class GridEngineState(State):
    commands = ("qhost", "qstat", "qconf", "qrstat")

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._running = jobs.Running(site)

    def nodes(self) -> list[Node]:
        with reading("qhost"):
            return [host.node() for host in hosts(self.site)]

    def queues(self) -> list[Queue]:
        return queues(self.site)

    def jobs(self) -> list[QueuedJob]:
        return jobs.jobs(self.site)

    def running(self) -> list[Job]:
        return self._running.poll()

    def reservations(self) -> list[Reservation]:
        return reservations.for_jobs(self.site) + reservations.in_advance(self.site)

    def details(self) -> Details:
        with reading("qstat"):
            banner = output(self.site, "qstat", "-help").partition("\n")[0]
            product, version, *_ = banner.split()
        return {"product": product, "version": version}


STATE = GridEngineState
