"""Cluster queues: their settings from `qconf`, and their slots from the hosts."""

from collections import defaultdict
from collections.abc import Iterable

from batchguard_schedulers.gridengine.client import output, reading, settings
from batchguard_schedulers.gridengine.hosts import Host, Instance, hosts
from batchguard_schedulers.gridengine.units import time_limit
from batchguard_schedulers.model import Access, Queue
from batchguard_schedulers.site import Site

Settings = dict[str, str]

_LIMITS = ("h_rt", "s_rt", "h_cpu", "s_cpu")
_ACLS = ("user_lists", "xuser_lists")
_DETAILS = ("seq_no", "qtype", "pe_list", *_ACLS)


def queues(site: Site) -> list[Queue]:
    def show(*what: str) -> list[Settings]:
        return settings(output(site, "qconf", *what))

    placed = defaultdict(list)
    for host in hosts(site):
        for instance in host.instances:
            placed[instance.queue].append((host, instance))
    with reading("qconf"):
        configs = {config["qname"]: config for config in show("-sq", "*")}
        if missing := placed.keys() - configs.keys():
            raise ValueError(f"queue {min(missing)} is missing")
        # Only qmaster knows which host or host group override wins on each host.
        varied = [
            f"{name}@*" for name in placed if any("[" in configs[name][key] for key in _LIMITS)
        ]
        by_host = {
            (config["qname"], config["hostname"]): config
            for config in (show("-sq", ",".join(varied)) if varied else [])
        }
        max_jobs = int(show("-sconf")[0]["max_jobs"]) or None
        per_user = int(show("-ssconf")[0]["maxujobs"]) or None
        used = {
            name for config in configs.values() for key in _ACLS for name in _names(config[key])
        }
        members = {
            acl["name"]: _names(acl["entries"])
            for acl in (show("-su", ",".join(sorted(used))) if used else [])
        }
        result = []
        for name, config in configs.items():
            in_force = (
                [by_host[name, host.name] for host, _ in placed[name]]
                if f"{name}@*" in varied
                else [config]
            )
            queue = _queue(config, placed[name], in_force)
            queue.max_jobs, queue.max_running_per_user = max_jobs, per_user
            queue.users, queue.groups = _access(config, members)
            result.append(queue)
        return result


def _queue(config: Settings, placed: list[tuple[Host, Instance]], limits: list[Settings]) -> Queue:
    live = any(instance.open and instance.slots for _, instance in placed)
    default_wall, max_wall = _span(limits, "h_rt", "s_rt")
    default_cpu, max_cpu = _span(limits, "h_cpu", "s_cpu")
    slots = sum(host.capped(instance.slots) for host, instance in placed)
    return Queue(
        name=config["qname"],
        accepting=live,  # qsub would take the job, but it could only wait
        starting=live,
        slots=slots,
        free=sum(host.free(instance) for host, instance in placed),
        max_wall=max_wall,
        default_wall=default_wall,
        max_cpu=max_cpu,
        default_cpu=default_cpu,
        max_running=slots,
        priority=int(_default(config["priority"])),
        accounts=Access(_names(config["projects"]), _names(config["xprojects"])),
        details={key: config[key] for key in _DETAILS if config.get(key, "NONE") != "NONE"},
    )


def _span(configs: Iterable[Settings], hard: str, soft: str) -> tuple[int | None, int | None]:
    """The time that a job gets on every host, and the most that it can ask for."""
    limits = {
        time_limit(_default(config[hard])) or time_limit(_default(config[soft]))
        for config in configs
    }
    finite = [limit for limit in limits if limit is not None]
    return min(finite, default=None), None if None in limits else max(finite)


def _access(config: Settings, members: dict[str, tuple[str, ...]]) -> tuple[Access, Access]:
    """For users and for Unix groups, which access lists mix as `alice,@atlas`."""
    users, groups = [], []
    for key in _ACLS:
        entries = [entry for name in _names(config[key]) for entry in members[name]]
        users.append(tuple(entry for entry in entries if not entry.startswith("@")))
        groups.append(tuple(entry[1:] for entry in entries if entry.startswith("@")))
    if users[0] and groups[0]:  # either is enough, so neither alone shuts anyone out
        users[0] = groups[0] = ()
    return Access(*users), Access(*groups)


def _names(setting: str) -> tuple[str, ...]:
    """A list that differs between hosts is no rule for the whole queue."""
    return () if setting == "NONE" or "[" in setting else tuple(setting.replace(",", " ").split())


def _default(setting: str) -> str:
    """`30` of `30,[wn04=10]`."""
    return setting.partition(",")[0]
