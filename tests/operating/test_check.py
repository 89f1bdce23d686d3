import json
import time

import pytest

from batchguard.operating import checks
from batchguard_runtime.config import load
from batchguard_runtime.private import free_port
from tests.actuator.farm import write_config
from tests.support.command import batchguard


def record(age):
    end = int(time.time() - age)
    return (
        f"{time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(end))};E;{end}.head;user=ada"
        f" jobname=a queue=batch ctime={end - 9} start={end - 5} exec_host=wn01/0 end={end}"
        " Exit_status=0\n"
    )


def test_a_sound_set_up_passes_and_changes_no_node(broker, farm, tmp_path):
    (tmp_path / "log").write_text(record(5))
    cluster = farm.cluster(source="log", acting={"protected": "wn[29-32]"})
    config = write_config(tmp_path / "config.toml", broker, {"main": cluster})
    done = batchguard("check", "--json", "--config", config)
    found = {each["check"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 0, done.stdout
    passed = {name for name, each in found.items() if each["result"] == "ok"}
    assert passed == {"config", "broker", "source", "clock", "scheduler", "limit"}
    assert "wn[31-32]" in found["protected"]["detail"]
    assert not farm.calls("drain") + farm.calls("release")


def test_every_fault_is_named_in_one_run(broker, farm, tmp_path):
    farm.fault("inspect.fail")
    config = write_config(tmp_path / "config.toml", broker, {"main": farm.cluster(source="gone")})
    route = f'notify.routes.ops.url = "json://127.0.0.1:{free_port()}"\n'
    config.write_text(config.read_text() + route)
    broker.kill()
    done = batchguard("check", "--config", config)
    assert (done.returncode, done.stderr) == (1, "batchguard: 4 checks failed\n")
    for said in "cannot reach the broker", "No such file", "server unreachable", "ops:":
        assert said in done.stdout


@pytest.mark.parametrize(
    ("ages", "extra", "results"),
    [
        ([5], "", ["ok", "ok"]),
        ([-3600], "", ["ok", "failed"]),
        ([3600], "", ["ok", "failed"]),
        ([3600], "01/02/2027 10:00:00;Q;9.head;queue=batch\n", ["ok", "ok"]),
        (range(5000, 0, -1), "", ["ok", "ok"]),
        ([], "", ["warning"]),
        ([], "not a log\n", ["failed"]),
    ],
)
def test_the_source_and_its_clock(farm, tmp_path, ages, extra, results):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "20270102").write_text("".join(map(record, ages)) + extra)
    config = write_config(tmp_path / "config.toml", None, {"main": farm.cluster(source="logs")})
    cluster = load(config).clusters["main"]
    assert [result for _, result, _ in checks.source(cluster, None)] == results
