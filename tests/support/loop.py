"""batchguard on a real scheduler, started and asked as an operator would."""

import json
import os
import re
import shlex
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.command import batchguard, events
from tests.support.services import Service
from tests.support.testbed import until

JOBS = 200
MOST_LOST = 20
GOOD_SLOTS = 6
_CHANGE = re.compile(r"scontrol update|qmod|condor_(config_val|reconfig)")


@dataclass
class Guard:
    config: Path
    service: Service

    def __call__(self, *command):
        return batchguard(*command, "--config", self.config)

    def ask(self, *command):
        return events(*command, "--config", self.config)

    def status(self):
        [status] = self.ask("status")
        return status

    def printed(self, kind, **fields):
        assert self.service.process.poll() is None, self.service.stderr.read_text()
        wanted = {"type": kind, **fields}.items()
        return [event for event in self.service.printed() if wanted <= event.items()]

    def convicted(self):
        return {verdict["node"] for verdict in self.printed("node-verdict", state="black-hole")}

    def await_action(self, **fields):
        return until(lambda: self.printed("node-action", **fields))[0]

    def await_jobs(self, count):
        until(lambda: self.service.metric("batchguard_jobs_total") >= count)

    def changes(self):
        """The commands that it has run to change the scheduler."""
        commands = self.config.with_name("commands").read_text().splitlines()
        return list(filter(_CHANGE.match, commands))


@contextmanager
def guarding(testbed, folder, acting=(), **cluster):
    """`batchguard run`, with these keys under [clusters.main] and defaults for the rest.

    The testbed gives the scheduler and the source, and its commands are noted on their way.
    """
    folder.mkdir(exist_ok=True)
    prefix, config = folder / "prefix", folder / "batchguard.toml"
    note = f'echo "$*" >>{shlex.quote(str(folder / "commands"))}'
    prefix.write_text(f'#!/bin/sh\n{note}\nexec {shlex.join(testbed.prefix)} "$@"\n')
    prefix.chmod(0o755)
    keys = {**testbed.settings, "command_prefix": [prefix], **cluster}
    keys.update({f"acting.{key}": value for key, value in dict(acting).items()})
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items()]
    config.write_text("\n".join(['state_dir = "state"', "[clusters.main]", *lines, ""]))
    service = Service(["run", "--json", "--config", config], folder / "run", os.environ)
    try:
        until(service.healthy)
        yield Guard(config, service)
    finally:
        stopped = service.stop()
    assert stopped == 0, service.stderr.read_text()


class Diary:
    """Times that jobs note themselves, so that no count depends on batchguard's readers."""

    def __init__(self, testbed, name):
        self.path = testbed.folder / "jobs" / f"{name}-{time.monotonic_ns()}"
        self.path.touch()
        self.path.chmod(0o666)
        self.note = f"date +%s.%N >>{self.path}"

    def times(self):
        return sorted(map(float, self.path.read_text().split()))

    def __len__(self):
        return len(self.times())


class Flood:
    """Jobs that ask for no host, and that die at once on the testbed's bad one."""

    def __init__(self, testbed, seconds=10, **how):
        self.lost, self.done = Diary(testbed, "lost"), Diary(testbed, "done")
        dying = f"if {testbed.is_on(testbed.bad)}; then {self.lost.note}; exit 1; fi"
        testbed.submit_many(f"{dying}; sleep {seconds}; {self.done.note}", JOBS, **how)

    def await_outcome(self):
        """The good nodes have finished jobs, and the bad one has taken none for a while."""
        until(lambda: len(self.done) >= GOOD_SLOTS and time.time() > self.lost.times()[-1] + 5)


def stop_black_hole(testbed, guard, **how):
    """The flood, once batchguard has drained the bad node and no other."""
    flood = Flood(testbed, **how)
    action = guard.await_action()
    assert (action["node"], action["action"], action["result"]) == (testbed.bad, "drain", "done")
    flood.await_outcome()
    assert testbed.closed() == guard.convicted() == {testbed.bad}
    return flood


def operate(testbed, guard):
    """A drain beside a running job, and the operator's commands up to the release."""
    bad, finished = testbed.bad, Diary(testbed, "finished")
    gate = finished.path.with_suffix(".go")
    testbed.start_on(bad, f"until [ -e {gate} ]; do sleep 1; done; {finished.note}")
    time.sleep(2)  # a job that began with the victims, and lives, would speak for the node
    flood = stop_black_hole(testbed, guard)
    assert not finished
    gate.touch()
    until(lambda: finished)

    status = guard.status()
    assert [entry["node"] for entry in status["drained"]] == [bad]
    assert (status["remaining"], status["refused"], status["source"]["rejected"]) == (0, [], 0)
    explained = guard("explain", bad).stdout
    assert f"{bad} is a black hole" in explained
    assert status["drained"][0]["reason"].partition(":")[0] in explained
    checked = guard.ask("check")
    assert [each["check"] for each in checked if each["result"] != "ok"] == ["notification"]

    lost = len(flood.lost)
    assert guard("pause").returncode == 0  # the node is still bad, and would be drained again
    released = guard("release", bad.partition(".")[0])
    assert released.returncode == 0, released.stderr
    assert not testbed.closed()
    assert guard.status()["drained"] == []
    until(lambda: len(flood.lost) > lost)


def observe_only(testbed, guard):
    """The flood, under `drain = false`."""
    flood = Flood(testbed)
    action = guard.await_action()
    assert (action["node"], action["result"], action["unchecked"]) == (testbed.bad, "dry-run", [])
    guard("release", testbed.bad)
    assert not guard.changes()
    assert not testbed.closed()
    return flood


def come_second(testbed, guard, admin_drains):
    """An admin closes the bad node while batchguard is held up, and so before its verdict."""
    time.sleep(2)  # for its first look at the running jobs
    guard.service.freeze()
    try:
        flood = Flood(testbed, seconds=120)
        # Victims that all start within one second are one event, and prove nothing.
        until(lambda: len(lost := flood.lost.times()) >= 8 and lost[-1] - lost[0] > 2)
        admin_drains()
    finally:
        guard.service.wake()
    action = guard.await_action()
    assert (action["node"], action["cause"]) == (testbed.bad, "not-ours")
    assert guard("release", testbed.bad).returncode == 1
    assert not guard.changes()


def run_broken_work(testbed, guard):
    """Jobs that fail anywhere. The other nodes are full at first, so one takes them all."""
    before = guard.service.metric("batchguard_jobs_total")
    gate, failed = testbed.folder / "jobs" / f"go-{time.monotonic_ns()}", Diary(testbed, "failed")
    for node in testbed.nodes:
        for _ in range(2 * (node != testbed.bad)):
            testbed.start_on(node, f"until [ -e {gate} ]; do sleep 1; done")
    testbed.submit_many(f"{failed.note}; exit 1", JOBS)
    until(lambda: len(failed) > MOST_LOST and time.time() > failed.times()[0] + 8)
    gate.touch()
    guard.await_jobs(before + JOBS)
    assert not guard.convicted()
    assert not guard.changes()
    assert not testbed.closed()
