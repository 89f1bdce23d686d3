"""The notifier on a real broker, sending to a real mail server."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from batchguard_events.actions import Switch
from batchguard_events.base import utc
from batchguard_events.errors import BatchguardError
from batchguard_notifier.service import serve
from batchguard_runtime.layout import VERDICTS, bucket_stream
from tests.notifier.findings import action, notice, verdict
from tests.support.broker import eventually, serving
from tests.support.smtp import Smtp

CLUSTERS = {"main": {"scheduler": "torque", "source": "log"}}


def configured(broker, routes, **notify):
    notify = {"routes": routes, "group_seconds": 0.3, "start_up": False, **notify}
    return broker.config(clusters=CLUSTERS, notify=notify)


@asynccontextmanager
async def notifier(broker, routes, once=False, **notify):
    async with serving(
        serve, configured(broker, routes, **notify), "notifier", once=once
    ) as context:
        yield context


async def publish(context, *events):
    for event in events:
        await context.bus.publish(event)


def counted(what, route):
    return REGISTRY.get_sample_value(f"batchguard_notifications_{what}_total", {"route": route})


async def test_an_incident_is_one_mail_and_its_release_another(broker, smtp):
    async with notifier(broker, {"ops": {"url": smtp.url}}) as context:
        await publish(context, verdict(), action(reservations=["maintenance"]))
        (mail,) = await eventually(lambda: smtp.mails)
        await publish(context, verdict(at=time.time() + 5), action(action="release"))
        await eventually(lambda: smtp.about("released"))
    assert [mail.subject for mail in smtp.mails] == [
        "batchguard main: wn03 is a black hole (drained)",
        "batchguard main: wn03 released",
    ]
    assert "it failed 7 of 7 jobs.\nThe drain of wn03: done." in mail.text
    assert "maintenance" in mail.text


async def test_a_rack_is_one_mail_though_two_replicas_run(broker, smtp):
    routes, rack = {"ops": {"url": smtp.url}}, [f"wn{n:02}" for n in range(1, 41)]
    async with notifier(broker, routes) as context, notifier(broker, routes):
        await publish(context, *map(verdict, rack), *map(action, rack[:3]))
        await publish(context, *(action(node, "refused", cause="limit") for node in rack[3:]))
        await eventually(lambda: smtp.mails)
        await asyncio.sleep(1)
    (mail,) = smtp.mails
    assert mail.subject.endswith("wn[01-40] are black holes (3 drained, 37 not drained)")
    assert "Not drained: wn[04-40]" in mail.text


async def test_routes_choose_by_cluster_state_and_kind(broker, smtp):
    filters = {
        "all": {},
        "grid": {"clusters": ["grid"]},
        "pager": {"states": ["black-hole"], "kinds": ["hang"]},
        "source": {"kinds": ["silent-source", "pause"]},
    }
    routes = {to: {"url": smtp.url_for(f"{to}@example.org"), **how} for to, how in filters.items()}
    async with notifier(broker, routes, once=True, group_seconds=60) as context:
        await publish(context, verdict("a", "suspect", cluster="grid", kind="hang"), notice())
        await publish(context, verdict("b", kind="hang"), action("b"), verdict("c"), action("c"))
        await publish(context, Switch("main", True, "Paused by root.", utc(time.time()), "root"))
    stopped = "the job records have stopped; draining is paused"
    assert sorted((mail.to[0].split("@")[0], mail.subject) for mail in smtp.mails) == [
        ("all", "batchguard grid: a is suspect"),
        ("all", f"batchguard main: b,c are black holes (drained); {stopped}"),
        ("grid", "batchguard grid: a is suspect"),
        ("pager", "batchguard main: b is a black hole (drained)"),
        ("source", f"batchguard main: {stopped}"),
    ]


async def test_dead_destinations_hold_up_no_other_and_are_retried(broker, smtp):
    smtp.refusing = True
    with Smtp() as good, socket.create_server(("127.0.0.1", 0)) as mute:
        hanging = smtp.url.replace(str(smtp.port), str(mute.getsockname()[1]))
        routes = {"mute": {"url": hanging}, "flaky": {"url": smtp.url}, "good": {"url": good.url}}
        async with notifier(broker, routes) as context:
            await publish(context, verdict(), action())
            await eventually(lambda: good.mails and counted("failed", "flaky"), timeout=10)
            smtp.refusing = False
            await eventually(lambda: smtp.mails)
            mute.close()
    assert (counted("sent", "good"), counted("sent", "flaky"), counted("sent", "mute")) == (1, 1, 0)


async def test_what_was_not_sent_is_sent_after_a_restart_and_only_that(broker, smtp):
    routes = {"ops": {"url": smtp.url}}
    async with notifier(broker, routes) as context:
        await publish(context, verdict("a"), action("a"))
        await eventually(lambda: smtp.mails)
        smtp.refusing = True
        await publish(context, verdict("b"), action("b"))
        await eventually(lambda: smtp.refused)
    smtp.refusing = False
    async with notifier(broker, routes, once=True) as context:
        await publish(context, verdict("a", at=time.time() + 5))
    assert [mail.subject.split()[2] for mail in smtp.mails] == ["a", "b"]


async def test_an_old_log_is_one_summary(broker, smtp):
    async with notifier(broker, {"ops": {"url": smtp.url}}, action_seconds=1) as context:
        for number in range(1, 31):
            old = verdict(f"wn{number:02}", at=1_780_000_000 + number * 3600)
            await publish(context, old, action(old.node, "refused", cause="stale"))
        await eventually(lambda: smtp.mails)
    (mail,) = smtp.mails
    assert mail.subject == "batchguard main: 30 black holes in old records"
    assert "wn[01-30]" in mail.text


async def test_users_text_stays_text_in_mail(broker, smtp):
    name = "x\r\nBcc: evil@example.org\r\n\r\n<b>bold</b>\x1b[2J"
    async with notifier(broker, {"ops": {"url": smtp.url}}, once=True) as context:
        await publish(context, notice("broken-workload", reason=f"{name} fails.", about=name))
    (mail,) = smtp.mails
    assert mail.subject == "batchguard main: a workload fails on every node"
    assert (mail.to, mail.message["Bcc"]) == (["ops@example.org"], None)
    assert mail.message.get_body(("html",)) is None
    assert mail.text.strip() == r"x\r\nBcc: evil@example.org\r\n\r\n<b>bold</b>\x1b[2J fails."


async def test_without_routes_messages_go_to_the_log_past_a_malformed_one(broker):
    with capture_logs() as lines:
        async with notifier(broker, {}, once=True) as context:
            await context.bus.send("batchguard.main.verdicts.black-hole", b"{nonsense")
            await publish(context, verdict(), action(result="dry-run"))
    assert "batchguard main: wn03 is a black hole (dry run)" in [line["event"] for line in lines]


async def test_replicas_and_restarts_give_one_start_up_notice(broker, smtp):
    routes = {"ops": {"url": smtp.url}}
    async with notifier(broker, routes, start_up=True), notifier(broker, routes, start_up=True):
        await eventually(lambda: smtp.mails)
    async with notifier(broker, routes, start_up=True):
        await asyncio.sleep(0.5)
    (mail,) = smtp.mails
    assert mail.subject == "batchguard: started"
    assert "Cluster main (torque): observes only" in mail.text


@pytest.mark.parametrize(
    ("route", "complaint"),
    [
        ({"url": "nonsense://hunter2"}, "Apprise does not accept the URL"),
        ({"url": "http://127.0.0.1/hunter2"}, 'add via = "alertmanager"'),
        ({"url": "hunter2", "via": "alertmanager"}, "must be like http://host:9093"),
        ({"url_env": "NO_SUCH_VARIABLE"}, "NO_SUCH_VARIABLE is not set"),
        ({"url_file": "/no/such/file"}, "cannot read /no/such/file"),
    ],
)
async def test_a_bad_route_stops_the_start(broker, route, complaint):
    with pytest.raises(BatchguardError, match=f"notify.routes.ops: .*{complaint}") as raised:
        async with notifier(broker, {"ops": route}):
            pass
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("lost", [VERDICTS.name, bucket_stream("notifier")])
async def test_alerts_go_on_when_a_stream_is_deleted(broker, smtp, lost):
    async with notifier(broker, {"ops": {"url": smtp.url}}) as context:
        await publish(context, verdict("wn01", "suspect"), verdict("wn02", "suspect"))
        await eventually(lambda: smtp.mails)
        settings = (await context.bus.js.stream_info(lost)).config
        await context.bus.js.delete_stream(lost)
        await context.bus.js.add_stream(settings)
        await publish(context, verdict("wn77", "suspect"))
        await eventually(lambda: [mail for mail in smtp.mails if "wn77" in mail.text])
