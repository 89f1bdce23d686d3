"""A real Grid Engine with four hosts of two slots (wn01 to wn04, queue all.q), and its users."""

import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from batchguard_schedulers.site import Processes, Site
from tests.support.testbed import SCRIPTS, Testbed, started, until

NODES = ("wn01", "wn02", "wn03", "wn04")


@dataclass
class GridEngine(Testbed):
    nodes = NODES
    bad = "wn03"

    @property
    def settings(self):
        return {"scheduler": "gridengine", "source": self.accounting}

    @property
    def env(self):
        """For a batchguard that reads the schedule from outside the testbed's prefix."""
        return {"SGE_ROOT": str(self.folder / "root"), "SGE_CELL": "default"}

    @property
    def common(self):
        return self.folder / "root" / "default" / "common"

    @property
    def accounting(self):
        return self.common / "accounting"

    @property
    def site(self):
        return Site(scheduler="gridengine", runner=Processes(self.prefix))

    def start(self):
        """Start again whatever has been stopped."""
        subprocess.run([SCRIPTS / "gridengine.sh", "up", self.folder], check=True)

    def as_user(self, *argv, user="nobody"):
        return self.run("setpriv", "--reuid", user, "--regid", "nogroup", "--clear-groups", *argv)

    def submit(self, script, *options, user="nobody"):
        """Submit shell text, which finds its host in $HOSTNAME. Returns the job number."""
        path = self.folder / "jobs" / f"job-{time.monotonic_ns()}"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        qsub = ["qsub", "-terse", "-N", "work", "-o", "/dev/null", "-j", "y", "-wd", path.parent]
        return self.as_user(*qsub, *options, path, user=user).split()[-1].partition(".")[0]

    def submit_many(self, script, count):
        self.submit(script, "-t", f"1-{count}")

    def start_on(self, node, script):
        running = self.count("r")
        self.submit(script, "-N", "long", "-q", f"all.q@{node}")
        until(lambda: self.count("r") > running)

    def is_on(self, node):
        return f'[ "$HOSTNAME" = {node} ]'

    def closed(self):
        return {instance.partition("@")[2] for instance in self.disabled()}

    def load(self, option, **settings):
        """Hand qconf an object as a file, as in `load("-Ahgrp", group_name=..., hostlist=...)`."""
        path = self.folder / "global"  # the name that -Mconf needs; the others take any
        path.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        self.run("qconf", option, path)

    def like(self, *show):
        """The settings that `qconf *show` prints."""
        lines = self.run("qconf", *show).replace("\\\n", "").splitlines()
        return dict(line.split(None, 1) for line in lines if line[:1].isalpha())

    def add_queue(self, name, **settings):
        self.load("-Aq", **{**self.like("-sq", "all.q"), "qname": name, **settings})

    def add_project(self, name):
        self.load("-Aprj", name=name, oticket=0, fshare=0, acl="NONE", xacl="NONE")

    def flush_every(self, seconds):
        """How often qmaster writes the accounting file. Its default is 15 s."""
        params = f"accounting=true reporting=false flush_time=00:00:{seconds:02d}"
        self.load("-Mconf", **{**self.like("-sconf"), "reporting_params": params})

    def disabled(self):
        return set(self.run("qselect", "-qs", "d", check=False).split())

    def count(self, states="prs"):
        """How many lines of jobs qstat shows in these states."""
        return len(self.run("qstat", "-u", "*", "-s", states).splitlines()[2:])

    def clear(self):
        """No jobs, and every queue instance open."""
        self.run("qdel", "-u", "*", check=False)
        until(lambda: not self.count())
        self.run("qmod", "-e", "*")
        self.run("qmod", "-cq", "*")

    def forget(self):
        """Also no records. The last job's own shows that qmaster has written all others."""
        self.clear()
        last = f":last:{self.submit('true', '-N', 'last')}:"
        until(lambda: self.accounting.exists() and last in self.accounting.read_text())
        self.accounting.write_text("")


@contextmanager
def running_gridengine():
    with started("gridengine", namespaces=True) as testbed:
        yield GridEngine(testbed.folder)


@pytest.fixture(scope="module", name="gridengine")
def gridengine_fixture():
    """Import this name into a test module to have `gridengine` there."""
    with running_gridengine() as cluster:
        yield cluster
