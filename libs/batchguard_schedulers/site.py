"""How to reach one installation of a scheduler."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from shlex import quote
from typing import Protocol

from msgspec import Struct

from batchguard_events.errors import BatchguardError
from batchguard_events.text import printable


class SchedulerError(BatchguardError):
    """The scheduler did not answer, refused, or gave output that cannot be read."""


class Answer(Struct):
    status: int
    stdout: str
    stderr: str = ""

    @property
    def complaint(self) -> str:
        """The command's own words on one line. Some schedulers complain on stdout."""
        return printable(" ".join((self.stderr.strip() or self.stdout).split())[:300])


class Runner(Protocol):
    def __call__(self, argv: Sequence[str], env: Mapping[str, str]) -> Answer: ...


class Processes(Struct):
    """Runs commands for real, never through a local shell."""

    prefix: Sequence[str] = ()
    timeout: float = 30

    def __call__(self, argv: Sequence[str], env: Mapping[str, str]) -> Answer:
        name = argv[0]
        remote = any(Path(word).name == "ssh" for word in self.prefix)
        if remote:  # ssh drops the environment, and hands its words to a shell
            argv = [quote(word) for word in ["env", *(f"{k}={v}" for k, v in env.items()), *argv]]
        argv = [*self.prefix, *argv]
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **env},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise SchedulerError(f"cannot run {argv[0]}: {error.strerror}") from None
        try:
            stdout, stderr = process.communicate(timeout=self.timeout)
        except subprocess.TimeoutExpired:
            with suppress(OSError):  # under sudo the group may not be ours to kill
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=1)
            raise SchedulerError(f"{name} gave no answer in {self.timeout:g} s") from None
        return Answer(process.returncode, stdout, stderr)


class Site(Struct, kw_only=True):
    scheduler: str
    runner: Runner
    zone: tzinfo | None = None  # of times written without one; None is the local zone
    control_dirs: Sequence[Path] = ()  # ARC

    def run(self, *argv: str, env: Mapping[str, str] | None = None) -> Answer:
        """Run a command whose exit status the caller judges."""
        return self.runner(argv, env or {})

    def output(self, *argv: str, env: Mapping[str, str] | None = None) -> str:
        """What a command that must succeed prints."""
        answer = self.run(*argv, env=env)
        if answer.status:
            raise SchedulerError(f"{argv[0]} exited with {answer.status}: {answer.complaint}")
        return answer.stdout
