from pathlib import Path

import pytest

from batchguard_events.errors import BatchguardError
from batchguard_runtime.config import load

SMALLEST = '[clusters.main]\nscheduler = "slurm"\nsource = "jobcomp.log"\n'


@pytest.fixture
def loaded(tmp_path):
    def load_text(text):
        (tmp_path / "batchguard.toml").write_text(text, newline="")
        return load(tmp_path / "batchguard.toml")

    return load_text


def test_defaults_are_safe_and_paths_are_beside_the_file(loaded, tmp_path):
    config = loaded("\ufeff" + SMALLEST.replace("slurm", "Slurm").replace("\n", "\r\n"))
    cluster = config.clusters["main"]
    assert (cluster.scheduler, cluster.drain, config.metrics.host) == ("slurm", False, "127.0.0.1")
    assert cluster.path == tmp_path / "jobcomp.log"


def test_arc_reads_its_control_directory_and_acts_through_its_batch_system(loaded):
    cluster = loaded(
        '[clusters.ce]\nscheduler = "arc"\nsource = "/arc"\nbatch_system = "slurm"\n'
        'command_prefix = "sudo -n"\n'
    ).clusters["ce"]
    assert cluster.site().control_dirs == [Path("/arc")]
    site = cluster.acting_site()
    assert (site.scheduler, site.runner.prefix) == ("slurm", ["sudo", "-n"])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (SMALLEST + "drian = true", "unknown key `drian`"),
        (SMALLEST + 'drain = "yes"', "drain"),
        (SMALLEST + 'timezone = "Mars"', "unknown time zone"),
        (SMALLEST + 'format = "csv"', "unknown format"),
        (SMALLEST + 'state_dir = "/x"', "unknown key `state_dir`"),
        (SMALLEST.replace("slurm", "cron"), "unknown scheduler"),
        (SMALLEST.replace("main", '"a.b"'), "cluster name"),
        ('[clusters.main]\nscheduler = "slurm"', "missing key `source`"),
        ('[broker]\npassword = "x"', "unknown key `password`"),
        ("state_dir = /x", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_in_one_line(loaded, text, complaint):
    with pytest.raises(BatchguardError) as raised:
        loaded(text)
    assert complaint in str(raised.value)
    assert "batchguard.toml" in str(raised.value)
    assert "\n" not in str(raised.value)
