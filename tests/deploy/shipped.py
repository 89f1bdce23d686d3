"""The files in deploy/nats as they ship, moved to a temporary folder and to loopback ports."""

import os
import re
import subprocess
from pathlib import Path
from unittest.mock import patch

from batchguard_runtime.private import free_port, server_program
from tests.support.broker import Broker

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def make_secrets(folder):
    subprocess.run([DEPLOY / "make-secrets.sh", folder], check=True, capture_output=True)
    return folder


def make_certificate(folder):
    """One that is its own authority."""
    folder.mkdir(exist_ok=True)
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=nats"
    rest = "-addext subjectAltName=IP:127.0.0.1 -out server.pem -keyout server.key"
    subprocess.run(f"{request} {rest}".split(), cwd=folder, check=True, capture_output=True)
    (folder / "ca.pem").write_bytes((folder / "server.pem").read_bytes())
    return folder / "ca.pem"


class Shipped(Broker):
    """`secrets` holds the passwords, and the certificate if `config` needs one."""

    def __init__(self, folder, secrets, config="nats.conf", routes=(), index=0):
        super().__init__(folder)
        self.secrets, self.name = secrets, f"nats{index + 1}"
        changes = {
            r"[\d.]+:4222": f"127.0.0.1:{self.port}",
            r"/var/lib/nats": str(folder),
            r"/etc/nats": str(secrets),
            r"0\.0\.0\.0:6222": f"127.0.0.1:{routes[index] if routes else free_port()}",
            r"nats(\d)\.example\.org:6222": lambda m: f"127.0.0.1:{routes[int(m[1]) - 1]}",
        }
        if b" v2.9." in subprocess.check_output([server_program(), "--version"]):
            changes["sync_interval: always"] = ""
        (folder / "etc").mkdir()
        for file in [*(DEPLOY / "nats").iterdir(), secrets / "passwords.conf"]:
            text = file.read_text()
            for old, new in changes.items() if routes or file.name != "cluster.conf" else ():
                text = re.sub(old, new, text)
            (folder / "etc" / file.name).write_text(text)
        (folder / "nats.conf").write_text(f"include etc/{config}\n")

    def start(self):
        with patch.dict(os.environ, NATS_NAME=self.name):
            return super().start()

    def password(self, user):
        return (self.secrets / f"{user}.password").read_text()

    def login(self, user):
        return {
            "BATCHGUARD_NATS_USER": user,
            "BATCHGUARD_NATS_PASSWORD_FILE": str(self.secrets / f"{user}.password"),
        }
