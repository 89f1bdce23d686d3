import time

from batchguard_actuator.ledger import Pause
from batchguard_events.base import utc
from tests.actuator.stage import acting


async def test_an_earlier_drain_by_an_admin_is_never_changed(broker, farm):
    farm.close("wn01", "bad DIMM")
    async with acting(broker, farm.cluster()) as stage:
        assert "bad DIMM" in (await stage.refuses("wn01", "not-ours")).reason
        await stage.says("wn01", "cleared")
        await stage.asks_release("wn01")
        await stage.hears("release", "refused", "not-ours")
        assert farm.closed == {"wn01": "bad DIMM"}
        farm.open("wn01")
        await stage.hears("release", "done")
    assert not farm.calls("drain") + farm.calls("release")


async def test_a_later_drain_by_an_admin_is_never_changed(broker, farm):
    async with acting(broker, farm.cluster(acting={"max_nodes": 1})) as stage:
        ours = await stage.drains("wn01")
        farm.close("wn01", f"{ours.reason}; keep closed")
        await stage.says("wn01", "cleared")
        await stage.hears("release", "refused", "not-ours")
        await stage.asks_release("wn01")
        await stage.hears("release", "refused", "not-ours")
        await stage.drains("wn02")
    assert not farm.calls("release")


async def test_a_release_by_hand_voids_earlier_verdicts(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01", age=30)
        farm.open("wn01")
        action = await stage.hears("release", "done")
        assert (action.trigger, action.by, action.incident) == ("operator", "", "wn01-1")
        await stage.refuses("wn01", "released", age=20)
        await stage.says("wn01", onset=utc(time.time() - 40))  # the detector has yet to hear
        await stage.stays_quiet()
        await stage.drains("wn01", incident="wn01-2")


async def test_exoneration_releases_but_not_while_paused(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01")
        await stage.says("wn01", "cleared", incident="an old one")
        await stage.stays_quiet()
        await stage.books.write(lambda ledger, now: setattr(ledger, "pause", Pause("ada", now)))
        await stage.says("wn01", "cleared")
        await stage.stays_quiet()
        await stage.books.write(lambda ledger, now: setattr(ledger, "pause", None))
        assert (await stage.hears("release", "done")).trigger == "exoneration"
    assert not farm.closed


async def test_a_conviction_overtaken_by_its_exoneration_drains_nothing(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.says("wn01", "cleared")
        await stage.refuses("wn01", "released", age=5)


async def test_without_a_marker_only_a_person_releases(broker, farm):
    async with acting(broker, farm.cluster(keeps_reason=False)) as stage:
        await stage.drains("wn01")
        await stage.says("wn01", "cleared")
        await stage.hears("release", "refused", "no-marker")
        await stage.stays_quiet()
        await stage.asks_release("wn01")
        assert (await stage.hears("release", "done")).by == "ada@head"
    assert not farm.closed


async def test_probation_grows_and_leaves_the_third_offence_to_a_person(broker, farm):
    async with acting(broker, farm.cluster(acting={"probation": "0.1s"})) as stage:
        for incident, hold in ("first", 0.1), ("second", 0.4):
            drained = await stage.drains("wn01", incident=incident)
            released = await stage.hears("release", "done")
            assert released.trigger == "probation"
            assert (released.at - drained.at).total_seconds() >= hold
        await stage.drains("wn01", incident="third")
        await stage.books.write(lambda ledger, now: setattr(ledger.holds["wn01"], "since", 0))
        await stage.stays_quiet()
    assert set(farm.closed) == {"wn01"}


async def test_a_failed_release_leaves_the_node_drained(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01")
        farm.fault("release.fail")
        await stage.asks_release("wn01")
        await stage.hears("release", "failed")
        assert (await stage.books.read()).holds["wn01"].phase == "drained"
        farm.mend()
        await stage.asks_release("wn01")
        await stage.hears("release", "done")


async def test_with_drain_off_no_earlier_drain_is_undone(broker, farm):
    async with acting(broker, farm.cluster()) as stage:
        await stage.drains("wn01")
    async with acting(broker, farm.cluster(drain=False)) as stage:
        await stage.says("wn01", "cleared")
        await stage.hears("release", "dry-run")
        await stage.stays_quiet()
    assert not farm.calls("release")
