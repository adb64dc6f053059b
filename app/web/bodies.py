"""A request's body, within its limits, and the records in it: in any format that a text file may have."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from pcompanion.core.errors import PCompanionError
from pcompanion.core.json_depth import MAX_JSON_DEPTH, is_too_deep
from pcompanion.core.rejects import Checked, FieldReject
from pcompanion.formats.files import Reading, read_alone
from pcompanion.formats.kinds import Kind
from pcompanion.formats.options import Options
from pcompanion.formats.shops.shopify_webhooks import TOPIC_HEADER

MAX_BODY_BYTES, MAX_RECORDS, MAX_COMMAS = 32_000_000, 100_000, 2_000_000
MAX_BYTES_IN_HAND, UPLOAD_SECONDS = 4 * MAX_BODY_BYTES, 60
PARSED_AT_ONCE = 1_000_000  # bytes. One record of a tracker may hold thousands of events, which count too
JSON = "application/json"
# Browsers send other sites' requests of these types only after asking, and nothing here says yes.
TYPES = (JSON, "application/x-ndjson", "text/csv", "text/tab-separated-values", "application/xml", "text/xml")
_TOO_MANY = f"A body may have at most {MAX_RECORDS:,} records, and a JSON array {MAX_COMMAS:,} values."
_TOO_DEEP = f"JSON may be nested at most {MAX_JSON_DEPTH:,} levels deep."
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Bodies:
    def __init__(self) -> None:
        self._in_hand = 0

    @asynccontextmanager
    async def of(self, request: Request, types: tuple[str, ...], most: int) -> AsyncIterator[bytes]:
        """It counts against what all requests may hold together, until it is left."""
        if _type(request) not in types:
            raise HTTPException(415, f"Send the header Content-Type, with {' or '.join(types)}.")
        if request.headers.get("content-encoding", "identity") != "identity":
            raise HTTPException(415, "Send the body uncompressed.")
        chunks, size = [], 0
        try:
            async with _in_time():
                async for chunk in request.stream():
                    size, self._in_hand = size + len(chunk), self._in_hand + len(chunk)
                    if size > most:
                        raise HTTPException(413, f"This body may have at most {most:,} bytes.")
                    if self._in_hand > MAX_BYTES_IN_HAND:
                        raise HTTPException(429, "Too much is being sent at once.", {"Retry-After": "1"})
                    chunks.append(chunk)
            yield b"".join(chunks).removeprefix(codecs.BOM_UTF8)
        finally:
            self._in_hand -= size

    async def json(self, request: Request, most: int) -> Any:
        async with self.of(request, (JSON,), most) as body:
            if is_too_deep(body):
                raise HTTPException(400, _TOO_DEEP)
            try:
                return msgspec.json.decode(body)
            except (msgspec.DecodeError, UnicodeError) as error:
                raise HTTPException(400, f"The body is not valid JSON: {error}") from error


class Post:
    """Records that were posted."""

    def __init__(self, body: bytes, request: Request, kind: Kind, options: Options) -> None:
        self.body, self._is_json, self._topic = body, _type(request) == JSON, request.headers.get(TOPIC_HEADER)
        self.is_plain_json = self._is_json and not (options.formats or options.columns)
        self._reading = Reading(f"POST /{kind.noun}s", kind, options, json_bytes=PARSED_AT_ONCE)

    @cached_property
    def payloads(self) -> list[bytes]:
        """Of one JSON record, or an array of them."""
        if self._topic:  # Shopify's, without which a product's deletion is only a number
            return [msgspec.json.encode({"topic": self._topic, "body": msgspec.Raw(self.body)})]
        if not self.body.lstrip().startswith(b"["):
            return [self.body]
        try:
            # The commas first: sixteen million zeros would take a gigabyte to split.
            records = None if self.body.count(b",") > MAX_COMMAS else _split(self.body)
        except RecursionError:
            raise HTTPException(400, _TOO_DEEP) from None
        except msgspec.DecodeError as error:
            raise HTTPException(400, f"The body is no valid JSON array: {error}") from error
        if records is None or len(records) > MAX_RECORDS:
            raise HTTPException(413, _TOO_MANY)
        payloads = list(map(bytes, records))
        if max(map(len, payloads), default=0) > MAX_JSON_DEPTH and any(map(is_too_deep, payloads)):
            raise HTTPException(400, _TOO_DEEP)
        return payloads

    def records(self) -> list[Checked[Any]]:
        batches, count = [], 0
        try:
            for checked in read_alone(self.payloads if self._is_json else self.body, self._reading):
                rejected_record_count = sum(not isinstance(reject, FieldReject) for reject in checked.rejects)
                count += checked.accepted_count + rejected_record_count + checked.skipped
                if count > MAX_RECORDS:
                    raise HTTPException(413, _TOO_MANY)
                batches.append(checked)
        except PCompanionError as error:
            raise HTTPException(400, str(error)) from error
        return batches


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            yield
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The body did not arrive whole within {UPLOAD_SECONDS} s.") from None


def _type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
