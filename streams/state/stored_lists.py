"""Finished lists on disk. Reading them needs no model and no counts, so it is quick at any size."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from pcompanion.core.lists import ListChange
from pcompanion.core.look_ups import list_for
from pcompanion.core.products import Product
from pcompanion.streams.state.store import Store, Table, is_in_use

log = logging.getLogger(__name__)

CHANGES_KEPT = 1000  # commits whose ids are kept for `follow`
LISTS_IN_A_BLOCK = 20_000
POLL_SECONDS = 0.1
SERIAL = "lists_serial"  # a fact: how many commits of lists there have been
LISTS_ARE_BEHIND = "lists_are_behind"  # a fact: a writer is at work, or was cut short
INVALID_SINCE = "lists_invalid_since"  # a fact: Unix time in ns, while lists may hold a product that they must not
INVALID_POLL_SECONDS = 0.02
SILENT_WAIT_SECONDS = 2


class InvalidationMarker:
    """The writer's side of the fact `INVALID_SINCE`. It survives a crash, and the next writer clears it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.is_set = store.fact(INVALID_SINCE) is not None

    def set(self) -> None:
        if not self.is_set:
            self._write_fact(time.time_ns())

    def clear(self) -> None:
        self._write_fact(None)

    def _write_fact(self, invalid_since: int | None) -> None:
        with self._store.batch() as batch:
            batch.set_fact(INVALID_SINCE, invalid_since)
        self.is_set = invalid_since is not None


def wait_for_valid_lists(store: Store) -> bool:
    """Wait until the writer has rewritten the lists that its acknowledged changes invalidated.

    Return False if the writer ends first. A different value of the fact means that it was cleared in between.
    """
    invalid_since = store.fact(INVALID_SINCE)
    log_time = time.monotonic() + SILENT_WAIT_SECONDS
    while invalid_since is not None and store.fact(INVALID_SINCE) == invalid_since:
        if not is_in_use(store.folder):
            return False
        if time.monotonic() > log_time:
            log.info("Waiting for the writer of %s to rewrite the lists that hold withdrawn products.", store.folder)
            log_time = math.inf
        time.sleep(INVALID_POLL_SECONDS)
        store.catch_up()
    return True


def store_lists(store: Store, changes: Sequence[ListChange]) -> None:
    serial = latest_serial(store) + 1
    with store.batch(is_derived=True) as batch:
        for product_id, text in changes:
            if text is None:
                batch.delete(Table.LISTS, product_id.encode())
            else:
                batch.put(Table.LISTS, product_id.encode(), text)
        batch.set_fact(SERIAL, serial)
        batch.put(Table.CHANGES, _slot(serial), msgspec.json.encode([product_id for product_id, _ in changes]))


def stored_lists(store: Store) -> Iterator[bytes]:
    return (text for _, text in store.scan(Table.LISTS))


def blocks_of_lists(store: Store) -> Iterator[list[bytes]]:
    """Each is read when it is asked for, so it has all that was written until then."""
    start = b""
    while block := dict(islice(store.scan(Table.LISTS, start), LISTS_IN_A_BLOCK)):
        yield list(block.values())
        start = next(reversed(block)) + b"\0"


def look_up(store: Store, item_id: str) -> bytes | None:
    def group_of(item_id: str) -> str | None:
        if match := store.get(Table.MATCHES, item_id.encode()):
            return match.decode()
        record = store.get(Table.PRODUCTS, item_id.encode())
        return None if record is None else msgspec.json.decode(record, type=Product).group_id

    return list_for(item_id, group_of, lambda product_id: store.get(Table.LISTS, product_id.encode()))


def latest_serial(store: Store) -> int:
    return store.fact(SERIAL, 0)


def changed_between(store: Store, seen: int, latest: int) -> list[str] | None:
    """The products whose lists changed after one serial and up to another. None if that is no longer known."""
    commits = store.get_many(Table.CHANGES, [_slot(serial + 1) for serial in range(seen, latest)[:CHANGES_KEPT]])
    if latest_serial(store) - seen > CHANGES_KEPT:  # looked at last, since the writer may be reusing the slots
        return None
    return list(dict.fromkeys(name for names in commits for name in msgspec.json.decode(names or b"[]")))


def follow(store: Store) -> Iterator[ListChange]:
    """Lists as another process changes them, without end."""
    seen = latest_serial(store)
    while True:
        time.sleep(POLL_SECONDS)
        store.catch_up()
        if (changed := changed_between(store, seen, latest := latest_serial(store))) is None:
            yield from ((key.decode(), text) for key, text in store.scan(Table.LISTS))
            changed = changed_between(store, latest - CHANGES_KEPT, latest) or []  # for the deletions
        yield from ((product_id, store.get(Table.LISTS, product_id.encode())) for product_id in changed)
        seen = latest


def _slot(serial: int) -> bytes:
    return (serial % CHANGES_KEPT).to_bytes(2)
