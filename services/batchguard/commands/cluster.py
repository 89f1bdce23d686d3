"""`batchguard cluster`: the scheduler's present state."""

import os
import shlex
import time
from collections.abc import Collection, Iterable
from enum import StrEnum, auto
from functools import cache
from pathlib import Path

import click
from msgspec.structs import asdict, astuple, replace

from batchguard import options
from batchguard.terminal import json_lines, table
from batchguard_events.base import utc
from batchguard_events.errors import BatchguardError
from batchguard_reports.cluster import views
from batchguard_reports.cluster.load import Load
from batchguard_schedulers import SCHEDULERS, state_of
from batchguard_schedulers.clock import zone_named
from batchguard_schedulers.hostlist import fold
from batchguard_schedulers.model import Details, Node, Queue, QueuedJob
from batchguard_schedulers.site import Processes, Site
from batchguard_schedulers.state import State

site_options = options.together(
    click.option("--scheduler", "-s", help=f"One of {', '.join(SCHEDULERS)}."),
    click.option(
        "--prefix", help="Words to put before each scheduler command, such as 'ssh head'."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0.1, 86400),
        default=120,
        help="Seconds to wait for each scheduler command.",
    ),
)
_LOAD = ("RUNNING", "WAITING", "HELD", "SUSPENDED")


class View(StrEnum):
    summary = auto()
    nodes = auto()
    queues = auto()
    jobs = auto()
    users = auto()


@click.command()
@click.argument("view", type=click.Choice(View, case_sensitive=False), default=View.summary)
@site_options
@click.option("--config", "-c", type=options.PATH, help="Take the site from this config file.")
@click.option("--cluster", "name", help="Which of the config's clusters.")
@options.timezone
@click.option("--control-dir", type=options.PATH, multiple=True, help="ARC's. Repeat for more.")
@click.option("--brief", is_flag=True, help="ARC: leave out requests and usage.")
@click.option("--queue", help="Only this queue.")
@click.option("--user", multiple=True, help="Only this user. Repeat for more.")
@options.json
def cluster(
    view: View,
    scheduler: str | None,
    prefix: str | None,
    timeout: float,
    config: Path | None,
    name: str | None,
    timezone: str | None,
    control_dir: tuple[Path, ...],
    brief: bool,
    queue: str | None,
    user: tuple[str, ...],
    json: bool,
) -> None:
    """Show the cluster's nodes, queues, jobs or users, as the scheduler sees them now."""
    if config or name or not (scheduler or control_dir):
        if scheduler or prefix or timezone or control_dir:
            raise BatchguardError("take the site either from the config or from options, not both")
        site = _configured(config, name, view)
    else:
        site = site_of(scheduler or "arc", prefix, timeout)
        site = replace(site, zone=zone_named(timezone), control_dirs=control_dir)
    if (brief or control_dir) and site.scheduler != "arc":
        raise BatchguardError("--control-dir and --brief are for --scheduler arc")
    if (user and view not in (View.jobs, View.users)) or (queue and view is View.summary):
        raise BatchguardError(f"{'--user' if user else '--queue'} does not apply to {view}")
    _show(view, state_of(site), brief, queue, user, json)


def site_of(scheduler: str, prefix: str | None, timeout: float) -> Site:
    try:
        words = shlex.split(prefix or "")
    except ValueError as error:
        raise BatchguardError(f"cannot read the command prefix: {error}") from None
    return Site(scheduler=scheduler.lower(), runner=Processes(words, timeout))


def _configured(path: Path | None, name: str | None, view: View) -> Site:
    from batchguard_runtime.config import load

    if not (named := path or os.environ.get("BATCHGUARD_CONFIG")):
        raise BatchguardError("name the scheduler with --scheduler, or a config with --config")
    clusters = load(Path(named)).clusters
    if name is None and len(clusters) == 1:
        name = next(iter(clusters))
    if name is None or name not in clusters:
        raise BatchguardError(f"choose with --cluster: {named} has {', '.join(clusters) or 'none'}")
    chosen = clusters[name]
    return chosen.acting_site() if view in (View.nodes, View.queues) else chosen.site()


def _show(
    view: View, state: State, brief: bool, queue: str | None, users: Collection[str], json: bool
) -> None:
    queues = None
    if view is View.queues:
        queues = state.queues()
    elif view is View.users or queue:
        queues = views.if_supported(state.queues)
    if queue and queues is not None:
        queues = [each for each in queues if each.name == queue]
        if not queues:
            raise BatchguardError(f"there is no queue {queue!r}")
    if view is View.nodes:
        return _nodes([node for node in state.nodes() if not queue or queue in node.queues], json)
    jobs = state.jobs(brief=True) if brief else state.jobs()  # type: ignore[call-arg]
    jobs = [job for job in jobs if not queue or queue in job.queues]
    if view is View.summary:
        return _summary(views.summary(state, jobs), json)
    if view is View.queues:
        return _queues(views.queue_loads(queues or [], jobs), json)
    if view is View.users:
        return _users(views.users(queues, jobs, users), json)
    return _jobs([job for job in jobs if not users or job.user in users], json)


def _summary(facts: Details, json: bool) -> None:
    if json:
        return json_lines([facts])
    details = facts.pop("details")
    assert isinstance(details, dict)
    scheduler = str(facts.pop("scheduler"))
    rows = ((key.replace("_", " "), str(value)) for key, value in (details | facts).items())
    return table(("scheduler", scheduler), rows)


def _nodes(nodes: list[Node], json: bool) -> None:
    if json:
        return json_lines({**asdict(node), "free": node.free} for node in nodes)
    return table(
        ("NODE", "STATE", "SLOTS", "USED", "FREE", "MEMORY_GIB", "QUEUES", "REASON"),
        (
            (
                node.name, node.state, node.slots, node.used, node.free,
                node.memory and round(node.memory / 2**30, 1), ",".join(node.queues) or None,
                node.reason,
            )
            for node in nodes
        ),
    )  # fmt: skip


def _queues(queues: list[tuple[Queue, Load]], json: bool) -> None:
    if json:
        return json_lines(asdict(queue) | asdict(load) for queue, load in queues)
    return table(
        ("QUEUE", "ACCEPTING", "STARTING", "SLOTS", "FREE", *_LOAD, "MAX_WALL", "MAX_CPU"),
        (
            (
                queue.name, _yes(queue.accepting), _yes(queue.starting), queue.slots, queue.free,
                *astuple(load)[: len(_LOAD)], _span(queue.max_wall), _span(queue.max_cpu),
            )
            for queue, load in queues
        ),
    )  # fmt: skip


def _users(users: Iterable[views.User], json: bool) -> None:
    if json:
        return json_lines(
            {"user": user.name, **asdict(user.load), "free_slots": user.free_slots,
             "queue_length": user.queue_length}
            for user in users
        )  # fmt: skip
    return table(
        ("USER", *_LOAD, "RUNNING_SLOTS", "WAITING_SLOTS", "FREE_SLOTS", "QUEUE_LENGTH"),
        ((user.name, *astuple(user.load), user.free_slots, user.queue_length) for user in users),
    )


def _jobs(jobs: list[QueuedJob], json: bool) -> None:
    if json:
        return json_lines(map(_with_dates, jobs))
    folded, local = cache(fold), cache(_local)
    return table(
        (
            "ID", "USER", "STATE", "STATUS", "QUEUE", "SLOTS", "TASKS", "SUBMITTED", "STARTED",
            "NODES", "NAME",
        ),
        (
            (
                job.id, job.user or None, job.state,
                job.details.get("status") or job.details.get("state"),
                ",".join(job.queues) or None, job.slots, job.tasks, local(job.submitted),
                local(job.start), folded(job.nodes) or None, job.name,
            )
            for job in jobs
        ),
    )  # fmt: skip


def _with_dates(job: QueuedJob) -> Details:
    times = {"submitted": job.submitted, "start": job.start}
    return asdict(job) | {key: utc(epoch) for key, epoch in times.items() if epoch is not None}


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"


def _span(seconds: int | None) -> str | None:
    return (
        None if seconds is None else f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    )


def _local(epoch: int | None) -> str | None:
    return None if epoch is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(epoch))
