"""Subjects, streams and buckets: a stream for each kind of event, a bucket for each service.

So a NATS user can be confined by subject alone; `permissions` lists what each role needs.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar, get_args

from nats.js.api import DiscardPolicy, StorageType, StreamConfig

from batchguard_events.actions import NodeAction, Switch
from batchguard_events.jobs import JobEvent
from batchguard_events.notices import Notice
from batchguard_events.verdicts import NodeVerdict
from batchguard_runtime.config.broker import Broker, Role, Service

E = TypeVar("E")
Single = NodeVerdict | NodeAction | Switch | Notice  # one a message
DAY = 86400
MEGABYTE = 1024 * 1024
SERVICES: tuple[Service, ...] = get_args(Service)


class Stream(NamedTuple, Generic[E]):
    kind: str
    event: object  # the type to decode
    suffix: str = ""

    @property
    def name(self) -> str:
        return f"BATCHGUARD_{self.kind.upper()}"

    def subject(self, cluster: str = "*") -> str:
        return f"batchguard.{cluster}.{self.kind}{self.suffix}"

    def to_fetch(self, pending: int) -> int:
        """Messages to ask for at once: only those known to be there, or a fetch would linger."""
        return max(1, min(pending, 8 if self is JOBS else 200))  # a few MiB at most


JOBS: Stream[JobEvent] = Stream("jobs", JobEvent)  # a message is a batch, one event a line
VERDICTS: Stream[NodeVerdict] = Stream("verdicts", NodeVerdict, ".*")
ACTIONS: Stream[NodeAction | Switch] = Stream("actions", NodeAction | Switch)
NOTICES: Stream[Notice] = Stream("notices", Notice)


def subject_of(event: Single) -> str:
    if isinstance(event, NodeVerdict):
        return VERDICTS.subject(event.cluster).replace("*", event.state)
    return (NOTICES if isinstance(event, Notice) else ACTIONS).subject(event.cluster)


def bucket_stream(owner: Service) -> str:
    return f"KV_batchguard_{owner}"


def key_subject(owner: Service, key: str) -> str:
    return f"$KV.batchguard_{owner}.{key}"


def stream_of(subject: str) -> str:
    first, second, third, *_ = subject.split(".")
    return f"KV_{second}" if first == "$KV" else Stream(third, None).name


def inbox(role: Role) -> str:
    return f"_INBOX_{role}"


def stream_configs(broker: Broker) -> Iterator[StreamConfig]:
    keep = broker.retention
    for stream, days, megabytes, repeats in (
        (JOBS, keep.jobs_days, keep.jobs_gigabytes * 1024, 120),
        (VERDICTS, keep.verdicts_days, 256, DAY),
        (NOTICES, keep.verdicts_days, 64, DAY),
        (ACTIONS, keep.actions_days, 256, DAY),
    ):
        yield StreamConfig(
            name=stream.name,
            subjects=[stream.subject()],
            max_age=round(days * DAY),
            max_bytes=int(megabytes * MEGABYTE),
            duplicate_window=min(repeats, round(days * DAY)),
            storage=StorageType.FILE,
            num_replicas=broker.replicas,
        )
    for owner in SERVICES:
        # A bucket is bounded by its keys, of which it keeps the latest value.
        yield StreamConfig(
            name=bucket_stream(owner),
            subjects=[key_subject(owner, ">")],
            max_age=0,
            max_bytes=-1,
            max_msgs_per_subject=1,
            discard=DiscardPolicy.NEW,
            allow_rollup_hdrs=True,
            deny_delete=True,
            duplicate_window=120,
            storage=StorageType.FILE,
            num_replicas=broker.replicas,
        )


def permissions(role: Role) -> dict[str, list[str]]:
    """The `permissions` of that role's NATS user. Only the actuator may set streams up."""
    everything = [JOBS.name, VERDICTS.name, ACTIONS.name, NOTICES.name]
    buckets = [bucket_stream(owner) for owner in SERVICES]
    subjects, consumed, read = {
        "ingest": ([JOBS.subject(), NOTICES.subject()], [], [JOBS.name]),
        "detector": ([VERDICTS.subject(), NOTICES.subject()], everything, []),
        "actuator": ([ACTIONS.subject()], everything, buckets),
        "notifier": ([], everything, buckets),
        "operator": ([ACTIONS.subject(), key_subject("actuator", ">")], everything, buckets),
    }[role]
    publish = [*subjects, *(f"$JS.API.STREAM.INFO.{name}" for name in everything + buckets)]
    if role != "operator":
        read = [*read, bucket_stream(role)]
        publish += [key_subject(role, ">"), f"$JS.API.STREAM.PURGE.{bucket_stream(role)}"]
    publish += [f"$JS.API.STREAM.MSG.GET.{name}" for name in dict.fromkeys(consumed + read)]
    for name in consumed:
        calls = ("CREATE", "INFO", "DELETE", "MSG.NEXT")
        publish += [f"$JS.API.CONSUMER.{call}.{name}.>" for call in calls]
        publish.append(f"$JS.ACK.{name}.>")
    if role == "actuator":
        for call in ("CREATE", "UPDATE"):
            publish += [f"$JS.API.STREAM.{call}.{name}" for name in everything + buckets]
    return {"publish": publish, "subscribe": [f"{inbox(role)}.>"]}
