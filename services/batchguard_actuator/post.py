"""What every part of the actuator needs in order to act on one cluster."""

from typing import get_args

import structlog

from batchguard_actuator import metrics
from batchguard_actuator.books import Books
from batchguard_actuator.claims import Claimant
from batchguard_actuator.limits import Limits
from batchguard_actuator.scheduler import Scheduler
from batchguard_events.actions import Action, NodeAction, Switch
from batchguard_runtime.bus import Bus
from batchguard_runtime.config import Cluster

log = structlog.get_logger()


class Post:
    def __init__(self, bus: Bus, name: str, cluster: Cluster) -> None:
        self.name = name
        self.dry_run = not cluster.drain
        self.books = Books(bus, name, self._published)
        self.scheduler = Scheduler(cluster)
        self.limits = Limits(cluster.acting, self.dry_run)
        self._timeout = cluster.command_timeout
        metrics.RECORD_TO_DRAIN.labels(name)
        for action in get_args(Action):  # so that the first failure shows as an increase
            metrics.FAILED.labels(name, action)

    def claimant(self, host: str) -> Claimant:
        return Claimant(self.books, host, self.scheduler.site.runner, self._timeout)

    def _published(self, event: NodeAction | Switch) -> None:
        if isinstance(event, Switch):
            log.info(event.reason, cluster=self.name)
            return
        metrics.ACTIONS.labels(self.name, event.action, event.result).inc()
        say = log.error if event.result == "failed" else log.info
        what = f"{event.action} {event.result}"
        say(what, cluster=self.name, node=event.node, reason=event.reason)
