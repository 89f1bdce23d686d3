"""What the users of deploy/nats/accounts.conf cannot do, on a real server."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import nats
import pytest

from batchguard_runtime.connection import connect
from batchguard_runtime.layout import VERDICTS, bucket_stream, key_subject
from tests.deploy.shipped import DEPLOY, ROOT, Shipped, make_secrets
from tests.notifier.findings import verdict
from tests.support.broker import eventually

LEDGER = key_subject("actuator", "ledger.main")
BUCKET = bucket_stream("actuator")
VERDICT = "batchguard.other.verdicts.black-hole"
GUARDED = [VERDICT, LEDGER, f"$JS.API.STREAM.PURGE.{BUCKET}", f"$JS.API.STREAM.DELETE.{BUCKET}"]


@pytest.fixture
def broker(tmp_path):
    with Shipped(tmp_path / "broker", make_secrets(tmp_path / "secrets")) as running:
        yield running


def as_role(broker, role):
    login = {"user": role, "password_file": str(broker.secrets / f"{role}.password")}
    return connect(broker.config(broker=login), role)


@pytest.fixture
async def guarded(broker):
    """Stores a verdict and a ledger. Gives a function that describes both streams."""
    async with as_role(broker, "actuator") as actuator, as_role(broker, "detector") as detector:
        await detector.publish(verdict("wn01"))
        await actuator.send(LEDGER, b"{}")

        async def describe():
            infos = [await actuator.js.stream_info(name) for name in (VERDICTS.name, BUCKET)]
            return [(info.config, info.state.messages, info.state.last_seq) for info in infos]

        yield describe


@asynccontextmanager
async def logged_in(broker, user):
    refusals = []

    async def note(error):
        refusals.append(str(error))

    client = await nats.connect(
        broker.url,
        user=user,
        password=broker.password(user),
        inbox_prefix=f"_INBOX_{user}",
        error_cb=note,
    )
    yield client, refusals
    await client.close()


async def settle(client):
    await client.flush()
    await asyncio.sleep(0.4)  # the server answers JetStream calls on another thread


@pytest.mark.parametrize("user", ["ingest", "tickets", "notifier"])
async def test_writing_and_administering_are_refused(broker, guarded, user):
    before = await guarded()
    calls = ("CREATE", "UPDATE", "DELETE", "PURGE", "MSG.DELETE", "RESTORE", "SNAPSHOT")
    streams = (VERDICTS.name, BUCKET, bucket_stream("ingest") + "_copy")
    subjects = [VERDICT, LEDGER, "batchguard.main.actions"]
    subjects += [f"$JS.API.STREAM.{call}.{stream}" for call in calls for stream in streams]
    subjects += [f"$JS.API.CONSUMER.CREATE.{BUCKET}", f"$JS.API.CONSUMER.CREATE.{BUCKET}.mine"]
    if user != "notifier":
        calls = ("CREATE", "DELETE", "MSG.NEXT")
        subjects += [f"$JS.API.CONSUMER.{call}.{VERDICTS.name}.actuator-main" for call in calls]
    async with logged_in(broker, user) as (client, refusals):
        for subject in subjects:
            await client.publish(subject, b"{}", reply=client.new_inbox())
        await eventually(lambda: len(refusals) == len(subjects), 5)
    assert all("permissions violation" in each for each in refusals)
    assert await guarded() == before


@pytest.mark.parametrize("user", ["ingest", "tickets", "notifier"])
async def test_a_reply_subject_reaches_no_stream(broker, guarded, user):
    before = await guarded()
    requests = {
        "ingest": ["batchguard.main.jobs", f"$JS.API.STREAM.INFO.{BUCKET}"],
        "tickets": [f"$JS.API.CONSUMER.{c}.{VERDICTS.name}.tickets" for c in ("INFO", "MSG.NEXT")],
        "notifier": [key_subject("notifier", "key"), f"$JS.API.STREAM.INFO.{BUCKET}"],
    }[user]
    async with logged_in(broker, user) as (client, _):
        if user == "tickets":
            await client.jetstream().pull_subscribe(VERDICTS.subject(), user, VERDICTS.name)
        for reply in GUARDED:
            for subject in requests:
                await client.publish(subject, b"", reply=reply)
        await settle(client)
    assert await guarded() == before


@pytest.mark.parametrize("user", ["tickets", "notifier"])
@pytest.mark.parametrize("target", GUARDED)
async def test_a_delivery_subject_reaches_no_stream(broker, guarded, user, target):
    before, subject = await guarded(), VERDICTS.subject("main").replace("*", "black-hole")
    config = {"durable_name": "tickets", "filter_subject": subject, "deliver_subject": target}
    request = json.dumps({"stream_name": VERDICTS.name, "config": config}).encode()
    async with logged_in(broker, user) as (client, _):
        with suppress(nats.errors.Error):
            await client.subscribe(target)  # a server delivers only where someone listens
        await client.request(f"$JS.API.CONSUMER.CREATE.{VERDICTS.name}.tickets.{subject}", request)
        await settle(client)
    assert await guarded() == before


async def test_a_subscriber_can_read_and_acknowledge(broker, guarded):
    async with logged_in(broker, "tickets") as (client, _):
        pull = await client.jetstream().pull_subscribe(VERDICTS.subject(), "tickets", VERDICTS.name)
        (message,) = await pull.fetch(1)
        await message.ack_sync()
        assert json.loads(message.data)["node"] == "wn01"


@pytest.mark.parametrize("login", [{}, {"user": "ingest", "password": ""}])
async def test_nobody_gets_in_without_a_password(broker, login):
    with pytest.raises(nats.errors.Error, match="Authorization"):
        await nats.connect(broker.url, allow_reconnect=False, **login)


def test_passwords_are_random_private_and_kept(tmp_path):
    folder = make_secrets(tmp_path / "new secrets")
    first = {file.name: file.read_text() for file in folder.iterdir()}
    assert len(set(first.values())) == len(first) == 7
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {file.name: file.read_text() for file in make_secrets(folder).iterdir()} == first


def test_the_accounts_follow_the_layout():
    fresh = subprocess.check_output([sys.executable, ROOT / "scripts/nats_accounts.py"], text=True)
    assert (DEPLOY / "nats/accounts.conf").read_text() == fresh, "run scripts/nats_accounts.py"
