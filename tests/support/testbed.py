"""Real schedulers and servers, installed and started by the scripts in tests/testbeds/scripts."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent.parent / "testbeds" / "scripts"


def until(condition, seconds=90):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.2)
    return value


@dataclass
class Testbed:
    __test__ = False

    folder: Path

    @property
    def prefix(self):
        """The words that make a client command reach this testbed."""
        return [str(self.folder / "run")]

    def run(self, *argv, check=True, **how):
        done = subprocess.run(
            [*self.prefix, *map(str, argv)], capture_output=True, text=True, check=False, **how
        )
        assert not (check and done.returncode), done.stderr or done.stdout
        return done.stdout


@contextmanager
def started(name, namespaces=False, **env):
    """Skips only where the machine cannot run it; a testbed that fails to start is a failure."""
    if os.geteuid() or not shutil.which("apt-get"):
        pytest.skip(f"installing and starting {name} needs root on Debian")
    if namespaces and subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip(f"{name} runs in network namespaces, which need CAP_SYS_ADMIN")
    # Short and open to all: it holds sockets, and jobs run as ordinary users.
    folder = Path(tempfile.mkdtemp(prefix=f"bg-{name}-", dir="/var/tmp"))
    folder.chmod(0o755)
    script, env = SCRIPTS / f"{name}.sh", {**os.environ, **env}
    try:
        subprocess.run([script, "up", folder], check=True, env=env)
        yield Testbed(folder)
    finally:
        subprocess.run([script, "down", folder], check=True, env=env)
    shutil.rmtree(folder)
