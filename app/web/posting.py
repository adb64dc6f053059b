"""Takes the records of all requests that are waiting in one go, since each commit has a fixed cost."""

import asyncio
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import polars as pl

from pcompanion.core.rejects import Checked
from pcompanion.formats.event_payloads import OWN, parse_events
from pcompanion.formats.kinds import EVENTS, Kind
from pcompanion.formats.tables import BATCH_ROWS, line_origin
from pcompanion.replies import Receipt
from pcompanion.service import Service
from pcompanion.streams.admission import merge_event_batches
from pcompanion.web.bodies import Post
from pcompanion.web.running import Running

SMALL_BYTES = 20_000


@dataclass
class _Waiting:
    post: Post
    batches: list[Checked[Any]] | None  # none while it is still to be parsed
    done: asyncio.Future[Receipt] = field(default_factory=asyncio.Future)


class Posting:
    def __init__(self, kind: Kind, running: Running) -> None:
        self._kind, self._running = kind, running
        self._waiting: list[_Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    async def take(self, post: Post) -> Receipt:
        """Returns once the records are durable."""
        is_small = self._kind is EVENTS and post.is_plain_json and len(post.body) <= SMALL_BYTES
        if is_small:
            _ = post.payloads  # a broken array is this request's failure alone
        self._waiting.append(one := _Waiting(post, None if is_small else await asyncio.to_thread(post.records)))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await one.done

    async def _work(self) -> None:
        while self._waiting:
            group, size = [], 0
            while self._waiting and size < BATCH_ROWS:
                group.append(one := self._waiting.pop(0))
                size += sum(len(checked.records) for checked in one.batches) if one.batches else 100
            try:
                results: list[Any] = await asyncio.to_thread(self._deliver, group, await self._running.ready())
            except Exception as error:
                results = [error] * len(group)
            for one, result in zip(group, results, strict=True):
                if not one.done.cancelled():
                    (one.done.set_exception if isinstance(result, Exception) else one.done.set_result)(result)

    def _deliver(self, group: list[_Waiting], service: Service) -> list[Receipt]:
        together = _parsed_together([one.post for one in group if one.batches is None])
        for one in group if together is None else ():
            one.batches = one.post.records() if one.batches is None else one.batches
        batches = [*chain.from_iterable(one.batches or () for one in group), *filter(None, [together])]
        delivery = service.add(self._kind, self._merge_batches(batches))
        parts = iter(delivery.split_records(checked.accepted_count for checked in batches))
        if together is None:
            return [Receipt.of((checked, next(parts)) for checked in one.batches or ()) for one in group]
        *own_parts, shared_part = parts
        parts = iter(own_parts)
        shared_parts = iter(shared_part.split_records(len(one.post.payloads) for one in group if one.batches is None))
        return [
            Receipt.of([(together, next(shared_parts))])
            if one.batches is None
            else Receipt.of((checked, next(parts)) for checked in one.batches)
            for one in group
        ]

    def _merge_batches(self, batches: list[Checked[Any]]) -> Checked[Any]:
        if batches and self._kind is EVENTS:
            return merge_event_batches(batches)
        return Checked(
            [record for checked in batches for record in checked.records],
            [reject for checked in batches for reject in checked.rejects],
        )


def _parsed_together(posts: list[Post]) -> Checked[pl.DataFrame] | None:
    """None unless each record is one good event. Then each request must be parsed alone, to learn which are its."""
    if len(posts) < 2:
        return None
    payloads = [payload for post in posts for payload in post.payloads]
    record_numbers = [number for post in posts for number in range(1, len(post.payloads) + 1)]
    checked = parse_events(payloads, line_origin("POST /events", record_numbers, "record"), only=OWN)
    return checked if len(checked.records) == len(payloads) else None
