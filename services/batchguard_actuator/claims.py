"""Keeping a worker that was frozen, or cut off from the broker, from acting on what it knew."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Self
from uuid import uuid4

from batchguard_actuator.books import Books
from batchguard_actuator.ledger import CLAIM_SECONDS, Claim, Ledger
from batchguard_schedulers.site import Answer, Runner, SchedulerError


class LapsedError(Exception):
    """The worker was away for too long. What it read may be untrue, and another may be acting."""


class Claimant:
    """One piece of work on one node, from the first look at it to the last.

    While it shows a pulse, in the ledger too once it has a claim there, it is a Runner for the
    commands that change the node. After one missed beat it runs none.
    """

    def __init__(self, books: Books, host: str, runner: Runner, timeout: float) -> None:
        self.books = books
        self.host = host
        self.token = uuid4().hex
        self.hung = False  # a command gave no answer, so it may have worked, or may yet
        self._runner = runner
        self._timeout = timeout
        self._good_until = time.time() + CLAIM_SECONDS
        self._claimed = False

    async def __aenter__(self) -> Self:
        self._pulse = asyncio.create_task(self._beat())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._good_until = 0
        self._pulse.cancel()

    def check(self) -> None:
        if time.time() > self._good_until:
            raise LapsedError

    def claim(self, now: float) -> Claim:
        self.check()
        self._claimed = True
        return Claim(self.token, now, self._timeout)

    def __call__(self, argv: Sequence[str], env: Mapping[str, str]) -> Answer:
        self.check()
        began = time.monotonic()
        try:
            return self._runner(argv, env)
        except SchedulerError:
            self.hung |= time.monotonic() - began >= self._timeout
            raise

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(1)
            began = time.time()
            if self._claimed and began <= self._good_until:
                await self.books.write(self._renew)
            if time.time() > self._good_until:
                return
            self._good_until = began + CLAIM_SECONDS

    def _renew(self, ledger: Ledger, now: float) -> None:
        hold = ledger.claimed(self.host, self.token)
        if hold and hold.claim:
            hold.claim.renewed = now
        else:
            self._good_until = 0
