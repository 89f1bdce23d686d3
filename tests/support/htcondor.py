"""A real HTCondor pool of four two-core nodes. Import `pool` to use it as a fixture."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import pytest

from batchguard_schedulers.site import Processes, Site
from tests.support.testbed import Testbed, started, until

NODES = ["wn01.test", "wn02.test", "wn03.test", "wn04.test"]
_scripts = count()


@dataclass
class Pool(Testbed):
    nodes = NODES
    bad = "wn03.test"

    @property
    def settings(self):
        return {"scheduler": "htcondor", "source": self.epoch_history}

    @property
    def site(self):
        return Site(scheduler="htcondor", runner=Processes(self.prefix))

    @property
    def history(self):
        return self.folder / "pool/cm/spool/history"

    @property
    def epoch_history(self):
        return self.folder / "pool/cm/spool/epoch_history"

    def run_as(self, user, *argv, **how):
        become = ("setpriv", "--reuid", user, "--regid", "nogroup", "--clear-groups")
        return self.run(*become, *argv, **how)

    def submit(self, script, jobs=1, name="work", user="games", on=None, lines=()):
        """Returns the ids. `user` is any system account but root; `lines` join the submit file."""
        path = self.folder / "jobs" / f"job{time.time_ns()}-{next(_scripts)}.sh"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        description = [
            f"executable = {path}",
            f"batch_name = {name}",
            "request_memory = 64",
            "request_disk = 1M",
            *([f'requirements = Machine == "{on}"'] if on else []),
            *lines,
            f"queue {jobs}\n",
        ]
        first = self.run_as(user, "condor_submit", "-terse", "-", input="\n".join(description))
        return [f"{first.partition('.')[0]}.{process}" for process in range(jobs)]

    def submit_many(self, script, count):
        self.submit(script, count)

    def start_on(self, node, script):
        self.await_running(*self.submit(script, name="long", user="man", on=node))

    def is_on(self, node):
        return f'grep -q \'^Machine = "{node}"\' "$_CONDOR_MACHINE_AD"'

    def closed(self):
        return set(filter(self.marker, NODES))

    def queued(self, *ids):
        """JobStatus by id: 1 is idle, 2 running and 5 held."""
        rows = self.run("condor_q", "-allusers", *ids, "-af:j", "JobStatus").splitlines()
        return {job: int(status) for job, status in map(str.split, rows)}

    def await_running(self, *ids):
        until(lambda: self.queued(*ids) == dict.fromkeys(ids, 2))

    def await_gone(self, *ids, seconds=120):
        until(lambda: not self.queued(*ids), seconds)

    def marker(self, node):
        """The reason for which batchguard's attribute closes `node`, or nothing."""
        lines = self.run("condor_status", "-direct", node, "-af", "NodeClosedReason").splitlines()
        return lines[0].strip()

    def configure(self, node, *lines):
        """Gives `node` these settings in place of those of the last call, as an admin would."""
        path = self.folder / "pool" / f"{node.partition('.')[0]}.conf"
        mark = "# Changed by a test\n"
        path.write_text(path.read_text().partition(mark)[0] + mark + "\n".join([*lines, ""]))
        self.run("condor_reconfig", "-name", node, "-daemon", "startd")

    def reset(self):
        """No jobs, and no node closed through the marker."""
        self.run("condor_rm", "-all", check=False)
        self.await_gone()
        for node in filter(self.marker, NODES):
            self.run("condor_config_val", "-name", node, "-startd", "-unset", "NodeClosedReason")
            self.run("condor_reconfig", "-name", node, "-daemon", "startd")
        until(lambda: not any(map(self.marker, NODES)))

    def forget(self):
        """Also no records."""
        self.reset()
        self.run_as("condor", "truncate", "--size=0", self.epoch_history)


@contextmanager
def running_pool():
    with started("htcondor", namespaces=True) as testbed:
        yield Pool(testbed.folder)


@pytest.fixture(scope="module")
def pool():
    with running_pool() as running:
        yield running
