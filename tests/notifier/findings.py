"""Events as the other services publish them."""

import time
from uuid import uuid4

from batchguard_events.actions import NodeAction
from batchguard_events.base import utc
from batchguard_events.notices import Notice
from batchguard_events.verdicts import Evidence, NodeVerdict


def verdict(node="wn03", state="black-hole", at=None, cluster="main", kind="fast", **more):
    moment = utc(time.time() if at is None else at)
    evidence = Evidence(
        moment, 7, 7, ["ann"], 6, ["wn01"], ["41"], 12.0, 2, more.pop("samples", [])
    )
    more = {"reason": f"{node} is {state}: it failed 7 of 7 jobs.", "incident": f"{node}/1", **more}
    return NodeVerdict(cluster, node, state, kind, moment, evidence=evidence, **more)


def action(node="wn03", result="done", action="drain", at=None, cluster="main", **more):
    more = {"reason": f"The {action} of {node}: {result}.", "incident": f"{node}/1", **more}
    moment = utc(time.time() if at is None else at)
    return NodeAction(cluster, node, action, result, at=moment, id=uuid4().hex, **more)


def notice(kind="silent-source", at=None, reason="No record for 2 hours.", **more):
    return Notice("main", kind, utc(time.time() if at is None else at), reason, **more)
