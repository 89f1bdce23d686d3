"""Installed outside the checkout. It downloads the dependencies, so it runs with the testbeds."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from batchguard_runtime.private import server_program

pytestmark = pytest.mark.testbed
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_scan_and_demo_work(tmp_path, monkeypatch, origin):
    monkeypatch.setenv("BATCHGUARD_NATS_SERVER", server_program())  # it may be only in our .venv

    def run(*argv):
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pip, source = [sys.executable, "-m", "pip"], f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    run(*pip, "--python", "env/bin/python", "install", "--no-compile", source)
    shutil.copy(ROOT / "examples/torque.log", tmp_path)

    found = run("env/bin/batchguard", "scan", "torque.log", "--html", "report.html")
    assert "wn0007.example.org is a black hole" in found
    assert "wn0007" in (tmp_path / "report.html").read_text()
    assert "Drained within" in run("env/bin/batchguard", "demo")
