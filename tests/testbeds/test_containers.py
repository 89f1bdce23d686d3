"""The real Dockerfile, and the demo profile's containers as compose.yaml describes them."""

import subprocess

import pytest
import yaml

from batchguard_runtime.layout import SERVICES
from batchguard_runtime.private import free_port
from tests.deploy.shipped import ROOT, Shipped, make_secrets
from tests.support.testbed import started, until

pytestmark = [pytest.mark.testbed, pytest.mark.timeout(600)]


def test_four_containers_drain_the_demo_black_hole(tmp_path):
    secrets = make_secrets(tmp_path / "secrets")
    with started("containers", namespaces=True) as bed, Shipped(tmp_path / "n", secrets) as nats:
        podman = bed.folder / "podman"
        build = "bud --pull-never --format docker --build-arg BASE=localhost/base -t batchguard"
        bed.run(bed.folder / "buildah", *build.split(), "-f", "deploy/Dockerfile", ".", cwd=ROOT)
        profiles = ["--profile", "demo", "--profile", "tools"]
        compose = yaml.safe_load(bed.run("docker-compose", *profiles, "config", cwd=ROOT))

        def run(name, how, *command):
            """On the host's loopback, in place of Compose's network."""
            service = compose["services"][name]
            env = service.get("environment", {}) | {
                "BATCHGUARD_NATS_URL": nats.url,
                "BATCHGUARD_LISTEN": f"127.0.0.1:{free_port()}",
                "ALERTMANAGER_URL": f"http://127.0.0.1:{free_port()}",
            }
            mounts = service["volumes"] + [
                f"{secrets}/{each['source']}.password:/run/secrets/{each['target']}:ro"
                for each in service.get("secrets", [])
            ]
            return bed.run(
                *(podman, "run", how, f"--name={name}", "--network=host", "--pull=never"),
                *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
                "--ulimit=host",  # podman's own defaults can be above what the machine allows
                *(f"--env={key}={value}" for key, value in env.items()),
                *(f"--volume={mount}" for mount in mounts),
                *("localhost/batchguard", *(command or service["command"])),
            )

        def healthy(name):
            check = [podman, "healthcheck", "run", name]
            return not subprocess.run(check, capture_output=True, check=False).returncode

        for name in ("actuator", "detector", "notifier", "ingest", "cluster"):
            run(name, "--detach")
        until(lambda: all(map(healthy, SERVICES)))
        until(lambda: bed.run(podman, "exec", "actuator", "ls", "/demo/closed"))
        assert "wn0007" in run("operator", "--rm", "status")
        assert bed.run(podman, "exec", "ingest", "id", "-u") == "10001\n"
        bed.run(podman, "stop", *SERVICES)
        codes = bed.run(podman, "inspect", "--format={{.State.ExitCode}}", *SERVICES)
        assert codes.split() == ["0"] * 4
