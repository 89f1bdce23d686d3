"""An accounting line, taken apart.

Values are not escaped, and users write the account, the job name and the resource requests.
So a field is believed only in the place where the server writes it, and only if it comes once.
"""

import re
from collections.abc import Sequence
from typing import Any

from batchguard_events.jobs import LAST_TIME
from batchguard_schedulers.clock import seconds
from batchguard_schedulers.pbs.hosts import named_hosts

# The groups of USUAL: stamp, "S", "R", id, user, name, queue, ctime, start, " owner=", exec_host,
# " exec_vnode=", the request of an S record, that of another, end, status, cput, walltime and
# run_count. None if absent.
Row = Sequence[Any]

# Nearly every S, R and E line: the server's own order, and no space in the job name.
# `(?:x|)` is quicker than `(?:x)?`, and a repeated group slower than either.
USUAL = re.compile(
    r"([^;]*+);(?:(S)|E|(R));([^;]++);user=([^ ]*+) group=[^ ]*+ "
    r"(?:account=[^ ]*+ |)(?:project=[^ ]*+ |)jobname=([^ ]*+) queue=([^ ]*+) "
    r"ctime=([^ ]++) qtime=[^ ]*+ etime=[^ ]*+ (?:start_count=[^ ]*+ |)start=([^ ]++)"
    r"(?:( owner=)[^ ]*+|) exec_host=([^ ]*+)(?:( exec_vnode=)[^ ]*+|)"
    r"(?(2)(.*+)|(.*) session=[^ ]*+ (?:total_execution_slots=[^ ]*+ unique_node_count=[^ ]*+ |)"
    r"end=([^ ]++) Exit_status=([^ ]++) (?:resources_used\.cpupercent=[^ ]*+ |)"
    r"resources_used\.cput=([^ ]++)[^w]{0,999}+walltime=([^ ]++)"
    r"(?: eligible_time=[^ ]*+|)(?: run_count=([^ ]++)|) ?)",
    re.DOTALL,
)
# grep puts the file's name in front.
HEADER = re.compile(
    r"^\ufeff?(?:[^\s;:]*+:)?(\d\d/\d\d/\d{4} \d\d:\d\d:\d\d)(?:\.\d+)?;([A-Za-z]);([^;\n]++);",
    re.MULTILINE,
)
_ANOTHER_RECORD = re.compile(r":\d\d;[A-Za-z];[^;\s]++;user=")
_AFTER_NAME = re.compile(r" queue=[^ ]*+ (?:resv[^ ]*+ )*ctime=")
_USER = re.compile(r"(?:^| )user=([^ ]*)")
_QUOTED_OR_NAME = re.compile(r' (?:account|project)="[^"]*+"| jobname=(.*)')
_PLACE = re.compile(r"( owner=[^ ]*+)? exec_host=([^ ]*+)( exec_vnode=)?")
_REQUEST = "Resource_List."
_SERVERS_OWN = frozenset(["queue", "ctime", "start", "exec_host", "session", "end", "Exit_status"])


def unusual(stamp: str, kind: str, job_id: str, body: str) -> Row:
    """The row of an S, R or E record with other fields, or in another order."""
    if _ANOTHER_RECORD.search(body):
        raise ValueError("two records on one line")
    anchor = _AFTER_NAME.search(body)
    if anchor:
        head, tail = body[: anchor.start()], body[anchor.start() :]
    else:
        head, tail = body.partition(" queue=")[0], body
    fields = _pairs(tail)
    user = _USER.search(head)
    name = "".join(_QUOTED_OR_NAME.findall(head)) or fields.get("jobname", "")
    if "session" in fields:  # what comes before it may be the user's
        ending = _pairs(tail.partition(" session=")[2])
    else:
        ending = fields
        if kind == "E" and "Exit_status" not in fields and " Exit_status=" in name:
            name, _, ending["Exit_status"] = name.rpartition(" Exit_status=")  # site-made logs
    place = _PLACE.search(f" {tail}")
    owner, exec_host, vnode = place.groups() if place else (None, "", None)
    if not user:
        raise ValueError("the record has no user")
    if "start" not in fields and (exec_host or kind == "S"):
        raise ValueError("the record has no start time")
    if kind != "S" and "end" not in ending:
        raise ValueError("the record has no end time")
    request = " ".join(f"{k}={v}" for k, v in fields.items() if k.startswith(_REQUEST))
    return (
        stamp, kind == "S", kind == "R", job_id, user[1], name, fields.get("queue", ""),
        fields.get("ctime"), fields.get("start", "0"), owner, exec_host, vnode, None, request,
        ending.get("end"), ending.get("Exit_status"), ending.get("resources_used.cput"),
        ending.get("resources_used.walltime"), ending.get("run_count"),
    )  # fmt: skip


def requested(text: str) -> tuple[int, int, frozenset[str]]:
    """The wall limit, the cores and the hosts that the Resource_List fields in `text` ask for."""
    fields = _pairs(text)
    if imitated := _SERVERS_OWN.intersection(fields):
        raise ValueError(f"ambiguous record: {min(imitated)} comes twice")
    request = {k.removeprefix(_REQUEST): v for k, v in fields.items() if k.startswith(_REQUEST)}
    limit = duration(request.get("walltime") or "0") or LAST_TIME
    return limit, max(1, small_number(request.get("ncpus") or "1")), named_hosts(request)


def small_number(text: str) -> int:
    if abs(number := int(text)) > 2**32:
        raise ValueError("a number is absurd")
    return number


def duration(text: str) -> int:
    return min(max(0, seconds(text)), LAST_TIME)


def _pairs(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for word in text.split(" "):
        key, is_pair, value = word.partition("=")
        if not is_pair:
            continue
        if key in fields and (key in _SERVERS_OWN or key.endswith((".walltime", ".cput"))):
            raise ValueError(f"ambiguous record: {key[:40]} comes twice")
        fields.setdefault(key, value)
    return fields
