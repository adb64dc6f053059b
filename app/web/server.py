"""Listens for as long as `serve` runs, in a thread of its own."""

import gc
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.engine import Engine, Front
from pcompanion.web.door import Door
from pcompanion.web.guard import Guard
from pcompanion.web.protocol import IDLE_SECONDS, BoundedProtocol
from pcompanion.web.routes import make_routes
from pcompanion.web.running import Running

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 900  # under the usual limit of 1,024 open files


@contextmanager
def listening(settings: Settings) -> Iterator[tuple[Front, str]]:
    """Gives the front for an engine, and the address. It answers for its liveness while the engine still loads."""
    running, guard = Running(), Guard(settings)
    is_ipv6 = ":" in settings.host
    try:
        listener = socket.create_server(
            (settings.host, settings.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise PCompanionError(f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does not, for a socket made this way
    url = f"http://{f'[{settings.host}]' if is_ipv6 else settings.host}:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        Door(make_routes(running), guard, running),
        http=BoundedProtocol,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        limit_concurrency=MOST_CONNECTIONS,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()

    @contextmanager
    def front(engine: Engine) -> Iterator[None]:
        gc.collect()
        gc.freeze()  # a collection that went through the whole catalog would hold up every reader
        running.attach(engine)
        log.info("Listening on %s", url)
        try:
            yield
        finally:
            running.detach()
            gc.unfreeze()

    try:
        yield front, url
    finally:
        server.should_exit = True
        thread.join()
