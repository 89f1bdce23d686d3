import re

from prometheus_client import REGISTRY

from batchguard.operating.standing import status_of
from batchguard_actuator.ledger import Pause
from tests.actuator.farm import Farm
from tests.actuator.stage import acting
from tests.support.broker import eventually


def metric(name, **labels):
    return REGISTRY.get_sample_value(f"batchguard_{name}", {"cluster": "main", **labels}) or 0


async def test_a_black_hole_is_drained_once_with_its_evidence(broker, farm):
    timed = metric("record_to_drain_seconds_count")
    async with acting(broker, farm.cluster()) as stage:
        await stage.says("wn02", "suspect")
        action = await stage.drains("wn01.example.org", users=["$(reboot)", "x\ny"])
        await stage.says("wn01.example.org")
        await stage.stays_quiet()
        await eventually(lambda: metric("drained_nodes") == 1)
        assert metric("drain_limit_remaining") == 2

    assert (action.node, action.incident) == ("wn01.example.org", "wn01.example.org-1")
    assert farm.calls("drain") == ["wn01"]
    assert farm.closed == {"wn01": action.reason}
    assert re.fullmatch(
        r"batchguard \w{8}: 7 of 7 jobs from 2 users failed quickly since [\d: -]+ UTC,"
        r" the same work does well on 6 other nodes",
        action.reason,
    )
    assert metric("record_to_drain_seconds_count") == timed + 1


async def test_the_limit_holds_across_a_restart_and_frees_with_a_release(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        for node in "wn01", "wn02", "wn03":
            await stage.drains(node)
    async with acting(broker, farm.cluster()) as stage:
        await stage.refuses("wn04", "limit")
        await stage.says("wn04")
        await stage.stays_quiet()
        farm.open("wn02")
        await stage.hears("release", "done")
        await stage.drains("wn04")
    assert set(farm.closed) == {"wn01", "wn03", "wn04"}


async def test_each_node_of_a_rack_is_answered_and_three_are_drained(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        rack = [f"wn{number:02}" for number in range(1, 21)]
        for node in rack:
            await stage.says(node)
        actions = [await stage.hears() for _ in rack]
    assert sorted(action.node for action in actions) == rack
    assert {action.node for action in actions if action.result == "done"} == set(farm.closed)
    assert len(farm.calls("drain")) == 3


async def test_refusals_change_nothing(broker, tmp_path):
    nodes = {f"wn{number:02}": "batch" for number in range(1, 13)}
    nodes |= {"gpu1": "gpu,batch", "gpu2": "gpu", "io.a.org": "batch", "io.b.org": "batch"}
    farm = Farm(tmp_path / "farm", nodes)
    async with acting(broker, farm.cluster(acting={"protected": ["wn[10-12]"]})) as stage:
        await stage.refuses("wn01", "stale", age=601)
        await stage.refuses("wn02", "stale", age=-90)
        await stage.refuses("WN11.example.org", "protected")
        await stage.refuses("io", "unknown-node")
        await stage.refuses("wn01,wn02", "unknown-node")
        await stage.refuses("ALL", "unknown-node")
        farm.close("gpu2", "since the nodes were listed")
        await stage.refuses("gpu1", "last-node")
        await stage.drains("wn03", users=["eve"])
        await stage.refuses("wn04", "one-user", users=["eve"])
        await stage.refuses("wn03", "already-drained", incident="another")
    assert farm.calls("drain") == ["wn03"]


async def test_a_pause_stops_drains_until_it_runs_out(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.books.write(
            lambda ledger, now: ledger.switch(Pause("ada", now), "ada", "Paused.", now)
        )
        assert (await stage.hears()).paused
        await stage.refuses("wn01", "paused")
        await stage.books.write(lambda ledger, now: setattr(ledger.pause, "until", now))
        assert not (await stage.hears()).paused
        await stage.drains("wn01")


async def test_a_dry_run_meets_the_same_limits_and_owns_nothing(broker, farm):
    async with acting(broker, farm.cluster(drain=False)) as stage:
        for node in "wn01", "wn02", "wn03":
            await stage.says(node)
            assert not (await stage.hears("drain", "dry-run")).unchecked
        await stage.says("wn01")
        await stage.refuses("wn04", "limit")
        assert not (await stage.books.read()).holds
    assert not farm.calls("drain")
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn04")
        await stage.drains("wn01")


async def test_a_dry_run_without_a_scheduler_says_what_it_could_not_check(broker):
    cluster = {"scheduler": "torque", "source": "-", "command_prefix": ["/no/such/program"]}
    async with acting(broker, cluster) as stage:
        await stage.says("wn01")
        action = await stage.hears("drain", "dry-run")
    assert action.unchecked == ["the node list", "the node's state"]
    assert "cannot run /no/such/program" in action.reason


async def test_a_failing_command_is_retried_then_reported_and_takes_no_place(broker, farm):
    failed = metric("failed_actions_total", action="drain")
    async with acting(broker, farm.cluster(acting={"max_nodes": 1})) as stage:
        farm.fault("drain.fail")
        await stage.says("wn01")
        assert "server unreachable" in (await stage.hears("drain", "failed")).reason
        assert farm.calls("drain") == ["wn01", "wn01"]
        assert metric("failed_actions_total", action="drain") == failed + 1
        farm.mend()
        await stage.drains("wn02")


async def test_a_command_that_succeeds_without_effect_has_failed(broker, farm):
    farm.fault("drain.ignore")
    async with acting(broker, farm.cluster(acting={"attempts": 1})) as stage:
        await stage.says("wn01")
        assert "still takes jobs" in (await stage.hears("drain", "failed")).reason
        assert not (await stage.books.read()).holds


async def test_a_node_that_cannot_be_read_is_left_alone_until_it_can(broker, farm):
    farm.fault("inspect.fail")
    async with acting(broker, farm.cluster()) as stage:
        await stage.says("wn01")
        await stage.hears("drain", "failed")
        assert not farm.calls("drain")
        farm.mend()
        await stage.drains("wn01")


async def test_a_command_that_hangs_after_its_work_is_not_repeated(broker, farm):
    farm.fault("drain.after")
    async with acting(broker, farm.cluster(command_timeout=1, acting={"attempts": 1})) as stage:
        await stage.drains("wn01")
    assert farm.calls("drain") == ["wn01"]


async def test_a_hanging_drain_is_reported_and_not_shown_as_drained(broker, farm):
    farm.fault("drain.before")
    async with acting(broker, farm.cluster(command_timeout=0.5, acting={"attempts": 1})) as stage:
        await stage.says("wn01")
        assert "no answer in 0.5 s" in (await stage.hears("drain", "failed")).reason
        status = await status_of(stage.bus, "main", None)
    assert not status.drained
    assert [(entry.node, entry.state) for entry in status.refused] == [("wn01", "failed")]


async def test_a_hanging_command_holds_up_no_other_node_or_cluster(broker, farm, tmp_path):
    other = Farm(tmp_path / "other")
    other.fault("nodes.before")
    farm.fault("inspect-wn01.before")
    async with acting(broker, farm.cluster(), other=other.cluster()) as stage:
        try:
            await stage.says("wn05", cluster="other")
            await stage.says("wn01")
            assert (await stage.drains("wn02")).node == "wn02"
        finally:
            other.mend()
            farm.mend()
        assert {(await stage.hears("drain", "done")).node for _ in range(2)} == {"wn01", "wn05"}


async def test_a_large_cluster_is_not_listed_on_the_way_to_a_drain(broker, tmp_path):
    farm = Farm(tmp_path / "farm", 200)
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01")
        farm.fault("nodes.fail")
        await stage.drains("wn02")
        assert (await stage.books.read()).terms.limit == 10
    assert len(farm.calls("nodes")) == 1
