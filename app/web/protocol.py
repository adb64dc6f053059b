"""Limits on a request's head, which httptools lacks. They apply before any key is looked at."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pcompanion.streams import meters

MOST_HEAD_BYTES = 64_000
IDLE_SECONDS = 75  # longer than a load balancer's, which would else send into a closing connection


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes: int | None = 0  # none while a body is being read
    _patience: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes:  # the head is still unfinished
            self._await_head()
            if self._head_bytes > MOST_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The address and the headers may have at most {MOST_HEAD_BYTES:,} bytes.")

    def send_400_response(self, msg: str) -> None:
        meters.REQUESTS.labels("400").inc()
        super().send_400_response(msg)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_waiting()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def _await_head(self) -> None:
        self._patience = self._patience or self.loop.call_later(IDLE_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._patience:
            self._patience.cancel()
            self._patience = None
