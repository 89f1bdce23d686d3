import pytest

from batchguard_simulation.formats import torque
from tests.support.timeline import runs_with_a_hole


@pytest.fixture(scope="session")
def lines():
    return list(torque.log(runs_with_a_hole()))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else "".join(content).encode())
        return path

    return write
