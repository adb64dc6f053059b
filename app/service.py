"""The verbs of a running shop, behind both HTTP and the Python API. Any thread may call them."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from pcompanion.core.arrays import NONE
from pcompanion.core.errors import NotFound, PCompanionError, UnknownItem, UsageError
from pcompanion.core.filters import Filters
from pcompanion.core.lists import Cart, ProductList, decode_list, timestamp
from pcompanion.core.product_checks import check_product
from pcompanion.core.products import Update, updated
from pcompanion.core.rejects import Checked, Reject
from pcompanion.core.rules import MOST_RULES, Rule, RuleChange, checked_rule, rule_id
from pcompanion.core.withdrawals import PendingWithdrawals
from pcompanion.formats.kinds import PRODUCTS, Kind
from pcompanion.indexer import inspection
from pcompanion.indexer.inspection import ProductFacts, TypeMap
from pcompanion.indexer.questions import Found, Questions
from pcompanion.replies import Explained
from pcompanion.streams.admission import Delivery
from pcompanion.streams.engine import Engine
from pcompanion.streams.intake import deliver
from pcompanion.streams.state.stored_lists import look_up

ECHO_SECONDS = 3  # in which what was written to Kafka usually comes back to this worker
APPLY_TIMEOUT_SECONDS = 30  # for a withdrawal or a rule to come back, which may include a failover
# A withdrawn best seller invalidates most lists. Requests beyond this many get the remaining entries, and do not queue.
MAX_CONCURRENT_REFILLS = 16
NO_FILTERS = Filters()


class Service:
    def __init__(self, engine: Engine) -> None:
        self.engine, self._store, self._catalog = engine, engine.pipeline.store, engine.pipeline.catalog
        self._lists, self._turns = engine.pipeline.lists, engine.pipeline.turns
        self._questions = Questions(self._lists)
        self._products_sent_at = -float(ECHO_SECONDS)
        self._refill_slots = threading.Semaphore(MAX_CONCURRENT_REFILLS)

    def stored_list(self, item_id: str) -> bytes | None:
        """Return the stored JSON, unless the list is empty or a change has invalidated it. It takes no lock."""
        text = look_up(self._store, item_id)
        return text if text and self._lists.eligibility.is_servable(text) else None

    def complements(self, item_id: str, filters: Filters = NO_FILTERS) -> ProductList:
        def rank_list() -> ProductList:
            return self._asked(item_id, lambda product: self._questions.complements([product], filters))

        is_unfiltered = msgspec.structs.replace(filters, length=None) == NO_FILTERS
        if not (is_unfiltered and (text := look_up(self._store, item_id))):
            return rank_list()
        stored = decode_list(text)
        eligible = self._lists.eligibility.find_eligible_entries(stored)
        if not eligible or (filters.length or 0) > len(stored.complements):
            return rank_list()
        is_short = len(eligible) < (filters.length or len(stored.complements))
        if is_short and self._refill_slots.acquire(blocking=False):
            try:
                return rank_list()
            finally:
                self._refill_slots.release()
        return msgspec.structs.replace(stored, complements=eligible[: filters.length])

    def similar(self, item_id: str, filters: Filters = NO_FILTERS) -> ProductList:
        return self._asked(item_id, lambda product: self._questions.similar(product, filters))

    def cart(self, item_ids: Sequence[str], filters: Filters = NO_FILTERS) -> Cart:
        with self._turns:
            return self._questions.rank_cart(item_ids, filters)

    def search(self, words: str, most: int = 20) -> list[ProductFacts]:
        with self._turns:
            return inspection.search(self._lists, self._questions.directory, words, most)

    def explain(self, item_id: str) -> Explained:
        shown = self.complements(item_id)
        with self._turns:
            product = self._questions.product(shown.item_id)
            [facts] = inspection.facts_of(self._lists, [product])
            entries = inspection.evidence_for(self._lists, product, shown.complements)
        return Explained(facts, shown.type, entries, shown.model, shown.as_of, shown.why_empty)

    def try_draft(self, record: Mapping[str, Any]) -> Explained:
        if isinstance(update := check_product({**record, "item_id": "draft"}, "The draft"), Reject):
            raise UsageError(f"The draft's {update.cause}.")
        if not (update.get("title") or update.get("type")):
            raise UsageError("A draft needs a title or a type.")
        with self._turns:
            type_name, found = self._questions.draft(updated(None, update))
            entries, model = inspection.evidence_for(self._lists, None, found.entries), self._model
        return Explained(None, type_name, entries, model, timestamp(), found.why_empty)

    def type_map(self, most: int = 30) -> TypeMap:
        with self._turns:
            return inspection.type_map(self._lists, most)

    def add(self, kind: Kind, checked: Checked[Any]) -> Delivery:
        """Returns once the records are durable."""
        with self._applying_withdrawals(checked.records if kind is PRODUCTS else []):
            delivery = deliver(checked, self.engine.intake)
        if kind is PRODUCTS:
            self._products_sent_at = time.monotonic()
        return delivery

    def delete_product(self, item_id: str) -> list[str]:
        """A product goes with all its variants. Returns the items that were deleted."""

        def live_items() -> list[str]:
            records, is_product = self._catalog.records, self._catalog.product_number(item_id) != NONE
            live = [one for one in self._catalog.items_of(item_id) if one in records and not records[one].deleted]
            is_made_of_orders = is_product and not live and not self._catalog.group_id(item_id)
            return sorted(live) + [item_id] * is_made_of_orders

        if not (item_ids := self._soon(live_items, self._products_sent_at)):
            raise UnknownItem(item_id)
        deletions: list[Update] = [{"item_id": one, "deleted": True} for one in item_ids]
        with self._applying_withdrawals(deletions):
            self.engine.intake.add_products(deletions)
        return item_ids

    def rules(self) -> list[dict[str, Any]]:
        with self._turns:
            return [self._shown(name, rule) for name, rule in sorted(self._catalog.rules.items())]

    def add_rules(self, records: Sequence[object]) -> list[dict[str, Any]]:
        """One bad record refuses all."""
        checked = (checked_rule(record, f"Record {place}") for place, record in enumerate(records, 1))
        rules = {rule_id(rule): rule for rule in checked}
        with self._turns:
            if len(self._catalog.rules.keys() | rules.keys()) > MOST_RULES:
                raise UsageError(f"There may be at most {MOST_RULES:,} rules.")
        self._change(list(rules.items()))
        with self._turns:
            return [self._shown(name, rule) for name, rule in rules.items()]

    def remove_rule(self, name: str) -> None:
        if name not in self._catalog.rules:
            raise NotFound(f"There is no rule with the id {name[:100]!r}.")
        self._change([(name, None)])

    @property
    def _model(self) -> str:
        return self._lists.ranker.model.card.name

    def _asked(self, item_id: str, ask: Callable[[int], Found]) -> ProductList:
        if item_id not in self._catalog.items:  # a crawler's guesses should not queue for a turn
            raise UnknownItem(item_id)
        with self._turns:
            product, types = self._questions.product(item_id), self._lists.types
            own = self._catalog.items.names[product], types.names.names[types.of.values[product]]
            found = ask(product)
            return ProductList(*own, found.entries, self._model, timestamp(), found.why_empty)

    def _shown(self, name: str, rule: Rule) -> dict[str, Any]:
        why_idle = self._lists.rules.idle.get(name)
        fields = msgspec.to_builtins(rule)
        named = {value: self._catalog.product_number(value) for key, value in fields.items() if key.endswith("_id")}
        titles = {item_id: self._catalog.title(number) for item_id, number in named.items() if number != NONE}
        return {"id": name, **fields, "titles": titles} | ({"why_idle": why_idle} if why_idle else {})

    def _change(self, changes: list[RuleChange]) -> None:
        self.engine.intake.change_rules(changes)
        if self._store.settings.kafka:
            self._wait_until_applied(lambda: all(self._catalog.rules.get(name) == rule for name, rule in changes))

    @contextmanager
    def _applying_withdrawals(self, updates: Sequence[Update]) -> Iterator[None]:
        """On exit, wait until this process has applied those of `updates` that delete, sell out or retype a product.

        The embedded mode has done so by then. A worker gets them back from Kafka.
        """
        if not (updates and self._store.settings.kafka):
            yield
            return
        with self._turns:
            pending = PendingWithdrawals(self._catalog, updates)
        yield
        self._wait_until_applied(pending.are_received)
        self._soon(pending.are_applied, time.monotonic())  # times out only if a later update has undone one

    def _wait_until_applied(self, is_applied: Callable[[], bool]) -> None:
        if not self._soon(is_applied, time.monotonic(), APPLY_TIMEOUT_SECONDS):
            raise PCompanionError(
                f"The change is stored in Kafka, but this worker has not read it within {APPLY_TIMEOUT_SECONDS} s, "
                "so its lists may not reflect it. Check `status`. Sending it again does no harm."
            )

    def _soon(self, look: Callable[[], Any], written_at: float, timeout_seconds: float = ECHO_SECONDS) -> Any:
        while True:
            with self._turns:
                found = look()
            if found or time.monotonic() > written_at + timeout_seconds:
                return found
            time.sleep(0.02)
