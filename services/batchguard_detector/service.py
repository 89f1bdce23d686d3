"""The detector service. Evidence is cluster-wide, so replicas share out whole clusters."""

from structlog.contextvars import bound_contextvars

from batchguard_detector.session import Session
from batchguard_runtime.layout import JOBS
from batchguard_runtime.leases import share
from batchguard_runtime.service import Context


async def serve(context: Context) -> None:
    bus, clusters = context.bus, context.config.clusters
    sessions: dict[str, Session] = {}

    async def settled() -> bool:
        for name in clusters:
            end = await bus.last_sequence(JOBS, name)
            if name not in sessions or sessions[name].sequence < end:
                return False
        return True

    async def work(name: str) -> None:
        sessions[name] = Session(bus, name, clusters[name].detection)
        try:
            with bound_contextvars(cluster=name):
                await sessions[name].run()
        finally:
            del sessions[name]

    context.settled.append(settled)
    await share(context, "detector", clusters, work)
