"""Tracks the updates that delete, sell out or retype an item until a worker has read them back from Kafka."""

from collections.abc import Iterable

from pcompanion.core.arrays import NONE
from pcompanion.core.catalog import Catalog
from pcompanion.core.products import Product, Update, updated


class PendingWithdrawals:
    """Create it before `updates` are sent. Hold the pipeline's lock for that and for each call."""

    def __init__(self, catalog: Catalog, updates: Iterable[Update]) -> None:
        self._records = catalog.records
        results: dict[str, Product] = {}
        for update in updates:
            if catalog.product_number(item_id := update["item_id"]) != NONE:
                results[item_id] = updated(results.get(item_id) or self._records.get(item_id), update)
        self._old_records = {
            item_id: self._records.get(item_id)
            for item_id, result in results.items()
            if _is_withdrawal(self._records.get(item_id), result)
        }

    def are_received(self) -> bool:
        """Whether each item has a newer record, which may be another producer's."""
        return all(self._records.get(item_id) is not old for item_id, old in self._old_records.items())

    def are_applied(self) -> bool:
        return self.are_received() and all(
            _is_withdrawal(old, self._records[item_id]) for item_id, old in self._old_records.items()
        )


def _is_withdrawal(old: Product | None, new: Product) -> bool:
    old = old or Product(new.item_id)
    return (new.deleted and not old.deleted) or (old.is_on_sale and not new.is_on_sale) or new.type != old.type
