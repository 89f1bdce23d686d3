"""The nats-server of `batchguard run`: on loopback, with a random password in a 0600 file."""

import asyncio
import ctypes
import fcntl
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from batchguard_runtime.bus import BrokerError

ADDRESS_FILE = "broker.json"
PR_SET_PDEATHSIG = 1
AILING_SECONDS = 30
log = structlog.get_logger()


class Address(msgspec.Struct):
    url: str
    user: str
    password: str


def server_program() -> str:
    if named := os.environ.get("BATCHGUARD_NATS_SERVER"):
        if found := shutil.which(named):
            return found
        raise BrokerError(f"BATCHGUARD_NATS_SERVER names {named}, which is not a program")
    folders = [*os.get_exec_path(), "/usr/sbin", f"{sys.prefix}/bin"]
    if found := shutil.which("nats-server", path=os.pathsep.join(folders)):
        return found
    raise BrokerError(
        "nats-server is not installed: `apt install nats-server`, or get it from"
        " https://nats.io/download and put it on PATH or in BATCHGUARD_NATS_SERVER"
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def find_private(state_dir: Path) -> Address:
    try:
        with (state_dir / ADDRESS_FILE).open("rb") as file, suppress(msgspec.DecodeError):
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:  # unlocked, it is left over, and the port may be anyone's
                return msgspec.json.decode(file.read(), type=Address)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise BrokerError(f"cannot read {error.filename}: {error.strerror}") from None
    raise BrokerError(
        f"no `batchguard run` is running in {state_dir}, and the config names no [broker] url"
    )


@asynccontextmanager
async def private_broker(
    state_dir: Path, store: Path | None, working: Callable[[], bool]
) -> AsyncIterator[None]:
    """Runs it, and again if it dies or stops working. `connect` finds it through `state_dir`."""
    program, port, password = server_program(), free_port(), secrets.token_hex(24)
    store = (store or state_dir / "broker").absolute()
    with _claimed(state_dir, store, Address(f"nats://127.0.0.1:{port}", "batchguard", password)):
        settings = {
            "listen": f"127.0.0.1:{port}",
            # The server would otherwise refuse limits above the disk's free space.
            "jetstream": {"store_dir": str(store), "max_file_store": 2**50},
            "authorization": {"user": "batchguard", "password": password},
        }
        with _writing(state_dir), os.fdopen(_open_private(store / "nats.conf"), "w") as file:
            file.truncate()
            json.dump(settings, file, indent=1, ensure_ascii=False)
        server = Server(program, store, port)
        try:
            await server.start()
            supervisor = asyncio.create_task(server.supervise(working))
            try:
                yield
            finally:
                supervisor.cancel()
        finally:
            await server.stop()


def _open_private(path: Path) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    os.fchmod(descriptor, 0o600)
    return descriptor


@contextmanager
def _writing(state_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BrokerError(f"cannot keep state in {state_dir}: {error.strerror}") from None


@contextmanager
def _claimed(state_dir: Path, store: Path, address: Address) -> Iterator[None]:
    with _writing(state_dir):
        for folder in (state_dir, store):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        store.chmod(0o700)
        descriptor = _open_private(state_dir / ADDRESS_FILE)
    with os.fdopen(descriptor, "wb", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BrokerError(f"another `batchguard run` is using {state_dir}") from None
        with _writing(state_dir):
            file.truncate()
            file.write(msgspec.json.encode(address))
        try:
            yield
        finally:
            file.truncate(0)


class Server:
    def __init__(self, program: str, store: Path, port: int) -> None:
        self.argv = [program, "--config", str(store / "nats.conf")]
        self.log = store / "nats.log"
        self.port = port
        self.process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        self.process = process = self._spawn()
        while process.poll() is None:
            with suppress(OSError):
                _, writer = await asyncio.open_connection("127.0.0.1", self.port)
                writer.close()
                return
            await asyncio.sleep(0.02)
        last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise BrokerError(f"nats-server did not start: {last_words}")

    def _spawn(self) -> subprocess.Popen[bytes]:
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        try:
            with self.log.open("wb") as output:
                return subprocess.Popen(
                    self.argv,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # Ctrl-C is for us: it must outlast the services
                    # It must not outlive us and hold the store, even after kill -9.
                    preexec_fn=prctl and (lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL)),
                )
        except OSError as error:
            raise BrokerError(f"cannot run {self.argv[0]}: {error.strerror}") from None

    async def supervise(self, working: Callable[[], bool]) -> None:
        ailing = 0
        while True:
            await asyncio.sleep(1)
            ailing = 0 if working() else ailing + 1
            if ailing > AILING_SECONDS:  # after a full disk, JetStream stays off until a restart
                ailing = 0
                await self.stop()
            if self.process and self.process.poll() is not None:
                log.warning("nats-server died: starting it again", status=self.process.returncode)
                try:
                    await self.start()
                except BrokerError as error:
                    log.error(str(error))

    async def stop(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)
            try:
                await asyncio.to_thread(self.process.wait, 10)
            except subprocess.TimeoutExpired:
                self.process.kill()
