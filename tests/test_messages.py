"""What the internal topics carry, without a broker."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from shops import NOON, checked, event

from pcompanion.core.edges import SOURCE, TARGET
from pcompanion.core.events import anonymised
from pcompanion.core.hash_key import HashKey
from pcompanion.core.items import Names
from pcompanion.core.products import Product
from pcompanion.core.window import Window
from pcompanion.streams.kafka.topics.blocks import edge_blocks, edges_in, event_blocks, events_in
from pcompanion.streams.kafka.topics.product_log import Stamp, merged


def message(block):
    return SimpleNamespace(value=lambda: block.value)


def test_across_partitions_the_later_message_wins_field_by_field():
    messages = [
        ({"item_id": "a", "title": "Old", "type": "mugs"}, Stamp(1, 0, 7)),
        ({"item_id": "a", "deleted": True}, Stamp(2, 1, 7)),
        ({"item_id": "a", "title": "New", "in_stock": False}, Stamp(3, 2, 7)),
    ]
    for order in permutations(messages):
        entry = None
        for update, stamp in order:
            entry = merged(entry, update, stamp)
        assert entry.product == Product("a", title="New", type="mugs", in_stock=False)
    assert merged(entry, {"item_id": "a", "title": "Next"}, Stamp(0, 2, 8)).product.title == "Next"


def test_a_message_that_is_read_again_does_not_bring_a_deleted_product_back():
    created = {"item_id": "a", "title": "Mug"}, Stamp(1, 0, 0)
    deleted = merged(merged(None, *created), {"item_id": "a", "deleted": True}, Stamp(1, 0, 1))
    assert merged(deleted, *created).product.deleted


def test_event_blocks_fit_a_broker_and_keep_sessions_together():
    events = [event("view", f"{n:0900}", f"s{n % 50}") for n in range(5000)]
    events = anonymised(
        checked([*events, {"timestamp": NOON, "event": "refund", "order_id": "o", "quantity": 2}]), HashKey("secret")
    )
    found = list(event_blocks(events, 3, 100_000))
    assert max(len(block.value) for _, block in found) <= 100_000
    rows = pl.concat(events_in([message(block)]).with_columns(partition=partition) for partition, block in found)
    homes = dict(rows.group_by("session").agg(pl.col("partition").n_unique()).iter_rows())
    assert homes.pop(0) == 3
    assert list(homes.values()) == [1] * 50
    assert_frame_equal(rows.select(events.columns).fill_nan(None).unique(), events, check_row_order=False)


@given(st.integers(0, 2**32), st.integers(200, 5000))
def test_edge_blocks_mean_the_same_to_a_worker_that_numbers_items_differently(seed, size):
    def named(deltas, items):
        rows = ((day, *row) for day, block in deltas.items() for row in block.tolist())
        return sorted((day, items.names[target], *counts, items.names[source]) for day, target, *counts, source in rows)

    random, writer, reader = np.random.default_rng(seed), Names(map(str, range(40))), Names(["other", "7"])
    deltas = {
        day: random.integers(-9, 9, (random.integers(1, 300), SOURCE + 1)).astype(np.int32) for day in (-3, 11, 12)
    }
    for block in deltas.values():
        block[:, [SOURCE, TARGET]] = random.integers(0, 40, (len(block), 2))
    window = Window(15).add_days(range(-3, 13))
    blocks = edge_blocks(deltas, writer, window, size)
    assert max(len(block.value) for block in blocks) <= size
    read_window, read = edges_in(list(map(message, blocks)), reader, Window(15))
    del deltas[-3]
    assert (read_window, named(read, reader)) == (window, named(deltas, writer))
