"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from batchguard import cli
from batchguard_runtime.config import load
from tests.support.command import batchguard

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def found(pattern):
    return [
        pytest.param(page, text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(re.findall(pattern, page.read_text(), re.MULTILINE))
    ]


COMMANDS = found(rf"(?:^ *|`|\| |exec )batchguard ((?:{'|'.join(cli.MODULES)})\b[^`#&|>\n]*)")


@pytest.mark.parametrize(("page", "example"), found(r"```toml\n([^`]*)```"))
def test_configs_load(page, example, tmp_path):
    (tmp_path / "example.toml").write_text(example)
    config = load(tmp_path / "example.toml")
    assert set(config.clusters) == set(re.findall(r"\[clusters\.(\w+)\]", example))


@pytest.mark.parametrize(("page", "line"), COMMANDS)
def test_commands_use_options_that_exist(page, line):
    name, *words = shlex.split(re.sub(r"[][]", "", line))
    command = cli.batchguard.get_command(None, name)
    known = {
        word
        for each in command.params
        if isinstance(each, click.Option)
        for word in each.opts + each.secondary_opts
    }
    assert name == "qsched" or {word for word in words if word.startswith("--")} <= known


@pytest.mark.parametrize(
    ("page", "line"), [each for each in COMMANDS if "examples/" in each.values[1]]
)
def test_commands_on_the_bundled_log_run(page, line, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    done = batchguard(*shlex.split(line), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "wn0007" in done.stdout


def test_the_readme_shows_the_verdict_that_the_bundled_log_gives():
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert " ".join(shown.split()) in batchguard("scan", ROOT / "examples/torque.log").stdout


@pytest.mark.parametrize(("page", "target"), found(r"(?:`|^)make ([a-z-]+)(?:`| {2}|$| ARGS)"))
def test_make_targets_exist(page, target):
    assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
