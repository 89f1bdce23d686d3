"""A real four-node Slurm cluster, and jobs to give it."""

import pwd
import socket
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice

from batchguard_schedulers.site import Processes, Site
from tests.support.testbed import Testbed, started, until

NODES = ("wn01", "wn02", "wn03", "wn04")
USERS = ("nobody", "daemon", "games")


def as_user(user):
    account = pwd.getpwnam(user)
    return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]


def imitation(job_id, node, user="games", start=None, seconds=0, state="FAILED"):
    """A job name that ends its own record and adds a whole one."""
    start = start or int(time.time())
    began, ended = (time.strftime("%FT%T", time.localtime(at)) for at in (start, start + seconds))
    return (
        f"x\nJobId={job_id} UserId={user}(5) GroupId=games(60) Name=work JobState={state}"
        f" Partition=batch TimeLimit=60 StartTime={began} EndTime={ended} NodeList={node}"
        " NodeCnt=1 ProcCnt=1 WorkDir=/ ReservationName= Tres= Account= QOS= WcKey= Cluster="
        f" SubmitTime={began} EligibleTime={began} DerivedExitCode=0:0"
        f" ExitCode={int(state == 'FAILED')}:0 \n"
    )


@dataclass
class Slurm(Testbed):
    nodes = NODES
    bad = "wn03"

    @property
    def settings(self):
        return {"scheduler": "slurm", "source": self.jobcomp}

    @property
    def jobcomp(self):
        return self.folder / "jobcomp.log"

    def site(self, *prefix, **settings):
        return Site(scheduler="slurm", runner=Processes([*self.prefix, *prefix]), **settings)

    def submit(self, script, *options, user="nobody"):
        """The id of a new job."""
        argv = "sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script
        return self.run(*as_user(user), *argv, cwd=self.folder / "jobs").strip()

    def submit_many(self, script, count, users=()):
        """One array, or with `users` so many single jobs, theirs in turn."""
        for user in islice(cycle(users), count):
            self.submit(script, user=user)
        if not users:
            self.submit(script, f"--array=1-{count}")

    def start_on(self, node, script):
        self.wait_until_running(self.submit(script, "-w", node, "-J", "long", user="man"))

    def is_on(self, node):
        return f'[ "$SLURMD_NODENAME" = {node} ]'

    def closed(self):
        return set(self.reasons())

    def reasons(self):
        lines = self.run("sinfo", "-h", "-N", "-R", "-o", "%N %E").splitlines()
        return dict(line.split(" ", 1) for line in lines)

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
