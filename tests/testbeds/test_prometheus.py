"""The dashboard's queries, on a real Prometheus that scrapes the demo."""

import json
import subprocess

import httpx
import pytest

from batchguard_runtime.private import free_port
from tests.deploy.shipped import DEPLOY
from tests.support.services import Service, without_schedulers
from tests.support.testbed import started, until

pytestmark = pytest.mark.testbed


def test_every_query_of_the_dashboard_returns_data(tmp_path):
    panels = json.loads((DEPLOY / "grafana/batchguard.json").read_text())["panels"]
    waiting = {target["expr"] for panel in panels for target in panel["targets"]}
    ports = {"ALERT_PORT": str(free_port()), "PROM_PORT": str(free_port())}

    def values(query):
        query = query.replace("$cluster", "demo").replace("$__rate_interval", "1m")
        url = f"http://127.0.0.1:{ports['PROM_PORT']}/api/v1/query"
        answer = httpx.get(url, params={"query": query}, trust_env=False).raise_for_status()
        return {each["value"][1] for each in answer.json()["data"]["result"]} - {"NaN"}

    def all_answered():
        waiting.difference_update([query for query in waiting if values(query)])
        print("without data:", waiting)
        return not waiting

    with started("prometheus", **ports) as bed:
        env = without_schedulers(PATH="/usr/bin:/bin")
        demo = Service(["demo", "--keep-running"], tmp_path / "demo", env, stdin=subprocess.DEVNULL)
        try:
            targets = [{"targets": [f"127.0.0.1:{demo.port}"]}]
            (bed.folder / "targets/demo.json").write_text(json.dumps(targets))
            until(all_answered, 120)
            assert until(lambda: values("batchguard_drained_nodes > 0")) == {"1"}
            rules = (DEPLOY / "prometheus/rules.yml").read_text()
            missing = rules.split("expr: |")[1].split("for:")[0]
            assert not values(missing), "BatchguardServiceMissing would fire"
        finally:
            demo.stop()
