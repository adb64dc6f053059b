"""Events given as a catalog, or the reverse. Events have item ids too, and would make a product of each."""

from pcompanion.core.events import Kind as EventKind
from pcompanion.formats import own_tables
from pcompanion.formats.json_records import Record
from pcompanion.formats.kinds import EVENTS, PRODUCTS, Kind
from pcompanion.formats.options import Options
from pcompanion.formats.recognition import MOST_COLUMNS, best_fit
from pcompanion.formats.tables import Header


def holds_events(first: Header | Record, kind: Kind, options: Options) -> bool:
    """Though it was given as products. `first` is a table's header, or the first JSON record."""
    if kind is not PRODUCTS or options.format_among(PRODUCTS.formats):
        return False
    if isinstance(first, dict):
        is_whole = not own_tables.EVENTS.missing(first, is_given=True)
        is_an_event = is_whole and str(first["event"]).upper() in EventKind.__members__
        return is_an_event and first.keys().isdisjoint({"title", "in_stock", "deleted"})
    is_a_catalog = {"item_id", "title"} <= own_tables.PRODUCTS.positions(first.cells[:MOST_COLUMNS]).keys()
    return not is_a_catalog and not best_fit([first], EVENTS, options).missing


def is_a_shops_catalog(header: Header) -> bool:
    """An own or a plain table of products has too few marks to be told from broken events."""
    layouts = (layout for layout in PRODUCTS.particular if layout is not own_tables.PRODUCTS)
    return any(not layout.missing(layout.positions(header.cells[:MOST_COLUMNS]), is_given=False) for layout in layouts)
