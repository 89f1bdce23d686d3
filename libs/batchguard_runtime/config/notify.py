"""The [notify] table: who is told what, and when."""

import os
from datetime import time
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from batchguard_events.errors import BatchguardError
from batchguard_events.notices import NoticeKind
from batchguard_events.verdicts import Kind, State

# A route's name is a metric label and part of a key on the broker.
RouteName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
Seconds = Annotated[float, Meta(ge=0, le=3600)]
MessageState = State | Literal["notice", "report"]
MessageKind = Kind | NoticeKind | Literal["pause", "start-up", "statistics"]


class Route(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """One destination, and the messages it wants. An empty filter lets all through."""

    via: Literal["apprise", "alertmanager"] = "apprise"
    url: str = ""
    url_file: Path | None = None
    url_env: str = ""
    clusters: tuple[str, ...] = ()
    states: tuple[MessageState, ...] = ()
    kinds: tuple[MessageKind, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.url, self.url_file, self.url_env))) != 1:
            raise ValueError("a route needs exactly one of `url`, `url_file` and `url_env`")

    def __repr__(self) -> str:
        return f"Route(via={self.via!r})"  # the URL may hold a password

    def wants(self, cluster: str, state: str, kind: str) -> bool:
        """An empty value, such as the cluster of the start-up notice, passes any filter."""
        filters = (cluster, self.clusters), (state, self.states), (kind, self.kinds)
        return all(value in allowed for value, allowed in filters if value and allowed)

    def read_url(self) -> str:
        """Read on use, so that only the notifier needs the secret, and a new one takes effect."""
        if self.url_env:
            if not (url := os.environ.get(self.url_env, "").strip()):
                raise BatchguardError(f"the environment variable {self.url_env} is not set")
            return url
        if not self.url_file:
            return self.url
        try:
            return self.url_file.read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise BatchguardError(f"cannot read {self.url_file}: {error.strerror}") from None


class Notify(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    routes: dict[RouteName, Route] = {}
    group_seconds: Seconds = 5  # quiet that ends a burst of news
    action_seconds: Seconds = 30  # how long a verdict waits to hear what was done about it
    start_up: bool = True
    daily_report: bool = True
    report_at: str = "07:00"  # by the notifier's local clock

    def __post_init__(self) -> None:
        _ = self.report_time

    @property
    def report_time(self) -> time:
        try:
            return time.fromisoformat(self.report_at.zfill(5))
        except ValueError:
            raise ValueError('`report_at` must be a time of day such as "07:00"') from None
