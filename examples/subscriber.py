"""Prints each black hole that batchguard finds. Needs nats-py and nothing of batchguard's.

NATS_URL=nats://broker:4222 NATS_USER=tickets NATS_PASSWORD=... python subscriber.py
"""

import asyncio
import json
import os

import nats

NAME = "tickets"  # the broker remembers how far this name has read; copies share the work
KNOWN_VERSION = 1


def handle(verdict):
    """Your part. It may see an incident again, so make `incident` the ticket's key."""
    print(verdict["cluster"], verdict["incident"], verdict["reason"], sep="\t", flush=True)


async def main():
    client = await nats.connect(
        os.environ["NATS_URL"],
        user=os.environ.get("NATS_USER"),
        password=os.environ.get("NATS_PASSWORD"),
        inbox_prefix=f"_INBOX_{NAME}",
        max_reconnect_attempts=-1,
    )
    verdicts = await client.jetstream().pull_subscribe(
        "batchguard.*.verdicts.black-hole", durable=NAME, stream="BATCHGUARD_VERDICTS"
    )
    while True:
        try:
            (message,) = await verdicts.fetch(1, timeout=30)
        except TimeoutError:
            continue
        verdict = json.loads(message.data)
        if verdict["version"] > KNOWN_VERSION:
            raise SystemExit(f"verdicts now have version {verdict['version']}: update this program")
        handle(verdict)
        await message.ack_sync()  # only now, so that a crash loses nothing


if __name__ == "__main__":
    asyncio.run(main())
