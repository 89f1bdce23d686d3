"""Services as separate processes, and the pieces of a site that they talk to.

with Deployment(tmp_path, broker, config_text) as site:
    ingest = site.start("ingest")
    ingest.kill()
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from email import message_from_bytes, policy

import httpx
from aiosmtpd.controller import Controller
from prometheus_client.parser import text_string_to_metric_families

from batchguard_runtime.config import load
from batchguard_runtime.private import server_program
from batchguard_simulation.model import Run
from tests.support.broker import BrokerCluster, free_port
from tests.support.command import BATCHGUARD


def without_schedulers(**more):
    """An environment in which a scheduler that is installed on this machine cannot be asked."""
    return {**os.environ, "PATH": os.devnull, "BATCHGUARD_NATS_SERVER": server_program(), **more}


class Service:
    def __init__(self, argv, output, env, **how):
        self.port = free_port()
        self.stdout, self.stderr = output.with_suffix(".out"), output.with_suffix(".err")
        with self.stdout.open("w") as out, self.stderr.open("w") as err:
            argv = [*BATCHGUARD, *map(str, argv), "--listen", str(self.port)]
            self.process = subprocess.Popen(argv, stdout=out, stderr=err, env=env, **how)

    def get(self, path):
        """None until it listens."""
        assert self.process.poll() is None, self.last_words()
        try:
            return httpx.get(f"http://127.0.0.1:{self.port}{path}", trust_env=False, verify=False)
        except httpx.TransportError:
            return None

    def last_words(self):
        return self.stderr.read_text()[-2000:] if self.stderr.is_file() else ""

    def healthy(self):
        return (answer := self.get("/health")) is not None and answer.status_code == 200

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        answer = self.get("/metrics")
        return sum(
            sample.value
            for family in text_string_to_metric_families(answer.text if answer else "")
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def logged(self, event):
        lines = map(json.loads, self.stderr.read_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def printed(self):
        return [json.loads(line) for line in self.stdout.read_text().split("\n")[:-1]]

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Its exit status after SIGTERM."""
        self.process.terminate()
        return self.process.wait(20)


class Deployment:
    """One config file, and a `bin` folder that is the whole of the services' PATH."""

    def __init__(self, folder, broker, config):
        self.folder = folder
        self.file = folder / "batchguard.toml"
        url = f'\n[broker]\nurl = "{broker.url}"\n' if broker else ""
        if isinstance(broker, BrokerCluster):
            url += "replicas = 3\n"
        self.file.write_text(f'state_dir = "state"\n{config}{url}')
        self.config = load(self.file)
        self.bin = folder / "bin"
        self.bin.mkdir(exist_ok=True)
        self.env = without_schedulers(PATH=str(self.bin))
        self.services = []

    def start(self, *argv, env=(), **how):
        output = self.folder / f"{argv[0]}-{len(self.services)}"
        env = {**self.env, "BATCHGUARD_CONFIG": str(self.file), **dict(env)}
        self.services.append(Service(argv, output, env, **how))
        return self.services[-1]

    def install(self, name, python):
        (self.bin / name).write_text(f"#!{sys.executable} -IS\n{python}")
        (self.bin / name).chmod(0o755)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for service in self.services:
            service.kill()


PBSNODES = """
import json, sys
from pathlib import Path
from xml.sax.saxutils import escape

here, words = Path(__file__).parent, sys.argv[1:]
names = (here / "nodes").read_text().split()
if "-o" in words or "-c" in words:
    with (here / "changes").open("a") as changes:
        print(json.dumps(words), file=changes)
    closed = here / f"{words[-1]}.closed"
    closed.write_text(words[words.index("-N") + 1]) if "-o" in words else closed.unlink()
else:
    print("<Data>", end="")
    for name in [words[-1]] if words and words[-1] in names else names:
        closed = here / f"{name}.closed"
        state = "offline" if closed.exists() else "free"
        note = f"<note>{escape(closed.read_text())}</note>" if closed.exists() else ""
        print(f"<Node><name>{name}</name><state>{state}</state><np>4</np>{note}</Node>", end="")
    print("</Data>")
"""
QSTAT = r"""
import sys

if "-Q" in sys.argv:
    print("Queue: batch\n queue_type = Execution\n enabled = True\n started = True")
"""


class FakeTorque:
    """Stands in for Torque's client commands, which cannot be installed where the tests run."""

    def __init__(self, deployment, nodes):
        self.folder = deployment.bin
        (self.folder / "nodes").write_text("\n".join(nodes))
        (self.folder / "changes").touch()
        deployment.install("pbsnodes", PBSNODES)
        deployment.install("qstat", QSTAT)

    def changes(self):
        return [json.loads(line) for line in (self.folder / "changes").read_text().splitlines()]


@contextmanager
def mail_server():
    """Gives its port, and the list that the messages are added to."""
    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            messages.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    controller.start()
    try:
        yield controller.port, messages
    finally:
        controller.stop()


NODES = [f"wn{number:02d}" for number in range(1, 13)]


def black_hole(bad="wn03", end=None, first_number=1):
    """Twenty minutes of good work on NODES, in the last three of which `bad` kills every job."""
    end = int(end or time.time())
    onset, runs = end - 180, []
    for index, node in enumerate(NODES):
        for slot in range(2):
            start = end - 1200 + index + 30 * slot
            while True:
                killed = node == bad and start >= onset
                length = 3 if killed else 60
                if start + length > end:
                    break
                number = first_number + len(runs)
                user = f"user{(number + slot) % 3}"
                work = user, "sim", "batch", (node,), end - 1300
                runs.append(Run(number, *work, start, start + length, int(killed), 3600))
                start += length + 1
    return sorted(runs, key=lambda run: run.end)


def append(path, lines):
    with path.open("a") as file:
        file.writelines(lines)
