import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

from tests.support.path import without_scheduler_commands

PATH = os.environ.get("PATH", os.defpath)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")


@cache
def harmless_path(config):
    scratch = TemporaryDirectory(prefix="batchguard-path-")
    config.add_cleanup(scratch.cleanup)
    return without_scheduler_commands(PATH, Path(scratch.name))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Only testbeds may reach a real scheduler. A hook, so that it comes before every fixture."""
    if item.get_closest_marker("testbed"):
        if os.environ.get("PATH") == harmless_path(item.config):
            os.environ["PATH"] = PATH
    elif os.environ.get("PATH") == PATH:
        os.environ["PATH"] = harmless_path(item.config)
