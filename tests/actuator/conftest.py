import pytest

from tests.actuator.farm import Farm
from tests.support.broker import broker  # noqa: F401


@pytest.fixture
def farm(tmp_path):
    farm = Farm(tmp_path / "farm")
    yield farm
    farm.mend()  # lets any waiting command end
