"""What the verbs answer, over HTTP and in Python."""

from collections.abc import Iterable
from typing import Any

import msgspec

from pcompanion.core.rejects import Checked, Reject
from pcompanion.indexer.inspection import Evidence, ProductFacts
from pcompanion.model.card import Card
from pcompanion.streams.admission import Delivery, Outcome, count_skipped
from pcompanion.streams.status import Lag


class Explained(msgspec.Struct):
    product: ProductFacts | None  # none for a draft
    type: str
    entries: list[Evidence]
    model: str
    as_of: str
    why_empty: str | None


class Receipt(msgspec.Struct, omit_defaults=True):
    """The accepted records are durable."""

    accepted: int
    skipped: int
    rejects: list[Reject]  # over HTTP, only the first
    rejected: int = 0
    expired: int = 0  # events dated before the window, which are not among the accepted
    unknown_items: int = 0  # accepted events whose item the catalog lacks

    @classmethod
    def of(cls, batches: Iterable[tuple[Checked[Any], Delivery]]) -> Receipt:
        receipt = cls(0, 0, [])
        for checked, delivery in batches:
            receipt.accepted += delivery.count_records(Outcome.ACCEPTED, Outcome.UNKNOWN_ITEM)
            receipt.skipped += count_skipped(checked)
            receipt.rejects += checked.rejects + delivery.rejects
            receipt.expired += delivery.count_records(Outcome.EXPIRED)
            receipt.unknown_items += delivery.count_records(Outcome.UNKNOWN_ITEM)
        receipt.rejected = len(receipt.rejects)
        return receipt


class Health(msgspec.Struct):
    """The totals are this process's, since it started."""

    model: str
    products: int
    in_stock: int
    pairs: int
    state_bytes: int
    lags: list[Lag] | None  # none while the brokers do not answer
    events: int
    lists_written: int
    freshness_seconds: float
    freshness_count: int
    rejects: dict[str, int]
    latest_rejects: list[Reject]
    models: list[dict[str, Any]]
    skipped: int
    expired: int
    unknown_items: int
    refused_requests: dict[int, int]  # by HTTP status


def model_records(cards: list[Card]) -> list[dict[str, object]]:
    """The first is in service."""
    shown = ("name", "kind", "parent", "embedding", "baskets", "verdict", "recipe")
    return [{name: getattr(card, name) for name in shown} | {"in_service": card is cards[0]} for card in cards]
