"""What every request meets first: the guard, and then either a stored list or the routes."""

from contextlib import suppress

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pcompanion.core.errors import PCompanionError
from pcompanion.streams import meters
from pcompanion.web.guard import Guard
from pcompanion.web.running import Running

LISTS = "/complements/"
_NOT_READY_REPLY = ("/health/ready", 503)  # a probe gets it at every start, so it is not counted as a refusal
_SAFE = [
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cache-control", b"no-cache"),
]
_JSON = [(b"content-type", b"application/json"), _SAFE[0], _SAFE[2]]


class Door:
    def __init__(self, routes: ASGIApp, guard: Guard, running: Running) -> None:
        self._routes, self._guard, self._running = routes, guard, running
        self._count_a_list = meters.REQUESTS.labels("200").inc

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._guard.refusal(scope):
            meters.REQUESTS.labels(str(refusal[0])).inc()
            challenge = [(b"www-authenticate", b"Bearer")] * (refusal[0] == 401)
            await _answer(send, refusal[0], msgspec.json.encode({"detail": refusal[1]}), challenge)
        elif text := self._stored_list(scope):
            self._count_a_list()
            await _answer(send, 200, text, [])
        else:

            async def send_safely(message: Message) -> None:
                if message["type"] == "http.response.start":
                    if (scope["path"], message["status"]) != _NOT_READY_REPLY:
                        meters.REQUESTS.labels(str(message["status"])).inc()
                    message["headers"] = [*message.get("headers", ()), *_SAFE]
                await send(message)

            await self._routes(scope, receive, send_safely)

    def _stored_list(self, scope: Scope) -> bytes | None:
        """Nearly all requests are for one. The route would give the same, for several times the work."""
        path, service = scope["path"], self._running.service
        if service and scope["method"] == "GET" and path.startswith(LISTS) and not scope["query_string"]:
            with suppress(PCompanionError):  # the route will meet it again, and say what it is
                return service.stored_list(path.removeprefix(LISTS))
        return None


async def _answer(send: Send, status: int, body: bytes, headers: list[tuple[bytes, bytes]]) -> None:
    headers = [*_JSON, (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
