"""Writes docs/schemas: python -m tests.events.schemas"""

import json
from pathlib import Path
from typing import get_args

import msgspec

from batchguard_events.jobs import JobEvent
from batchguard_runtime.layout import Single

FOLDER = Path(__file__).parents[2] / "docs" / "schemas"


def schemas():
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{event.__struct_config__.tag}.json": dialect | msgspec.json.schema(event)
        for event in get_args(JobEvent | Single)
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=2) + "\n")
