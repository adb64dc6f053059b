"""What a writer knows from memory and notes in its folder, so that `status` need not load the state."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from pcompanion.streams.state.store import Store


class Summary(msgspec.Struct, frozen=True):
    model: str
    products: int
    in_stock: int
    pairs: int  # ordered ones, with any count
    lists_waiting: int

    def store_in(self, store: Store) -> None:
        with store.batch(is_derived=True) as batch:
            batch.set_fact("summary", self)

    @classmethod
    def stored_in(cls, store: Store) -> Summary | None:
        fact = store.fact("summary")
        return fact and msgspec.convert(fact, cls)


def bytes_in(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # RocksDB deletes files as it compacts
                total += Path(place, name).stat().st_size
    return total
