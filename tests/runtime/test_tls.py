import shutil
import subprocess

import pytest

from batchguard_runtime.bus import BrokerError
from batchguard_runtime.connection import connect
from tests.support.broker import Broker


@pytest.fixture
def secured(tmp_path):
    """A broker that asks for a certificate and a password, and the config that has both."""
    if not shutil.which("openssl"):
        pytest.skip("making a certificate needs openssl")
    cert, key, password = (str(tmp_path / name) for name in ("cert.pem", "key.pem", "password"))
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    (tmp_path / "password").write_text("secret\r\n")
    tls = {"cert_file": cert, "key_file": key, "ca_file": cert, "verify": True}
    login = {"user": "ingest", "password": "secret"}
    with Broker(tmp_path / "broker", tls=tls, authorization=login) as broker:
        users = {"ingest": {"user": "ingest", "password_file": password}}
        yield broker.config(
            broker={"tls_ca": cert, "tls_cert": cert, "tls_key": key, "users": users}
        )


async def test_each_service_logs_in_as_itself_over_tls(secured):
    async with connect(secured, "ingest") as bus:
        assert bus.working
    with pytest.raises(BrokerError, match="the login"):
        async with connect(secured, "detector"):
            pass
