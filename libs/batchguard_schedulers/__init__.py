"""The schedulers, a folder each. Their modules are imported on demand, for a quick start."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from batchguard_events.errors import BatchguardError

if TYPE_CHECKING:
    from batchguard_schedulers.control import Control
    from batchguard_schedulers.reader import Reader
    from batchguard_schedulers.site import Site
    from batchguard_schedulers.state import State

# Name in the config -> folder, in the order in which record formats are tried.
SCHEDULERS = {
    "torque": "pbs",
    "pbs": "pbs",
    "slurm": "slurm",
    "gridengine": "gridengine",
    "htcondor": "htcondor",
    "lsf": "lsf",
    "loadleveler": "loadleveler",
    "arc": "arc",
}


def _part(scheduler: str, part: str) -> ModuleType:
    if scheduler not in SCHEDULERS:
        raise BatchguardError(f"unknown scheduler {scheduler!r}: use {', '.join(SCHEDULERS)}")
    return import_module(f"{__name__}.{SCHEDULERS[scheduler]}.{part}")


def readers(scheduler: str | None = None) -> Iterator[type[Reader]]:
    """The record formats of one scheduler, or of all."""
    for name in [scheduler] if scheduler else dict.fromkeys(SCHEDULERS.values()):
        yield from _part(name, "records").READERS


def control_of(site: Site) -> Control:
    control: Control = _part(site.scheduler, "control").CONTROL(site)
    return control


def state_of(site: Site) -> State:
    state: State = _part(site.scheduler, "state").STATE(site)
    return state
