"""The steps that bring a released state directory to the current format.

A step may be interrupted at any point, and then runs again from its start.
"""

import logging
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import numpy as np
import polars as pl
from tqdm import tqdm

from pcompanion.core.arrays import NONE
from pcompanion.core.events import NOBODY, list_sold_item_ids, rehash_events
from pcompanion.core.hash_key import HashKey, rehash_sessions
from pcompanion.core.items import Names
from pcompanion.core.migrations import StoredFormat
from pcompanion.core.rejects import Reject, scrub_stored_reject
from pcompanion.streams.counting.day_blocks import DayBlocks
from pcompanion.streams.counting.sessions import SESSIONS_AT_ONCE, Sessions
from pcompanion.streams.counting.touches import unpacked
from pcompanion.streams.state import reject_file
from pcompanion.streams.state.permissions import DUTIES
from pcompanion.streams.state.store import FORMAT, MIGRATED_FROM, TABLE_PREFIXES, Store, Table
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.state.stored_key import open_hash_key
from pcompanion.streams.state.stored_lists import LISTS_ARE_BEHIND

log = logging.getLogger(__name__)

# Format 5 has these tables under other prefixes, so each commit can move rows from an old table to a new one.
SESSIONS_4 = b"s"
REFUNDS_4 = b"r"
DERIVED_TABLES_4 = (b"d", b"o", b"e")


def migrate_state(store: Store) -> None:
    """Run the steps that `store` lacks. Earlier releases refuse it from the first commit on."""
    stored_format = store.fact(MIGRATED_FROM, store.fact("format"))
    if store.settings.hash_key_file and not store.fact("cluster"):
        open_hash_key(store)  # an invalid key file is refused while the earlier release can still open the state
    with store.batch() as batch:
        batch.set_fact("format", FORMAT)
        batch.set_fact(MIGRATED_FROM, stored_format)
    if store.fact("cluster"):
        _clear_worker_state(store)
    else:
        log.info("Migrating %s from state format %d to %d.", store.folder, stored_format, FORMAT)
        for migrate, next_format in STATE_FORMAT.plan_migration(stored_format, str(store.folder)):
            migrate(store)
            with store.batch() as batch:
                batch.set_fact(MIGRATED_FROM, next_format)
    with store.batch() as batch:
        batch.delete(Table.FACTS, MIGRATED_FROM.encode())


def _clear_worker_state(store: Store) -> None:
    """A worker's directory is a copy of its cluster's topics, from which the worker then rebuilds it."""
    log.info("%s is of an earlier release, and will be rebuilt from the topics.", store.folder)
    if (duties_directory := store.folder / DUTIES).exists():
        shutil.rmtree(duties_directory)
    with store.batch() as batch:
        for name, _ in store.scan(Table.FACTS):
            if name.decode() not in ("format", "settings", "cluster", MIGRATED_FROM):
                batch.delete(Table.FACTS, name)
    for table in TABLE_PREFIXES:
        if table != Table.FACTS:
            store.clear_table(table)
    store.compact()


def migrate_from_4(store: Store) -> None:
    """Replay the stored sessions under keyed hashes, which also derives the window, the repeats and the sold items."""
    key = open_hash_key(store)
    catalog = StoredCatalog(store)
    sessions = Sessions(store, catalog)
    edge_blocks = DayBlocks(store, catalog.items)
    with store.batch() as batch:
        batch.set_fact(LISTS_ARE_BEHIND, True)
        batch.delete(Table.FACTS, b"clock")
    for table in DERIVED_TABLES_4:
        store.clear_table(table)
    for table, row_keys, touches in tqdm(_scan_touches(store), "Migration", unit="batch", leave=False, disable=None):
        events = rehash_events(_convert_to_events(touches, catalog.items), key)
        with catalog.commit() as batch:
            catalog.save([], batch, sold_item_ids=list_sold_item_ids(events))
            edge_blocks.add(sessions.add(events, batch), batch)
            for row_key in row_keys:
                batch.delete(table, row_key)
        edge_blocks.fold()
    reject_file.rewrite_rejects(store.folder, Reject, partial(_migrate_reject, key=key))
    store.compact()  # removes the unkeyed hashes from RocksDB's files


def _migrate_reject(reject: Reject, key: HashKey) -> Reject:
    migrated = scrub_stored_reject(reject)
    rehash_sessions([migrated], key)
    return migrated


def _scan_touches(store: Store) -> Iterator[tuple[bytes, list[bytes], pl.DataFrame]]:
    """Yield a format-4 table, some of its keys and their touches. Refunds come first, so no count is taken back."""
    for rows in batched(store.scan(REFUNDS_4), SESSIONS_AT_ONCE, strict=False):
        row_keys = [row_key for row_key, _ in rows]
        yield REFUNDS_4, row_keys, unpacked(np.array([NOBODY]), [b"".join(row_key[4:] for row_key in row_keys)])
    for rows in batched(store.scan(SESSIONS_4), SESSIONS_AT_ONCE, strict=False):
        row_keys = [row_key for row_key, _ in rows]
        yield SESSIONS_4, row_keys, unpacked(np.frombuffer(b"".join(row_keys), ">u8"), [value for _, value in rows])


def _convert_to_events(touches: pl.DataFrame, items: Names) -> pl.DataFrame:
    """Return the first and the last event of each touch, in the columns of `anonymised`."""
    item_ids = [None if item == NONE else items.names[item] for item in touches["item"]]
    touches = touches.with_columns(item_id=pl.Series(item_ids, dtype=pl.String))
    first_events = touches.with_columns(time="first")
    last_events = touches.filter(pl.col("last") != pl.col("first")).with_columns(time="last")
    return pl.concat([first_events, last_events]).drop("item", "first", "last")


STATE_FORMAT: StoredFormat[Callable[[Store], None]] = StoredFormat("state", FORMAT, {4: migrate_from_4})
