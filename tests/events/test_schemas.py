import json
import random
import re

import msgspec
import pytest
from jsonschema import Draft202012Validator, ValidationError

from batchguard_events.actions import Switch
from batchguard_events.base import utc
from batchguard_events.jobs import Job, Poll, to_event
from batchguard_simulation.cluster import simulate
from batchguard_simulation.formats.torque import log
from batchguard_simulation.model import HOUR, Fault, Scenario, Site
from tests.events.schemas import FOLDER, schemas
from tests.notifier.findings import action, notice, verdict
from tests.support.command import events


def validate(event):
    schema = json.loads((FOLDER / f"{event['type']}.json").read_text())
    Draft202012Validator(schema).validate(event)


def on_the_wire(event):
    return json.loads(msgspec.json.encode(event))


def test_the_published_schemas_are_current():
    published = {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()}
    assert published == on_the_wire(schemas()), "run: python -m tests.events.schemas"


def test_what_the_commands_print_is_valid(tmp_path):
    site = Site(slots=(4,) * 20, users=5, load=1.3, runtime=900)
    scenario = Scenario(site, 3, [Fault(frozenset([2]), HOUR, 3 * HOUR, (1, 15))])
    (path := tmp_path / "log").write_text("".join(log(simulate(scenario, random.Random(1)))))
    *findings, _ = events("scan", path)
    assert "node-verdict" in {event["type"] for event in findings}
    for event in findings + events("jobs", path)[:100]:
        validate(event)


@pytest.mark.parametrize(
    "event",
    [
        to_event(Job("1", "ann", "sim", "batch", ("wn01",), None, 5, 5)),
        to_event(Job("1", "ann", "sim", "batch", (), None, None, 5, "cancelled")),
        to_event(Poll(5, ("1",))),
        action(result="refused", cause="limit"),
        Switch("main", True, "Paused.", utc(5), "root", utc(9)),
        notice(),
    ],
)
def test_the_other_events_are_valid(event):
    validate(on_the_wire(event))


def test_a_wrong_state_is_invalid_and_a_new_field_is_not():
    validate(on_the_wire(verdict()) | {"added_later": 1})
    with pytest.raises(ValidationError):
        validate(on_the_wire(verdict()) | {"state": "odd"})


def test_the_examples_in_the_manual_are_valid():
    examples = re.findall(r"```json\n(.*?)```", (FOLDER.parent / "events.md").read_text(), re.S)
    assert examples
    for example in examples:
        validate(json.loads(example))
