"""Counts of the input that leaves neither an edge nor a reject. They tell a broken producer from a quiet shop."""

from collections import Counter

import msgspec

from pcompanion.streams.state.store import Batch, Store

INPUT_COUNTS = "input_counts"


class InputCounts(msgspec.Struct, frozen=True):
    skipped: int = 0  # events of other kinds, and lines that are no products
    expired: int = 0  # events dated before the window
    unknown_items: int = 0  # accepted events whose item the catalog lacks
    refused_requests: dict[int, int] = {}  # by HTTP status

    def __add__(self, other: InputCounts) -> InputCounts:
        return InputCounts(
            self.skipped + other.skipped,
            self.expired + other.expired,
            self.unknown_items + other.unknown_items,
            dict(sorted((Counter(self.refused_requests) + Counter(other.refused_requests)).items())),
        )


def load_input_counts(store: Store) -> InputCounts:
    return msgspec.convert(store.fact(INPUT_COUNTS, {}), InputCounts, str_keys=True)


def save_input_counts(counts: InputCounts, batch: Batch) -> None:
    batch.set_fact(INPUT_COUNTS, counts)
