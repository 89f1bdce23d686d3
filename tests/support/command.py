"""The installed command, run as a user would."""

import json
import subprocess
import sys

BATCHGUARD = [sys.executable, "-m", "batchguard"]


def batchguard(*args, **how):
    return subprocess.run(
        [*BATCHGUARD, *map(str, args)], capture_output=True, text=True, check=False, **how
    )


def events(*args, **how):
    """What a command that must succeed prints with `--json`."""
    done = batchguard(*args, "--json", **how)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
