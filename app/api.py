"""The Python API: `serve`, inside your own process and without HTTP."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count
from os import PathLike, fspath
from typing import Any, Self, TypedDict, Unpack

import msgspec
import polars as pl

from pcompanion.backends import Backend, backend_for
from pcompanion.core.errors import NotFound, PCompanionError, UnknownItem, UsageError
from pcompanion.core.filters import checked_filters
from pcompanion.core.json_depth import MAX_JSON_DEPTH
from pcompanion.core.lists import Cart, Complement, ProductList, decode_list
from pcompanion.core.product_checks import JSON_ONLY_READERS
from pcompanion.core.rejects import Checked
from pcompanion.core.rules import AllowSameType, BlockPair, BlockProduct, BlockTypes, Pin, Rule
from pcompanion.core.settings import Settings, load_settings
from pcompanion.formats.files import Reading, read_alone
from pcompanion.formats.kinds import EVENTS, PRODUCTS, Kind
from pcompanion.formats.opening import Source, name_of
from pcompanion.formats.options import checked_options
from pcompanion.health import Watch
from pcompanion.indexer.inspection import ProductFacts, TypeMap
from pcompanion.replies import Explained, Health, Receipt
from pcompanion.service import Service
from pcompanion.streams.admission import Delivery
from pcompanion.streams.engine import Engine
from pcompanion.streams.kafka.client.connection import Connection
from pcompanion.streams.state.stored_lists import stored_lists

__all__ = [
    "AllowSameType",
    "BlockPair",
    "BlockProduct",
    "BlockTypes",
    "Cart",
    "Complement",
    "Explained",
    "Health",
    "NotFound",
    "PCompanionError",
    "Pin",
    "ProductFacts",
    "ProductList",
    "Receipt",
    "Shop",
    "TypeMap",
    "UnknownItem",
    "UsageError",
]

log = logging.getLogger(__name__)

Records = Iterable[Mapping[str, Any]] | pl.DataFrame | str | PathLike[str]


class FilterArguments(TypedDict, total=False):
    length: int
    types: list[str]
    brands: list[str]
    min_price: float
    max_price: float
    exclude: list[str]
    exclude_types: list[str]


class FileArguments(TypedDict, total=False):
    format: str
    columns: Mapping[str, str]
    encoding: str
    date_order: str


class Shop:
    """Runs the pipeline in a thread, until it is closed. With `kafka` it is one more worker of that cluster.

    Other keywords are the settings of the command line. With `wait`, a read first waits until every list reflects what
    this object has written, as a notebook expects. A program that writes all the time should turn that off.
    """

    def __init__(self, state: str | PathLike[str], *, wait: bool = True, **settings: Any) -> None:
        if unknown := settings.keys() - Settings.model_fields.keys():
            raise UsageError(f"{min(unknown)} is no setting.")
        backend = backend_for(load_settings({"state": state, **settings}))
        self._waits, self._stop, self._started = wait, threading.Event(), threading.Event()
        self._writes = count(1)
        self._written, self._caught_up_with = next(self._writes), 0
        self._running: Service | None = None
        self._ended: Future[None] = Future()
        if backend.settings.kafka:
            Connection(backend.settings)  # fails if no broker answers, for which a worker would wait for ever
        threading.Thread(target=self._serve, args=(backend,), daemon=True).start()
        try:
            self._started.wait()
        except KeyboardInterrupt:
            self._stop.set()
            raise
        if self._ended.done():
            self._ended.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop.set()
        self._ended.result()

    def add_products(self, records: Records, **how: Unpack[FileArguments]) -> Receipt:
        """Takes records, a Polars frame, or the path of a file in any format that `ingest` reads."""
        return self._add(records, PRODUCTS, how)

    def add_events(self, records: Records, **how: Unpack[FileArguments]) -> Receipt:
        return self._add(records, EVENTS, how)

    def delete_product(self, item_id: str) -> None:
        self._settled.delete_product(str(item_id))
        self._written = next(self._writes)

    def train(self, seed: int = 0) -> str:
        message = self._service.engine.train(seed)
        self._written = next(self._writes)
        return message

    def complements(self, item_id: str, **filters: Unpack[FilterArguments]) -> ProductList:
        return self._settled.complements(str(item_id), checked_filters(filters))

    def cart(self, item_ids: Iterable[str], **filters: Unpack[FilterArguments]) -> Cart:
        return self._settled.cart(
            [item_ids] if isinstance(item_ids, str) else list(map(str, item_ids)), checked_filters(filters)
        )

    def similar(self, item_id: str, **filters: Unpack[FilterArguments]) -> ProductList:
        return self._settled.similar(str(item_id), checked_filters(filters))

    def lists(self) -> list[ProductList]:
        return list(map(decode_list, stored_lists(self._settled.engine.pipeline.store)))

    def search(self, words: str, most: int = 20) -> list[ProductFacts]:
        return self._settled.search(words, most)

    def explain(self, item_id: str) -> Explained:
        return self._settled.explain(str(item_id))

    def try_draft(self, product: Mapping[str, Any]) -> Explained:
        return self._settled.try_draft(product)

    def type_map(self, most: int = 30) -> TypeMap:
        return self._settled.type_map(most)

    def status(self) -> Health:
        return Watch(self._settled.engine).health()

    def rules(self) -> list[dict[str, Any]]:
        return self._settled.rules()

    def add_rule(self, rule: Rule | Mapping[str, Any]) -> str:
        """Returns its id."""
        [added] = self._service.add_rules([rule])
        self._written = next(self._writes)
        return str(added["id"])

    def remove_rule(self, rule_id: str) -> None:
        self._service.remove_rule(rule_id)
        self._written = next(self._writes)

    @property
    def _service(self) -> Service:
        if self._ended.done():
            self._ended.result()
        if self._running is None:
            raise PCompanionError("The shop is closed." if self._stop.is_set() else "The worker is starting over.")
        return self._running

    @property
    def _settled(self) -> Service:
        if self._waits and (written := self._written) != self._caught_up_with:
            self._service.engine.catch_up()
            self._caught_up_with = written
        return self._service

    def _add(self, records: Records, kind: Kind, how: FileArguments) -> Receipt:
        columns = [f"{name}={heading}" for name, heading in how.get("columns", {}).items()]
        formats = [how["format"]] if "format" in how else []
        options = checked_options(formats, columns, how.get("encoding"), how.get("date_order"))
        source = _source(records)
        reading = Reading(name_of(source) if isinstance(source, str) else f"add_{kind.noun}s", kind, options)

        def added(checked: Checked[Any]) -> tuple[Checked[Any], Delivery]:
            delivery = self._service.add(kind, checked)
            self._written = next(self._writes)
            return checked, delivery

        receipt = Receipt.of(map(added, read_alone(source, reading)))
        if reading.unread_sheets:
            log.warning("%s has sheets with other columns, not read: %s", source, ", ".join(reading.unread_sheets))
        return receipt

    def _serve(self, backend: Backend) -> None:
        try:
            backend.serve(self._front, self._stop)
            self._ended.set_result(None)
        except BaseException as error:
            self._ended.set_exception(error)
        self._started.set()

    @contextmanager
    def _front(self, engine: Engine) -> Iterator[None]:
        self._running = Service(engine)
        self._started.set()
        try:
            yield
        finally:
            self._running = None


def _source(records: Records) -> Source | list[bytes]:
    if isinstance(records, str | PathLike):
        return fspath(records)
    if isinstance(records, pl.DataFrame):
        if JSON_ONLY_READERS.keys().isdisjoint(records.columns):
            return [] if records.is_empty() else records
        records = records.to_dicts()  # only JSON has lists
    return list(map(_payload, [records] if isinstance(records, Mapping) else records))


def _payload(record: object) -> bytes:
    try:
        return msgspec.json.encode(record, enc_hook=_plain)
    except RecursionError:
        return b"[" * (MAX_JSON_DEPTH + 1)  # which is rejected as nested too deeply
    except UnicodeError, TypeError:
        return b"{"  # which is rejected as no JSON, and leaves its neighbours alone


def _plain(value: Any) -> Any:
    """Rows from pandas hold NumPy's values, and its own kinds of times and of nothing."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else None if str(value) in ("NaT", "<NA>") else str(value)
