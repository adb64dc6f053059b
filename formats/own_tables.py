"""Tables whose columns are the records' own fields."""

from collections.abc import Iterator

import polars as pl

from pcompanion.core.event_checks import EVENT_READERS, check_events
from pcompanion.core.product_checks import PRODUCT_READERS
from pcompanion.core.rejects import Checked
from pcompanion.formats.layouts import Layout, plain
from pcompanion.formats.shops.product_rows import row_by_row
from pcompanion.formats.tables import Table


def _events(tables: Iterator[Table]) -> Iterator[Checked[pl.DataFrame]]:
    return (check_events(table.columns, table.origin, table.broken, table.readers(EVENT_READERS)) for table in tables)


EVENTS = Layout(
    "events",
    {name: plain(name) for name in EVENT_READERS},
    _events,
    # A file of refunds by order needs no item_id.
    required=(("timestamp",), ("event",), ("item_id", "order_id"), ("session_id", "order_id", "user_id")),
    gives_way_without=("item_id", "sku"),
    is_strict=True,
)
PRODUCTS = Layout(
    "products",
    {name: plain(name) for name in PRODUCT_READERS},
    row_by_row(lambda values, _: values),
    required=(("item_id",),),
    gives_way_without=("title",),
    is_strict=True,
)
