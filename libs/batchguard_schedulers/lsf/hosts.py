"""Hosts as `bhosts -l` shows them: no other view has an administrator's comment in all versions."""

import re

from batchguard_schedulers.model import Node, NodeState
from batchguard_schedulers.site import SchedulerError, Site

_HOST = re.compile(r"^HOST +(\S+) *$", re.MULTILINE)
_STATUS = re.compile(r"^(STATUS .*)\n(.*)\n", re.MULTILINE)
_COMMENT = re.compile(r"^ *ADMIN ACTION COMMENTS?:(.*(?:\n.*\S.*)*)", re.MULTILINE)
_STATES: dict[str, NodeState] = {
    "ok": "up",
    "closed_full": "up",
    "closed_excl": "up",
    "closed_cu_excl": "up",
    "closed_busy": "up",
    "closed_wind": "up",  # outside its dispatch window
    "closed_lim": "down",
    "unavail": "down",
    "unreach": "down",
    "unlicensed": "down",
}


def hosts(site: Site, *names: str) -> list[Node]:
    """The hosts of these names, or all. -X lists the members of a condensed group."""
    return read_hosts(site.output("bhosts", "-l", "-X", *names))


def read_hosts(text: str) -> list[Node]:
    parts = _HOST.split(text)[1:]
    if not parts:
        raise SchedulerError("bhosts listed no host")
    return [_host(name, block) for name, block in zip(parts[::2], parts[1::2], strict=True)]


def _host(name: str, block: str) -> Node:
    table = _STATUS.search(block)
    row = dict(zip(table[1].split(), table[2].split(), strict=False)) if table else {}
    if not row.get("NJOBS", "").isdecimal() or "MAX" not in row:
        raise SchedulerError(f"cannot read what bhosts says of {name}")
    status, used = row["STATUS"].lower(), int(row["NJOBS"])
    slots = int(row["MAX"]) if row["MAX"].isdecimal() else used
    state = _STATES.get(status, "drained")
    comment = _COMMENT.search(block)
    return Node(
        name=name,
        state=state,
        slots=slots,
        used=max(used, slots) if state == "up" and status != "ok" else used,
        reason=" ".join(comment[1].split()).strip('"') if comment and state != "up" else "",
        details={"status": row["STATUS"]},
    )
