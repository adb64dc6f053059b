"""The engine behind the routes. There is none while it loads, or while a worker starts over."""

import asyncio
import time

from pcompanion.core.errors import PCompanionError
from pcompanion.health import Watch
from pcompanion.service import Service
from pcompanion.streams.engine import Engine

PATIENCE_SECONDS = 10
NOT_READY = "The server is starting, or catching up with its cluster. Try again."


class Running:
    def __init__(self) -> None:
        self.service: Service | None = None
        self.watch: Watch

    def attach(self, engine: Engine) -> None:
        self.watch, self.service = Watch(engine), Service(engine)

    def detach(self) -> None:
        self.service = None

    async def ready(self) -> Service:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (service := self.service) is None:
            if time.monotonic() > deadline:
                raise PCompanionError(NOT_READY)
            await asyncio.sleep(0.05)
        return service
