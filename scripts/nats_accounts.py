"""Prints deploy/nats/accounts.conf from the subjects that each role needs."""

from textwrap import indent

from batchguard_runtime.layout import VERDICTS, permissions

HEADER = """\
# Written by scripts/nats_accounts.py.
#
# Permissions alone do not confine a user: the server answers a JetStream call on whatever reply
# subject the caller names, and a stream stores that answer. So each user who may not write the
# drain ledger has an account of its own, which reaches the streams through its imports only.

include passwords.conf
"""
SUBSCRIBER = {
    "publish": [
        f"$JS.API.CONSUMER.INFO.{VERDICTS.name}.tickets",
        f"$JS.API.CONSUMER.CREATE.{VERDICTS.name}.tickets.>",
        f"$JS.API.CONSUMER.MSG.NEXT.{VERDICTS.name}.tickets",
        f"$JS.ACK.{VERDICTS.name}.tickets.>",
    ],
    "subscribe": ["_INBOX_tickets.>"],
}
EXPORTS = ["batchguard.>", "$KV.>", "$JS.API.>", "$JS.ACK.>"]


def block(opening, lines):
    closing = {"[": "]", "{": "}"}[opening[-1]]
    return "\n".join([opening, *(indent(line, "  ") for line in lines), closing])


def user(name, allowed):
    lists = [block(f"{verb}: [", [f'"{each}"' for each in allowed[verb]]) for verb in allowed]
    login = f"user: {name}, password: ${name.upper()}_PASSWORD"
    return block("{", [login, block("permissions: {", lists)])


def store():
    users = [user(role, permissions(role)) for role in ("actuator", "operator")]
    exports = [f'{{service: "{subject}", response_type: stream}}' for subject in EXPORTS]
    parts = ["jetstream: enabled", block("users: [", users), block("exports: [", exports)]
    return block("BATCHGUARD: {", parts)


def guest(name, allowed):
    # Unless $JS.API.INFO is imported, the server itself answers every call with "no JetStream".
    subjects = ["$JS.API.INFO", *allowed["publish"]]
    imports = [f'{{service: {{account: BATCHGUARD, subject: "{each}"}}}}' for each in subjects]
    parts = [block("users: [", [user(name, allowed)]), block("imports: [", imports)]
    return block(f"{name.upper()}: {{", parts)


guests = [guest(role, permissions(role)) for role in ("ingest", "detector", "notifier")]
print(HEADER)
print(block("accounts: {", [store(), *guests, guest("tickets", SUBSCRIBER)]))
