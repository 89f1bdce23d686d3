import re
import tomllib

import kubernetes_validate
import pytest
import yaml

from batchguard_runtime.config import load
from tests.deploy.shipped import DEPLOY, ROOT

CONFIGS = sorted([*ROOT.glob("examples/*.toml"), *DEPLOY.rglob("*.toml")])


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_the_example_configs_load(path):
    assert load(path).clusters


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("kubernetes/*.yaml")), ids=lambda p: p.name)
def test_the_manifests_fit_the_kubernetes_schemas(path):
    for manifest in yaml.safe_load_all(path.read_text()):
        kubernetes_validate.validate(manifest, "1.34", strict=True)


def test_every_dependency_is_locked():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for lock, wanted in {
        "requirements.txt": project["project"]["dependencies"],
        "requirements-dev.txt": project["dependency-groups"]["dev"],
    }.items():
        locked = re.findall(r"^([\w-]+)==", (ROOT / lock).read_text(), re.M)
        assert {re.match(r"[\w-]+", each)[0] for each in wanted} <= set(locked), "run make lock"
