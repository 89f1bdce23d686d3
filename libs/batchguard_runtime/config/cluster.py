"""A `[clusters.NAME]` section."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr, replace

from batchguard_detection.settings import Settings
from batchguard_runtime.config.acting import Acting
from batchguard_schedulers import SCHEDULERS
from batchguard_schedulers.clock import zone_named
from batchguard_schedulers.reader import ReadOptions
from batchguard_schedulers.site import Processes, Site
from batchguard_schedulers.stream import candidates

Seconds = Annotated[float, Meta(gt=0, le=86400)]


class Cluster(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    scheduler: str
    source: str = ""  # a file, a folder, "-", or "poll" (also spelled "sacct")
    drain: bool = False
    format: str | None = None
    columns: str | tuple[str, ...] = ()
    timezone: str | None = None
    command_prefix: str | tuple[str, ...] = ()
    command_timeout: Seconds = 30
    control_dirs: tuple[Path, ...] = ()  # ARC
    batch_system: str | None = None  # the scheduler behind ARC
    poll_seconds: Seconds = 30
    silent_after_minutes: Annotated[float, Meta(ge=0)] = 120  # 0 never alerts
    detection: Settings = field(default_factory=Settings)
    acting: Acting = field(default_factory=Acting)

    def __post_init__(self) -> None:
        for key in ("scheduler", "batch_system"):
            if (name := getattr(self, key)) is not None:
                if name.lower() not in SCHEDULERS:
                    raise ValueError(f"unknown {key} {name!r}: use {', '.join(SCHEDULERS)}")
                force_setattr(self, key, name.lower())
        if self.batch_system and (self.scheduler != "arc" or self.batch_system == "arc"):
            raise ValueError('batch_system names the scheduler behind scheduler = "arc"')
        if not self.source and not self.control_dirs:
            raise ValueError('missing key `source`: the job log, its folder, "-" or "poll"')
        self.site()
        if self.format:
            candidates(self.read_options())

    @property
    def polled(self) -> bool:
        """Finished jobs are asked for, not read from a log."""
        return self.scheduler == "arc" or self.source in ("poll", "sacct")

    @property
    def path(self) -> Path | None:
        """The file or folder that `source` names, if it names one."""
        return None if self.source in ("", "-", "poll", "sacct") else Path(self.source)

    def site(self) -> Site:
        """Where the jobs come from."""
        prefix = self.command_prefix
        words = shlex.split(prefix) if isinstance(prefix, str) else prefix
        named = [self.path] if self.path and self.scheduler == "arc" else []
        return Site(
            scheduler=self.scheduler,
            runner=Processes(words, self.command_timeout),
            zone=zone_named(self.timezone),
            control_dirs=list(dict.fromkeys([*named, *self.control_dirs])),
        )

    def acting_site(self) -> Site:
        """Where the nodes are: for ARC, the scheduler behind it."""
        return replace(self.site(), scheduler=self.batch_system or self.scheduler)

    def read_options(self) -> ReadOptions:
        columns = self.columns
        return ReadOptions(
            scheduler=self.scheduler,
            format=self.format,
            zone=zone_named(self.timezone),
            columns=tuple(
                re.findall(r"[^\s,|]+", columns) if isinstance(columns, str) else columns
            ),
        )
