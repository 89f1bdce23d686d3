"""A real Alertmanager receives our alerts, routes them to its receivers and resolves them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from batchguard_notifier import alertmanager
from batchguard_notifier.probe import send_test
from batchguard_notifier.service import serve
from batchguard_runtime.private import free_port
from tests.notifier.findings import action, notice, verdict
from tests.support.broker import broker, eventually, serving  # noqa: F401
from tests.support.testbed import started

pytestmark = pytest.mark.testbed


@pytest.fixture
def receivers():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            for alert in body["alerts"]:
                server.told[body["receiver"], alert["labels"]["alertname"], alert["status"]] = alert
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.told = {}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def real(receivers):
    hook = [{"url": f"http://127.0.0.1:{receivers.server_port}"}]
    config = {
        "route": {
            "receiver": "tickets", "group_by": ["alertname"],
            "group_wait": "0s", "group_interval": "1s",
            "routes": [{"receiver": "pager", "matchers": ["severity=critical"]}],
        },
        "receivers": [{"name": name, "webhook_configs": hook} for name in ("tickets", "pager")],
    }  # fmt: skip
    ports = {"ALERT_PORT": str(free_port()), "PROM_PORT": str(free_port())}
    with started("prometheus", ALERT_CONFIG=json.dumps(config), **ports):
        yield f"http://127.0.0.1:{ports['ALERT_PORT']}"


async def test_an_alert_is_routed_kept_firing_and_resolved(broker, real, receivers, monkeypatch):  # noqa: F811
    monkeypatch.setattr(alertmanager, "REPEAT", 1)
    config = broker.config(notify={"routes": {"am": {"via": "alertmanager", "url": real}}})
    told = receivers.told

    async def updated():
        async with httpx.AsyncClient(base_url=real) as client:
            answer = await client.get(alertmanager.PATH, params={"filter": "node=wn03"})
        return max((alert["updatedAt"] for alert in answer.json()), default="")

    async with serving(serve, config, "notifier") as context:
        for event in verdict(), action(), notice(), verdict("old", at=5):
            await context.bus.publish(event)
        alert = await eventually(lambda: told.get(("pager", "BatchguardBlackHole", "firing")))
    assert alert["labels"].items() >= {"cluster": "main", "node": "wn03", "kind": "fast"}.items()
    assert alert["annotations"]["summary"] == "wn03 is a black hole (drained)"

    async with serving(serve, config, "notifier") as context:
        for _ in range(2):  # after a restart, and again
            before = await updated()

            async def refreshed(before=before):
                return await updated() > before

            await eventually(refreshed)
        assert ("pager", "BatchguardBlackHole", "resolved") not in told
        await context.bus.publish(action(action="release"))
        await eventually(lambda: ("pager", "BatchguardBlackHole", "resolved") in told)
    assert not await updated()

    assert send_test(config) == [("am", None)]
    await eventually(lambda: ("tickets", "BatchguardTest", "firing") in told)
    assert ("tickets", "BatchguardSilentSource", "firing") in told
    assert len(told) == 4
