from tests.support.broker import broker  # noqa: F401
from tests.support.smtp import smtp  # noqa: F401
