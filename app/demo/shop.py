"""A generated shop whose complements are known, for the demo and the tests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from random import Random
from typing import Any, NamedTuple

import polars as pl

from pcompanion.core.events import CHECKED
from pcompanion.demo.catalog import KITS, NEW_PRODUCT, Kit, Line, Shelf, complement_types, product_record

HISTORY = timedelta(days=60)
LONGEST_SESSION = timedelta(hours=1)

# The chance that a shopper...
COMES_FOR_MAIN_PRODUCT = 0.6
BUYS = 0.55
ABANDONS_CART = 0.15
ADDS_FIRST_ACCESSORY = 0.7  # later shelves of a kit are added less often
ADDS_MAIN_PRODUCT = 0.05
VIEWS_ADDITION = 0.3  # most additions go into the cart straight from a list
STRAYS = 0.05
RETURNS_AN_ITEM = 0.03


@dataclass(frozen=True)
class GeneratedShop:
    products: list[dict[str, Any]]
    events: pl.DataFrame  # CHECKED, in time order
    complement_types: dict[str, set[str]]  # the planted truth; symmetric, as co-purchases are
    new_product: dict[str, Any]  # of a known type, but not in `products` or `events`


class _Offer(NamedTuple):
    record: dict[str, Any]
    line: Line
    popularity: float


class _Step(NamedTuple):
    event: str
    item_id: str


def generate_shop(seed: int = 0, sessions: int = 6000, end: datetime | None = None) -> GeneratedShop:
    """A shop with `sessions` visits in the 60 days before `end`, which is now by default."""
    random, end = Random(seed), (end or datetime.now(UTC)).astimezone(UTC)
    offers = {shelf: _stocked(kit, shelf, random) for kit in KITS for shelf in kit.shelves}
    shopper = _Shopper(offers, random)
    rows: list[tuple[Any, ...]] = []
    for number in range(sessions):
        start = end - HISTORY + (HISTORY - LONGEST_SESSION) * random.random()
        rows += _session_rows(number, shopper.visit(), start, random)
    events = pl.DataFrame(rows, CHECKED, orient="row")
    return GeneratedShop(
        products=[offer.record for shelf in offers.values() for offer in shelf],
        events=events.filter(pl.col("timestamp") <= end).sort("timestamp", maintain_order=True),
        complement_types=complement_types(),
        new_product=dict(NEW_PRODUCT),
    )


def _stocked(kit: Kit, shelf: Shelf, random: Random) -> list[_Offer]:
    """A shelf's products. Popularity follows Zipf's law over the lines, with luck on top."""
    return [
        _Offer(product_record(kit, shelf, line, model, random), line, random.lognormvariate(0, 0.7) / rank)
        for rank, line in enumerate(kit.lines, start=1)
        for model in shelf.models
    ]


@dataclass(frozen=True)
class _Shopper:
    offers: dict[Shelf, list[_Offer]]
    random: Random

    def visit(self) -> list[_Step]:
        """Compares a few substitutes, and may buy one of them with its complements."""
        kit = self.random.choice(KITS)
        shelf = kit.shelves[0] if self._happens(COMES_FOR_MAIN_PRODUCT) else self.random.choice(kit.shelves[1:])
        compared = [self._pick(self.offers[shelf]) for _ in range(self.random.randint(2, 5))]
        chosen = self.random.choice(compared)
        steps = [_Step("view", offer.record["item_id"]) for offer in compared]
        if not self._happens(BUYS):
            return steps
        basket = [chosen.record["item_id"]]
        steps.append(_Step("cart", basket[0]))
        for addition in self._additions(kit, shelf, chosen.line):
            basket.append(item_id := addition.record["item_id"])
            if self._happens(VIEWS_ADDITION):
                steps.append(_Step("view", item_id))
            steps.append(_Step("cart", item_id))
        if self._happens(ABANDONS_CART):
            return steps
        return steps + [_Step("purchase", item_id) for item_id in basket]

    def _additions(self, kit: Kit, first_shelf: Shelf, line: Line) -> Iterator[_Offer]:
        for place, shelf in enumerate(kit.shelves):
            chance = ADDS_FIRST_ACCESSORY / place**0.5 if place else ADDS_MAIN_PRODUCT
            if shelf != first_shelf and self._happens(chance):
                loyal = self._happens(kit.loyalty)
                yield self._pick([offer for offer in self.offers[shelf] if offer.line == line or not loyal])
        if self._happens(STRAYS):
            unrelated = [shelf for shelf in self.offers if shelf not in kit.shelves]
            yield self._pick(self.offers[self.random.choice(unrelated)])

    def _pick(self, offers: Sequence[_Offer]) -> _Offer:
        return self.random.choices(offers, [offer.popularity for offer in offers])[0]

    def _happens(self, chance: float) -> bool:
        return self.random.random() < chance


def _session_rows(number: int, steps: list[_Step], start: datetime, random: Random) -> Iterator[tuple[Any, ...]]:
    """A visit as rows of CHECKED, and the refund that may follow it days later."""
    session, user, order = f"s{number}", f"u{random.randint(0, number)}", f"o{number}"
    pauses = (timedelta(seconds=random.randint(5, 90)) for _ in steps[1:])
    for time, (event, item_id) in zip(accumulate(pauses, initial=start), steps, strict=True):
        paid = event == "purchase"
        yield time, event, item_id, session, user, order if paid else None, 1.0 if paid else None
    bought = [step.item_id for step in steps if step.event == "purchase"]
    if bought and random.random() < RETURNS_AN_ITEM:
        yield start + timedelta(days=random.uniform(1, 10)), "refund", random.choice(bought), None, user, order, 1.0
