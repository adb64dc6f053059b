"""Who may ask for what."""

import ipaddress
import re
from hmac import compare_digest
from urllib.parse import parse_qs

from starlette.types import Scope

from pcompanion.core.errors import UsageError
from pcompanion.core.settings import KEYS, Settings, flag

READ, EVENT, ADMIN = KEYS
SHORTEST_KEY = 16
_OPEN = re.compile(r"/(health/(live|ready)|openapi\.json|console/[\w.]+|)")
_READ = re.compile(r"/(complements/.*|similar/.*|cart|changes|metrics)", re.DOTALL)
_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_OF_PROXIES = frozenset(b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-real-ip".split())

Refusal = tuple[int, str]


def key_for(method: str, path: str) -> str | None:
    """The least key that will do. Whatever is not named here needs the administrator's."""
    if method in ("GET", "HEAD"):
        return None if _OPEN.fullmatch(path) else READ if _READ.fullmatch(path) else ADMIN
    return EVENT if (method, path) == ("POST", "/events") else ADMIN


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._keys = {name: key.get_secret_value().encode() for name in KEYS if (key := getattr(settings, name))}
        if self._keys or not _is_loopback(settings.host):
            flags = ", ".join(map(flag, KEYS))
            if len(set(self._keys.values())) < len(KEYS):
                why = "Keys go together" if self._keys else f"Others can reach {settings.host}"
                raise UsageError(f"{why}: give three different keys, as {flags} or as PCOMPANION_* variables.")
            if not all(re.fullmatch(rb"[!-~]{%d,}" % SHORTEST_KEY, key) for key in self._keys.values()):
                raise UsageError(f"Each of {flags} must be {SHORTEST_KEY} or more ASCII characters, without spaces.")

    def refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        return self._by_key(scope, headers) if self._keys else _by_origin(scope, headers)

    def _by_key(self, scope: Scope, headers: dict[bytes, bytes]) -> Refusal | None:
        """No browser sends a key by itself, so other sites need no further check."""
        if not (needed := key_for(scope["method"], scope["path"])):
            return None
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        holder = self._holder(given.strip()) if scheme.lower() == b"bearer" else None
        # A webhook's sender can be given nothing but an address. Only the least of the keys may stand there.
        if holder is None and needed == EVENT:
            in_query = parse_qs(scope["query_string"].decode("latin-1")).get("key", [""])[0]
            holder = EVENT if self._holder(in_query.encode()) == EVENT else None
        if holder is None:
            return 401, "That is no key of this server." if given else "Send the header `Authorization: Bearer KEY`."
        return None if holder in (needed, ADMIN) else (403, f"This needs the key of {flag(needed)}.")

    def _holder(self, given: bytes) -> str | None:
        return next((name for name, key in self._keys.items() if compare_digest(given, key)), None)


def _by_origin(scope: Scope, headers: dict[bytes, bytes]) -> Refusal | None:
    host = headers.get(b"host", b"")
    if not _LOOPBACK_HOST.fullmatch(host):  # a page can reach loopback under a name of its own
        return 400, "Without keys, the header Host must be localhost or a loopback address."
    if not _OF_PROXIES.isdisjoint(headers):
        return 403, "This came through a proxy, which lets others reach the server. Start `serve` with keys."
    if scope["method"] not in ("GET", "HEAD") and headers.get(b"origin", own := b"http://" + host) != own:
        return 403, "Another site may not change anything here."
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
