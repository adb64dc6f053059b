"""Reads files as `ingest` does, with or without a state."""

import csv
from contextlib import nullcontext
from functools import partial

import openpyxl
from shops import edge_counts

from pcompanion.core.lists import decode_list
from pcompanion.formats.files import read_file, reading_of
from pcompanion.formats.kinds import EVENTS, PRODUCTS
from pcompanion.formats.options import Options
from pcompanion.ingest import Files, load
from pcompanion.streams.state.stored_lists import look_up


def batches(path, kind=EVENTS, **options):
    return list(read_file(str(path), reading_of(str(path), kind, Options(**options))))


def events(path, column=None, **options):
    read = batches(path, **options)
    rows = [row for batch in read for row in (batch.records[column] if column else batch.records.rows())]
    return rows, faults(read)


def products(path, **options):
    read = batches(path, PRODUCTS, **options)
    return [update for batch in read for update in batch.records], faults(read)


def faults(read):
    return [(reject.origin, reject.cause) for batch in read for reject in batch.rejects]


def table(path, *rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(row.split("|") if isinstance(row, str) else row for row in rows)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row.split("|"))
    book.save(path)
    return path


def take_in(shop, catalogs=(), logs=(), full=False, **options):
    """`ingest`, on a `live_shop`. Gives its report and its failures as one text."""
    files = Files(list(map(str, catalogs)), list(map(str, logs)), Options(**options))
    loaded = load(partial(nullcontext, shop.intake), files, full)
    return "\n".join(loaded.report + loaded.failures)


def pairs(shop, relation="co_purchase"):
    edges = edge_counts(shop.ledger.graph.edges())
    return {(a, b): n for (a, b, kind), n in edges.items() if kind == relation and (a < b or kind[0] == "p")}


def offered(shop):
    """The products that lists may hold."""
    catalog = shop.ledger.catalog
    return {catalog.items.names[number] for number in catalog.available.values.nonzero()[0]}


def product_for(shop, item_id):
    shop.settled()
    return (found := look_up(shop.store, item_id)) and decode_list(found).item_id
