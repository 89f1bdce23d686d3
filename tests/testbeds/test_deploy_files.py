"""Each file in deploy/, before the program that has to accept it."""

import re
import shutil
import sys

import pytest
import yaml

from batchguard_runtime.layout import SERVICES
from tests.deploy.shipped import DEPLOY, ROOT
from tests.support.testbed import started

pytestmark = pytest.mark.testbed


@pytest.fixture(scope="module")
def tools():
    with started("linters") as bed:
        yield bed


def test_compose_publishes_on_loopback_only(tools):
    services = yaml.safe_load(tools.run("docker-compose", "config", cwd=ROOT))["services"]
    ports = [str(port) for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 3
    assert all("127.0.0.1" in port for port in ports)


def test_every_alert_rule_passes_its_test(tools):
    cases = ROOT / "tests/deploy/rules_test.yml"
    tools.run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    tools.run("promtool", "test", "rules", cases)
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/rules.yml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", cases.read_text()))


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=BatchguardBlackHole severity=critical", "on-call"),
        ("alertname=BatchguardSuspectNode severity=warning", "operators"),
        ("alertname=BatchguardBrokenWorkload severity=info", "user-support"),
    ],
)
def test_alerts_are_routed(tools, labels, receiver):
    config = f"--config.file={DEPLOY}/prometheus/alertmanager.yml"
    routed = tools.run("amtool", "config", "routes", "test", config, *labels.split())
    assert routed.strip() == receiver


def test_systemd_accepts_the_units(tools, tmp_path):
    folder = shutil.copytree(DEPLOY / "systemd", tmp_path / "units")
    unit, extra = folder / "batchguard@.service", folder / "batchguard@actuator.service.d"
    unit.write_text(unit.read_text().replace("/opt/batchguard/bin/batchguard", sys.executable))
    extra.mkdir()
    shutil.copy(folder / "setuid.conf", extra)
    for name in (*SERVICES, "run"):
        verify = 'systemd-analyze verify "$0" 2>&1'
        assert "batchguard" not in tools.run(
            "sh", "-c", verify, folder / f"batchguard@{name}.service"
        )
    tools.run("systemd-analyze", "security", "--offline=yes", "--threshold=25", unit)
