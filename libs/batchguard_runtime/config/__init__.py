"""The config file. A command takes `config: ConfigOption = None` and calls `load(config)`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from batchguard_events.errors import BatchguardError
from batchguard_runtime.config.broker import Broker
from batchguard_runtime.config.cluster import Cluster
from batchguard_runtime.config.notify import Notify

__all__ = ["Broker", "Cluster", "Config", "Metrics", "load"]

Port = Annotated[int, Meta(ge=0, le=65535)]
LONGEST_FILE = 4 * 1024 * 1024


class Metrics(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where /metrics and /health are served. Unless set, each service has a port of its own."""

    host: str = "127.0.0.1"
    port: Port | None = None


def _own_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "batchguard"


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    state_dir: Path = field(default_factory=_own_state_dir)
    clusters: dict[str, Cluster] = {}
    broker: Broker = field(default_factory=Broker)
    metrics: Metrics = field(default_factory=Metrics)
    notify: Notify = field(default_factory=Notify)

    def __post_init__(self) -> None:
        for name in self.clusters:
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                raise ValueError(f"cluster name {name!r} may hold only letters, digits, - and _")


def load(path: Path | None) -> Config:
    """The config in that file, or the defaults, which have no cluster."""
    if path is None:
        return Config()

    def beside_the_file(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return path.absolute().parent / os.path.expanduser(value)  # noqa: PTH111 (never raises)

    try:
        with path.open("rb") as file:
            data = file.read(LONGEST_FILE + 1)
        if len(data) > LONGEST_FILE:
            raise BatchguardError("too large to be a config file")
        table = tomllib.loads(data.decode("utf-8-sig"))
        config = msgspec.convert(table, Config, dec_hook=beside_the_file)
        for name, cluster in config.clusters.items():
            if cluster.path:
                source = str(beside_the_file(Path, cluster.source))
                config.clusters[name] = msgspec.structs.replace(cluster, source=source)
        return config
    except OSError as error:
        raise BatchguardError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BatchguardError(f"{path}: not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise BatchguardError(f"{path}: not valid TOML: {error}") from None
    except (msgspec.ValidationError, BatchguardError) as error:
        raise BatchguardError(f"{path}: {_in_toml_terms(str(error))}") from None


def _in_toml_terms(complaint: str) -> str:
    for theirs, ours in {
        "Object contains unknown field": "unknown key",
        "Object missing required field": "missing key",
        "`$.": "`",
        "[...]": ".*",
        " - at ": " at ",
    }.items():
        complaint = complaint.replace(theirs, ours)
    return complaint
