import io
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from batchguard_notifier.news import Message
from batchguard_notifier.outlets import MAX_SETBACKS, AppriseOutlet, DeliveryError
from batchguard_notifier.probe import send_test
from batchguard_notifier.wording import inert
from batchguard_runtime.config import load
from batchguard_runtime.config.notify import Route


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.place = [], 200, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "markup",
    ["@everyone", "<!channel>", "<b>", "](", "http://", "www.", "*a*", "`a`", "_a_", "~a~", "||"],
)
def test_markup_and_mentions_are_made_inert(markup):
    assert markup not in inert(f"the job {markup} fails")


def test_ordinary_text_is_left_alone():
    text = "wn[01-04,07] failed 7 of 7 jobs (my_job_#), since 14:02:11."
    assert inert(text) == text


async def test_a_webhook_gets_inert_text(webhook):
    await AppriseOutlet(Route(url=f"json://{webhook.place}")).send(Message("t", "hi @all"))
    assert webhook.posts[0]["message"] == "hi \uff20all"


async def test_a_bad_address_does_not_flood_the_good_one(smtp):
    smtp.unknown = {"typo@example.org"}
    outlet = AppriseOutlet(Route(url=smtp.url_for("typo@example.org,ops@example.org")))
    for _ in range(MAX_SETBACKS):
        with pytest.raises(DeliveryError):
            await outlet.send(Message("title", "body"))
    await outlet.send(Message("title", "body"))
    assert [mail.to for mail in smtp.mails] == [["ops@example.org"]]


def test_the_probe_tries_every_route_and_shows_no_secret(
    tmp_path, smtp, webhook, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(logged := io.StringIO())])
    webhook.status = 500
    (tmp_path / "mail.url").write_text(f"{smtp.url}\r\n", "utf-8-sig")
    monkeypatch.setenv("HOOK", f"json://me:hunter2@{webhook.place}/hunter2?token=hunter2")
    (tmp_path / "config.toml").write_text(f"""
        [notify.routes]
        mail.url_file = "mail.url"
        hook.url_env = "HOOK"
        alerts = {{via = "alertmanager", url = "http://me:hunter2@{webhook.place}"}}
    """)
    config = load(tmp_path / "config.toml")
    results = dict(send_test(config))
    assert results["mail"] is None
    assert smtp.about("batchguard: test")
    assert "500" in results["hook"]
    assert "500" in results["alerts"]
    assert "hunter2" not in f"{results}{config}{logged.getvalue()}"
