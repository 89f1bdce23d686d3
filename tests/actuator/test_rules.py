import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batchguard_actuator import limits
from batchguard_actuator.inventory import Inventory, Names
from batchguard_actuator.ledger import Case, Claim, Decision, Ledger, Release
from batchguard_actuator.limits import Limits
from batchguard_actuator.wording import drain_reason
from batchguard_events.base import utc
from batchguard_events.verdicts import Sample
from batchguard_runtime.bus import LARGEST_MESSAGE
from batchguard_runtime.config.acting import Acting, duration
from batchguard_schedulers.custom import Commands, SiteControl, read_gate, read_nodes
from batchguard_schedulers.model import Node
from batchguard_schedulers.site import SchedulerError
from tests.actuator.farm import verdict
from tests.support.runner import scripted_site


@pytest.mark.parametrize(
    ("size", "most"),
    [(2, 0), (3, 1), (4, 1), (8, 2), (9, 3), (79, 3), (80, 4), (20_000, 1000), (None, 3)],
)
def test_three_nodes_or_five_percent_but_never_over_a_third(size, most):
    assert Limits(Acting(), dry_run=False).most(size) == most


@given(
    st.lists(st.tuples(st.sets(st.sampled_from("abc")), st.booleans()), min_size=1, max_size=40),
    st.lists(st.tuples(st.integers(0, 39), st.sampled_from(["", "", "ada", "bo"])), max_size=40),
)
def test_no_order_of_verdicts_passes_a_limit(shape, verdicts):
    nodes = [
        Node(name=f"n{index}", state="up" if up else "down", slots=1, queues=tuple(queues))
        for index, (queues, up) in enumerate(shape)
    ]
    inventory, ledger = Inventory(nodes, 0), Ledger("main")
    rules = Limits(Acting(max_nodes=40), dry_run=False)
    working = [node for node in nodes if node.state == "up"]
    for index, user in verdicts if working else []:
        host = working[index % len(working)].name
        case = Case(host, "incident", 0, user)
        excess = rules.excess(case, host, ledger, inventory, 0)
        if not excess and not rules.last_node(host, ledger, inventory, 0):
            ledger.intend(host, case, "", Claim("me", 0, 30))

    assert 3 * len(ledger.holds) <= len(nodes)
    served = {queue for node in working if node.name not in ledger.holds for queue in node.queues}
    assert served == {queue for node in working for queue in node.queues}
    users = [hold.case.sole_user for hold in ledger.holds.values() if hold.case.sole_user]
    assert len(users) == len(set(users))


@pytest.mark.parametrize(
    ("name", "hosts"),
    [
        ("wn1", ["wn1"]),
        ("WN1.example.org.", ["wn1"]),
        ("wn2", ["wn2.a.org"]),
        ("wn2.b.org", []),
        ("wn3", ["wn3.a.org", "wn3.b.org"]),
        ("wn3.b", ["wn3.b.org"]),
        ("wn", []),
        ("10.0.0.1", ["10.0.0.1"]),
    ],
)
def test_long_and_short_names(name, hosts):
    known = Names(["wn1", "wn10", "wn2.a.org", "wn3.a.org", "wn3.b.org", "10.0.0.1", "10.0.0.11"])
    assert known.matching(name) == hosts


@given(st.text(), st.lists(st.text()), st.integers(0, 10**9))
def test_the_reason_holds_no_text_of_users(text, words, number):
    said = verdict(text, incident=text, users=words, job_ids=words, victims=number, jobs=number)
    assert re.fullmatch(r"batchguard [0-9a-f]{8}: [A-Za-z0-9 .,:()/-]{1,179}", drain_reason(said))


def test_forged_records_add_no_second_user():
    samples = [
        Sample(id, "wn01", user, utc(0), utc(1), harmed=True)
        for id, user in (("1", "eve"), ("2", "eve"), ("3", "ada"))
    ]
    evidence = verdict("wn01", users=["ada", "eve"], job_ids=list("123"), samples=samples).evidence
    assert limits.sole_user(evidence, ["1", "2", "3"]) == ""
    assert limits.sole_user(evidence, ["1", "2"]) == "eve"
    assert not limits.unconfirmed(evidence, ["1", "2"])
    assert limits.unconfirmed(evidence, ["1"]).cause == "unconfirmed"
    assert limits.sole_user(verdict("wn01", users=["ada"], cluster_users=1).evidence, []) == ""


def test_the_ledger_of_20000_nodes_in_a_storm_fits_one_message():
    ledger, now = Ledger("main"), 1_800_000_000.123456
    for number in range(5000):
        node = f"worker-{number:05}.hall-b.cluster.example.org"
        case = Case(node, f"{node}/1800000000", now)
        if number < 1000:
            hold = ledger.intend(node, case, drain_reason(verdict(node)), Claim("me", now, 30))
            ledger.drained(hold, now, [])
        else:
            ledger.void(f"{node}.", Release(now, case.incident))
            ledger.decide(Decision(case, "refused", "x" * 80, "limit", node), now)
        ledger.outbox.clear()
    assert len(msgspec.json.encode(ledger)) < 0.9 * LARGEST_MESSAGE


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("2 Days", 172_800), (" 1.5h", 5400), ("30 min", 1800)],
)
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-1h", "0s", "1h30", "1month", "5ms", "1,5h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        duration(text)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"protected": ["wn[1-"]}, "not a host list"),
        ({"commands": {"drain": ["close-all"]}}, "must name its {node}"),
        ({"commands": {"drain": ["close {node}"]}}, "list of words"),
        ({"commands": {"release": ["open", "{node}", "{reason}"]}}, "cannot use {reason}"),
    ],
)
def test_mistakes_in_the_acting_table(table, said):
    with pytest.raises(msgspec.ValidationError, match=re.escape(said)):
        msgspec.convert(table, Acting)


def test_a_template_gets_one_valid_node_and_fills_each_word_once():
    site = scripted_site("torque", {"close": ""})
    control = SiteControl(site, Commands(drain=("close", "--host={node}", "{reason}")))
    control.drain("wn01", "two words {node}")
    assert site.runner.calls == [["close", "--host=wn01", "two words {node}"]]
    for name in "wn01,wn02", "-a", "ALL", "wn*", "":
        with pytest.raises(SchedulerError, match="not the name of one node"):
            control.drain(name, "why")


def test_unclear_output_of_a_site_command_is_an_error():
    assert read_nodes("wn1 UP a,b\r\n\nwn2 down\n")[0].queues == ("a", "b")
    for read, text in (read_gate, ""), (read_gate, "error"), (read_nodes, "wn1 up\nwn2"):
        with pytest.raises(SchedulerError):
            read(text)
