"""The ingest service."""

from structlog.contextvars import bound_contextvars

from batchguard_events.errors import BatchguardError
from batchguard_ingest.feed import follow
from batchguard_ingest.once import read_once
from batchguard_ingest.recognition import format_at
from batchguard_runtime.leases import share
from batchguard_runtime.service import Context
from batchguard_runtime.sources import source_status


async def prepare(context: Context) -> None:
    """Raises BatchguardError for a source that is missing or is no job log."""
    clusters = context.config.clusters
    if sum(cluster.source == "-" for cluster in clusters.values()) > 1:
        raise BatchguardError("only one cluster can have standard input as its source")
    for name, cluster in clusters.items():
        # One that has worked before may be in the middle of a rotation: that is waited out.
        status = await source_status(context.bus, name)
        if not status or status.source != cluster.source:
            for path in [cluster.path] if cluster.path else cluster.control_dirs:
                format_at(path, cluster.read_options())


async def serve(context: Context) -> None:
    clusters = context.config.clusters
    unfinished = set(clusters)

    async def settled() -> bool:
        return not unfinished

    async def work(name: str) -> None:
        with bound_contextvars(cluster=name):
            await (read_once if context.once else follow)(context, name)
        unfinished.discard(name)

    context.settled.append(settled)
    await share(context, "ingest", clusters, work)
