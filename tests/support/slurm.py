"""A real four-node Slurm cluster, and jobs to give it."""

import pwd
import socket
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from batchguard_schedulers.site import Processes, Site
from tests.support.testbed import Testbed, started, until

NODES = ("wn01", "wn02", "wn03", "wn04")
USERS = ("nobody", "daemon", "games")


def as_user(user):
    account = pwd.getpwnam(user)
    return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]


def fails_on(node, seconds=10):
    """A job script for which `node` is a black hole."""
    return f'[ "$SLURMD_NODENAME" != {node} ] && sleep {seconds}'


@dataclass
class Slurm(Testbed):
    @property
    def jobcomp(self):
        return self.folder / "jobcomp.log"

    def site(self, *prefix, **settings):
        return Site(scheduler="slurm", runner=Processes([*self.prefix, *prefix]), **settings)

    def submit(self, script, *options, user="nobody"):
        """The id of a new job."""
        argv = "sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script
        return self.run(*as_user(user), *argv, cwd=self.folder / "jobs").strip()

    def submit_many(self, count, script, *options, users=USERS):
        return [self.submit(script, *options, user=users[n % len(users)]) for n in range(count)]

    def update(self, node, *settings):
        self.run("scontrol", "update", f"nodename={node}", *settings)

    def node_state(self, node):
        """From the whole listing: asked for one node, Slurm can give a stale allocation."""
        lines = self.run("sinfo", "-h", "-N", "-o", "%N %T").splitlines()
        return dict(map(str.split, lines))[node]

    def states(self, job):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").split()

    def node_of(self, job):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%N").strip()

    def wait_until_running(self, *jobs):
        until(lambda: all("RUNNING" in self.states(job) for job in jobs))

    def wait_until_empty(self, seconds=120):
        until(lambda: not self.run("squeue", "-h", "-a"), seconds)

    def reset(self):
        """No jobs, and every node in service."""
        if jobs := set(self.run("squeue", "-h", "-a", "-o", "%F").split()):
            self.run("scancel", *jobs, check=False)
        for node in NODES:
            if self.node_state(node).startswith(("down", "drain")):
                self.update(node, "state=resume")
        self.wait_until_empty()
        until(lambda: all(self.node_state(node) == "idle" for node in NODES))


def _free_ports(count=6):
    for base in range(16820, 17820, 10):
        with ExitStack() as held:
            try:
                for port in range(base, base + count):
                    held.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError:
                continue
            return base
    raise AssertionError("no free ports for Slurm")


@contextmanager
def slurm_cluster(accounting=True):
    """For a fixture. Without `accounting` there is no slurmdbd, and so no sacct."""
    env = {"SLURM_DBD": str(int(accounting)), "SLURM_PORT_BASE": str(_free_ports())}
    with started("slurm", SLURM_GATHER="linux", **env) as testbed:
        yield Slurm(testbed.folder)
