"""The few things a site may change about detection."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Sensitivity = Literal["low", "normal", "high"]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    sensitivity: Sensitivity = "normal"
    min_victims: Annotated[int, Meta(ge=2, le=24)] = 4
    min_witnesses: Annotated[int, Meta(ge=1, le=12)] = 1
    ignore_users: frozenset[str] = frozenset()
    ignore_queues: frozenset[str] = frozenset()
