from tests.actuator.conftest import broker, farm  # noqa: F401
