"""Changed lists as server-sent events.

Each stream reads the store's own log of changes, at its reader's pace. So nothing is queued for a slow reader, and
it gets each list as it then stands.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from pcompanion.core.errors import PCompanionError
from pcompanion.core.lists import change_text
from pcompanion.service import Service
from pcompanion.streams.state.store import Table
from pcompanion.streams.state.stored_lists import changed_between, latest_serial
from pcompanion.web.running import Running

MOST_STREAMS, STUCK_SECONDS = 64, 30
LOOK_SECONDS, HEARTBEAT_SECONDS, LISTS_AT_ONCE = 0.05, 15, 50
_MISSED = b'event: missed\ndata: {"detail": "Some changes were missed. Read the lists that you keep again."}\n\n'


class Changes:
    def __init__(self, running: Running) -> None:
        self._running, self.open_streams = running, 0
        self._run = secrets.token_hex(4)  # serials are a state folder's own, so another server's mean nothing

    def stream(self, service: Service, item_ids: list[str], last_event_id: str | None) -> StreamingResponse:
        if self.open_streams >= MOST_STREAMS:
            raise HTTPException(429, f"There may be at most {MOST_STREAMS} open streams.")
        return _Stream(self._events(service, item_ids, last_event_id), self)

    async def _events(self, service: Service, item_ids: list[str], last_event_id: str | None) -> AsyncIterator[bytes]:
        store, catalog = service.engine.pipeline.store, service.engine.pipeline.catalog
        with suppress(PCompanionError):  # the store has closed; the reader connects again
            seen = latest_serial(store)
            run, _, serial = (last_event_id or "").partition("-")
            can_resume = run == self._run and serial.isdecimal() and len(serial) < 20 and int(serial) <= seen
            seen = int(serial) if can_resume else seen
            yield self._mark(seen) + (_MISSED if last_event_id and not can_resume else b"")
            spoke_at = time.monotonic()
            while self._running.service is service:
                if (latest := latest_serial(store)) != seen or time.monotonic() > spoke_at + HEARTBEAT_SECONDS:
                    if (changed := changed_between(store, seen, latest)) is None:
                        yield _MISSED
                    wanted = {*item_ids, *map(catalog.group_id, item_ids)}
                    products = [one for one in changed or () if not item_ids or one in wanted]
                    for start in range(0, len(products), LISTS_AT_ONCE):
                        some = products[start : start + LISTS_AT_ONCE]
                        texts = store.get_many(Table.LISTS, [one.encode() for one in some])
                        yield b"".join(map(_event, some, texts, strict=False))
                        await asyncio.sleep(0)
                    yield self._mark(seen := latest)
                    spoke_at = time.monotonic()
                await asyncio.sleep(LOOK_SECONDS)

    def _mark(self, serial: int) -> bytes:
        return f"id: {self._run}-{serial}\n\n".encode()


class _Stream(StreamingResponse):
    """It gives up on a reader that takes nothing more, to free the place."""

    def __init__(self, events: AsyncIterator[bytes], changes: Changes) -> None:
        super().__init__(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        self._changes = changes
        changes.open_streams += 1

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(STUCK_SECONDS):
                await send(message)

        try:
            with suppress(TimeoutError):
                await super().__call__(scope, receive, send_in_time)
        finally:
            self._changes.open_streams -= 1


def _event(product_id: str, text: bytes | None) -> bytes:
    return b"data: %s\n\n" % change_text(product_id, text)
