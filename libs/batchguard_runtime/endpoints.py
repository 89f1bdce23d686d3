"""/metrics, /health (503 with the problems) and /live (200 while the process can answer)."""

import asyncio
import errno
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from socket import AF_INET, AF_INET6
from socketserver import ThreadingMixIn
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
import structlog
from prometheus_client import disable_created_metrics, make_wsgi_app

from batchguard_events.errors import BatchguardError
from batchguard_runtime.config import Metrics

PORTS = {"run": 9470, "ingest": 9471, "detector": 9472, "actuator": 9473, "notifier": 9474}
log = structlog.get_logger()


class Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def __init__(self, host: str, port: int) -> None:
        self.address_family = AF_INET6 if ":" in host else AF_INET
        super().__init__((host, port), Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        pass  # a client that hangs up is no news


def _listen(settings: Metrics, service: str) -> Server:
    port = PORTS[service] if settings.port is None else settings.port
    try:
        return Server(settings.host, port)
    except OSError as error:
        if settings.port is None and error.errno == errno.EADDRINUSE:
            log.info("the usual port for metrics is taken", port=port)  # as by another replica
            return Server(settings.host, 0)
        raise BatchguardError(
            f"cannot listen on {settings.host}:{port}: {error.strerror}"
        ) from None


@asynccontextmanager
async def endpoints(
    settings: Metrics, service: str, problems: Callable[[], dict[str, str]]
) -> AsyncIterator[None]:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = make_wsgi_app()

    def app(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics(environ, respond)  # type: ignore[no-any-return]
        if path not in ("/health", "/healthz", "/live"):
            respond("404 Not Found", [("Content-Type", "text/plain")])
            return [b"try /metrics or /health\n"]
        found = {} if path == "/live" else problems()
        status = "503 Service Unavailable" if found else "200 OK"
        respond(status, [("Content-Type", "application/json")])
        return [msgspec.json.encode({"healthy": not found, "problems": found}), b"\n"]

    with _listen(settings, service) as server:
        server.set_app(app)
        Thread(target=server.serve_forever, args=[0.25], daemon=True).start()
        log.info("serving /metrics and /health", host=settings.host, port=server.server_port)
        try:
            yield
        finally:
            await asyncio.to_thread(server.shutdown)
