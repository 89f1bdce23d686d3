"""Verdicts and notices as lines for people."""

from batchguard_events.notices import Notice
from batchguard_events.text import printable
from batchguard_events.verdicts import NodeVerdict


def label(event: NodeVerdict | Notice) -> str:
    if isinstance(event, Notice):
        return "notice"
    return event.state if event.state == "cleared" else f"{event.state} ({event.kind})"


def line(event: NodeVerdict | Notice) -> str:
    return f"{event.at:%Y-%m-%d %H:%M:%S}  {label(event)}  {printable(event.reason)}"
