"""Requests at a fixed rate. Each is timed from when it was due, so a server that stalls cannot hide it."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_LENGTH = re.compile(rb"content-length: (\d+)")
LAST_ANSWER_SECONDS = 60


@dataclass
class Outcome:
    seconds: list[float] = field(default_factory=list)  # of the requests that were answered 200
    sent: int = 0

    @property
    def failed(self) -> int:
        return self.sent - len(self.seconds)


def request(path: str, body: bytes | None = None) -> bytes:
    if body is None:
        return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


class _Pool:
    def __init__(self) -> None:
        self.idle: deque[_Connection] = deque()
        self.due: deque[tuple[float, bytes]] = deque()
        self.outcome = Outcome()

    def send_due(self) -> None:
        while self.idle and self.due:
            self.idle.pop().send(*self.due.popleft())


class _Connection(asyncio.Protocol):
    def __init__(self, pool: _Pool) -> None:
        self._pool, self._received, self._due_at = pool, b"", 0.0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._pool.idle.append(self)

    def send(self, due_at: float, text: bytes) -> None:
        self._due_at = due_at
        self.transport.write(text)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, gap, body = self._received.partition(b"\r\n\r\n")
        if gap and (length := _LENGTH.search(head)) and len(body) >= int(length[1]):
            if head.startswith(b"HTTP/1.1 200"):
                self._pool.outcome.seconds.append(time.perf_counter() - self._due_at)
            self._received = b""
            self._pool.idle.append(self)
            self._pool.send_due()


async def load(port: int, requests: Iterator[bytes], rate: float, seconds: float, connections: int) -> Outcome:
    pool, loop = _Pool(), asyncio.get_running_loop()
    for _ in range(connections):
        await loop.create_connection(lambda: _Connection(pool), "127.0.0.1", port)
    start = time.perf_counter()
    while pool.outcome.sent < rate * seconds:
        while (due_at := start + pool.outcome.sent / rate) <= min(time.perf_counter(), start + seconds):
            pool.due.append((due_at, next(requests)))
            pool.outcome.sent += 1
        pool.send_due()
        await asyncio.sleep(0.001)
    while len(pool.idle) < connections and time.perf_counter() < start + seconds + LAST_ANSWER_SECONDS:
        await asyncio.sleep(0.05)
    for connection in pool.idle:
        connection.transport.close()
    return pool.outcome
