"""The `[broker]` section."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Service = Literal["ingest", "detector", "actuator", "notifier"]
Role = Literal[Service, "operator"]
Days = Annotated[float, Meta(gt=0, le=36500)]
Gigabytes = Annotated[float, Meta(ge=0.01, le=1e6)]


class Login(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    user: str | None = None
    password_file: Path | None = None
    creds_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None


class Retention(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    jobs_days: Days = 8
    jobs_gigabytes: Gigabytes = 2
    verdicts_days: Days = 90  # and notices
    actions_days: Days = 730


class Broker(Login, frozen=True, kw_only=True):
    url: str | tuple[str, ...] = ()  # none: the private broker of `batchguard run`
    tls_ca: Path | None = None
    users: dict[Role, Login] = {}  # each in place of the login above
    replicas: Annotated[int, Meta(ge=1, le=5)] = 1
    retention: Retention = field(default_factory=Retention)
