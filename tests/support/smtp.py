"""A real SMTP server on loopback. A folder's conftest.py imports the fixture:

from tests.support.smtp import smtp  # noqa: F401

notify = {"routes": {"ops": {"url": smtp.url}}, "group_seconds": 0.2, "start_up": False}
(mail,) = await eventually(lambda: smtp.about("black hole"))
"""

import email
import email.policy
from email.message import EmailMessage
from typing import NamedTuple

import pytest
from aiosmtpd.controller import Controller

from batchguard_runtime.private import free_port


class Mail(NamedTuple):
    subject: str
    text: str
    to: list[str]
    message: EmailMessage


class Smtp:
    def __init__(self):
        self.port = free_port()
        self.mails = []
        self.refusing = False
        self.refused = 0
        self.unknown = set()  # addresses
        self.url = self.url_for("ops@example.org")

    def url_for(self, address):
        """An Apprise URL."""
        server = f"127.0.0.1:{self.port}?smtp=127.0.0.1&mode=insecure"
        return f"mailto://{server}&from=batchguard@example.org&to={address}"

    def about(self, words):
        return [mail for mail in self.mails if words in mail.subject]

    async def handle_DATA(self, server, session, envelope):
        if self.unknown.intersection(envelope.rcpt_tos):
            return "550 No such user"
        if self.refusing:
            self.refused += 1
            return "451 Try again later"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        text = message.get_body(("plain",)).get_content().replace("\r\n", "\n")
        self.mails.append(Mail(str(message["Subject"]), text, envelope.rcpt_tos, message))
        return "250 OK"

    def __enter__(self):
        self._server = Controller(self, "127.0.0.1", self.port, server_hostname="localhost")
        self._server.ready_timeout = 30
        self._server.start()
        return self

    def __exit__(self, *error):
        self._server.stop()


@pytest.fixture
def smtp():
    with Smtp() as server:
        yield server
