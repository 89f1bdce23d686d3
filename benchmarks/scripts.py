"""Stand-ins for a scheduler's commands, so small that they add nothing to a timing."""

from pathlib import Path


def install_script(path: Path, text: str) -> None:
    """`text` runs in the script's own folder."""
    path.write_text(f'#!/bin/sh\ncd "${{0%/*}}"\n{text}\n')
    path.chmod(0o755)
