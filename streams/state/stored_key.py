"""The hash key of a state directory in the embedded mode."""

import msgspec

from pcompanion.core.hash_key import HashKey, KeyRecord, create_key_record, load_key
from pcompanion.streams.state.store import Store

HASH_KEY = "hash_key"


def open_hash_key(store: Store) -> HashKey:
    """Return the key of `store`, which must be writable. A new state gets one.

    If the setting `hash_key_file` is given, a stored secret moves to that file.
    """
    key_file = store.settings.hash_key_file
    if (stored := store.fact(HASH_KEY)) is None:
        save_key_record(store, record := create_key_record(key_file))
    else:
        record = msgspec.convert(stored, KeyRecord)
    key = load_key(record, key_file, str(store.folder))
    if key_file and record.secret:
        save_key_record(store, KeyRecord(record.fingerprint))
        store.compact()  # removes the overwritten value from RocksDB's files
    return key


def save_key_record(store: Store, record: KeyRecord) -> None:
    with store.batch() as batch:
        batch.set_fact(HASH_KEY, record)
