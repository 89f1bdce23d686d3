"""The control directory of a real A-REX, beside what ARC's own information provider sees."""

import json

import pytest

from batchguard_schedulers import state_of
from batchguard_schedulers.site import Processes, Site
from tests.support.testbed import started, until

pytestmark = [pytest.mark.testbed, pytest.mark.timeout(900)]

PROVIDER = "use GMJobsInfo; use JSON::PP; print encode_json(GMJobsInfo::get_gmjobs(shift, 0))"
# Read at different moments, rounded differently, or named for the XML dialect.
MAY_DIFFER = {"statusread", "WallTime", "CpuTime", "description", "LRMSStartTime", "LRMSEndTime"}


def submit(arc, name, script):
    path = arc.folder / "jobs" / f"{name}.xrsl"
    path.write_text(
        f'&(executable="/bin/sh")(arguments="-c" "{script}")(jobname="{name}")'
        '(stdout="out")(queue="fork")(walltime="10")'
    )
    return arc.run("arcsub", "-C", "https://ce.test:8443/arex", "-T", "arcrest", path).split()[-1]


def test_jobs_are_followed_from_start_to_finish():
    with started("arc", namespaces=True) as arc:
        control = arc.folder / "control"
        state = state_of(Site(scheduler="arc", runner=Processes(), control_dirs=[control]))
        rejections = []
        assert state.jobs() == state.finished(1, rejections.append) == []

        submit(arc, "good", "sleep 2")
        submit(arc, "bad", "exit 3")
        long = submit(arc, "long", "sleep 600")
        (start,) = until(lambda: [job for job in state.running() if job.name == "long"])
        arc.run("arckill", "--keep", long)
        until(lambda: len(state.finished(1, rejections.append)) == 3, seconds=240)

        ends = {job.name: job for job in state.finished(1, rejections.append)}
        outcomes = {name: job.outcome for name, job in ends.items()}
        assert outcomes == {"good": "ok", "bad": "failed", "long": "cancelled"}
        assert ends["good"].time - ends["good"].start >= 2
        for field in ("id", "user", "queue", "nodes", "submitted"):
            assert getattr(start, field) == getattr(ends["long"], field)
        assert start.nodes == ("ce.test",)
        assert state.running() == rejections == []

        theirs = json.loads(arc.run("perl", "-I/usr/share/arc", "-e", PROVIDER, control))
        ours = {job.id: job.details for job in state.jobs()}
        assert ours.keys() == theirs.keys()
        for job, fields in theirs.items():
            for name in fields.keys() - MAY_DIFFER:
                assert str(ours[job][name]) == str(fields[name]), name
