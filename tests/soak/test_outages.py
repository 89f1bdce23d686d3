"""One fault at a time. The broker's five minutes away pass while the other tests here run."""

import errno
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from batchguard_runtime.layout import ACTIONS, JOBS, NOTICES, VERDICTS, key_subject
from tests.soak.site import SmallSite, wait_for
from tests.support.broker import Broker
from tests.support.command import batchguard

pytestmark = [pytest.mark.soak, pytest.mark.timeout(600)]

AWAY = 300
JUNK = [
    b"",
    b"\xff\xfe\0",
    b"null",
    b'{"type": "node-verdict", "cluster": "main", "node": ',
    b'{"type": "job-finished", "id": 5}\n{"type": "node-action"}\n{"type": "notice"}',
    b'{"type": "notice", "version": "two"}',
    b"[" * 900_000,
]


@contextmanager
def proven(folder, broker, replicas=1):
    """A site that has dealt with one black hole."""
    with SmallSite(folder, broker, replicas) as site:
        site.start_all()
        site.episode()
        site.check()
        yield site


@pytest.fixture(scope="module", autouse=True)
def deserted(tmp_path_factory):
    """A site whose broker is gone, and since when."""
    folder = tmp_path_factory.mktemp("deserted")
    with Broker(folder / "broker") as broker, proven(folder, broker) as site:
        broker.kill()
        yield site, time.monotonic()


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = [shutil.which("mount") or "false", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        (disk / "filler").write_bytes(bytes(9 << 20))
    yield
    (disk / "filler").unlink()


def test_a_full_disk_under_the_broker(tmp_path):
    with (
        small_disk(tmp_path / "disk") as disk,
        Broker(tmp_path / "broker", store=disk) as broker,
        proven(tmp_path, broker) as site,
    ):
        with filled(disk):
            site.episode()
            wait_for(lambda: not site.services["ingest", 0].healthy())
        broker.restart()  # NATS hangs, or leaves JetStream off, until then
        site.episode()
        site.check()
        assert set(site.alerts().values()) == {1}


def test_a_full_disk_under_state_dir(tmp_path):
    with small_disk(tmp_path / "state") as disk, proven(tmp_path, None) as site:
        (run,) = site.services.values()
        with filled(disk):
            site.episode()
            wait_for(lambda: run.logged("nats-server died: starting it again"))
        site.episode()
        site.check()
        assert run.stop() == 0
        with filled(disk):
            refused = batchguard("run", "-c", site.deployment.file, timeout=60)
        assert refused.returncode == 1
        assert refused.stderr.endswith("No space left on device\n")
        assert "Traceback" not in refused.stderr
        site.start_all()
        site.check()


def test_a_full_disk_under_the_logs_of_the_services(tmp_path):
    with Broker(tmp_path / "broker") as broker, SmallSite(tmp_path, broker) as site:
        for number, (role, _) in enumerate(site.places):
            (tmp_path / f"{role}-{number}.err").symlink_to("/dev/full")
        site.start_all()
        site.episode()
        site.check()


def test_junk_on_every_subject(tmp_path):
    subjects = [stream.subject("main") for stream in (JOBS, ACTIONS, NOTICES)]
    subjects += [f"batchguard.main.verdicts.{state}" for state in ("black-hole", "junk")]
    values = {
        "ingest": ["leases", "progress.main", "status.main"],
        "detector": ["leases", "checkpoint.main"],
        "notifier": ["leases", "bulletins"],
    }

    async def litter(bus):
        for subject in subjects:
            for data in [*JUNK, b'{"version": 99}']:
                await bus.send(subject, data, {"Batchguard-Position": "e30="})
        for owner, keys in values.items():
            for key in keys:
                await bus.send(key_subject(owner, key), JUNK[3])

    with Broker(tmp_path / "broker") as broker, proven(tmp_path, broker) as site:
        site.ask(litter)
        site.episode()
        site.check()
        for role, stream in ("detector", JOBS), ("actuator", VERDICTS), ("notifier", NOTICES):
            (service,) = site.replicas(role)
            assert service.metric("batchguard_unreadable_messages_total", stream=stream.kind) >= 7
        site.ask(litter)
        for place in site.places:
            site.services[place].kill()
        site.start_all()
        site.episode()
        site.check()


def test_replicas_do_all_once_and_a_spare_detector_takes_over_in_15_s(tmp_path):
    with Broker(tmp_path / "broker") as broker, proven(tmp_path, broker, replicas=2) as site:
        holder, spare = sorted(site.replicas("detector"), key=lambda d: not d.logged("took over"))
        holder.freeze()  # the slow case: a death on the same machine is seen at once
        frozen = time.monotonic()
        site.episode()
        wait_for(lambda: spare.logged("verdict"))
        took = time.monotonic() - frozen
        assert took < 15
        print(f"the spare's first verdict came after {took:.1f} s")
        given = holder.logged("verdict")
        holder.wake()
        site.episode()
        site.check()
        assert holder.logged("verdict") == given
        assert set(site.alerts().values()) == {1}


def test_a_broker_that_was_away_for_five_minutes(deserted):
    site, since = deserted
    site.log("main").rename(site.folder / "main.log.1")
    site.skip_to_the_present()
    site.episode()
    time.sleep(max(0, since + AWAY - time.monotonic()))
    assert not any(service.healthy() for service in site.services.values())
    site.broker.start()
    site.episode()
    site.check()
    assert set(site.alerts().values()) == {1}
