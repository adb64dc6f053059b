"""What a merchandiser looks at: products, the evidence for a list's entries, and which types go together."""

from collections.abc import Sequence

import msgspec
import numpy as np

from pcompanion.core.arrays import NONE, where
from pcompanion.core.edges import AFTER_VIEW, CO_PURCHASE, CO_VIEW, TARGET, restore_repeats
from pcompanion.core.lists import Complement
from pcompanion.indexer.directory import Directory
from pcompanion.indexer.live_lists import LiveLists
from pcompanion.model.weights import BOUNDARY


class ProductFacts(msgspec.Struct):
    item_id: str
    title: str | None
    type: str
    is_type_inferred: bool
    brand: str | None
    price: float | None
    in_stock: bool
    is_blocked: bool
    sales: int


class Evidence(msgspec.Struct):
    """The counts are of sessions in the window."""

    product: ProductFacts
    score: float
    reason: str
    bought_together: int
    viewed_together: int
    bought_instead: int
    pin_id: str | None


class TypeMap(msgspec.Struct):
    types: list[str]  # the best selling
    distances: list[list[float]]  # from a row's type to a column's as its complement; none before the first training
    boundary: float = BOUNDARY  # within which the model has learnt to put complements


def facts_of(lists: LiveLists, products: Sequence[int]) -> list[ProductFacts]:
    catalog = lists.catalog
    types = lists.types
    sales = dict(zip(products, lists.counts.count_purchases(np.array(products, np.int32)), strict=True))
    texts = catalog.texts(np.array(products, np.int32)).select("title", "brand").iter_rows()
    return [
        ProductFacts(
            catalog.items.names[product],
            title,
            types.names.names[types.of.values[product]],
            bool(types.given.values[product] == NONE),
            brand,
            float(catalog.prices.values[product]) or None,
            bool(catalog.available.values[product]),
            product in lists.rules.products,
            int(sales[product]),
        )
        for product, (title, brand) in zip(products, texts, strict=True)
    ]


def search(lists: LiveLists, directory: Directory, words: str, most: int) -> list[ProductFacts]:
    """The product with that very id, then the best sellers among those with the words."""
    found = directory.search(words)
    best = found[np.lexsort((lists.catalog.items.hashes[found], -lists.counts.sales[found]))[:most]].tolist()
    exact = lists.catalog.product_number(words.strip())
    return facts_of(lists, [one for one in dict.fromkeys([exact, *best]) if one != NONE][:most])


def evidence_for(lists: LiveLists, product: int | None, entries: Sequence[Complement]) -> list[Evidence]:
    edges = restore_repeats(lists.counts.edges(np.array([] if product is None else [product], np.int32)))
    numbered = [(entry, number) for entry in entries if (number := lists.catalog.product_number(entry.item_id)) != NONE]
    facts = facts_of(lists, [number for _, number in numbered])
    return [
        Evidence(
            one,
            entry.score,
            entry.reason,
            *edges[edges[:, TARGET] == number][:, [CO_PURCHASE, CO_VIEW, AFTER_VIEW]].sum(axis=0).tolist(),
            pin_id=None if product is None else lists.rules.pin_ids.get((product, number)),  # type: ignore[misc]
        )
        for (entry, number), one in zip(numbered, facts, strict=True)
    ]


def type_map(lists: LiveLists, most: int) -> TypeMap:
    products, names = where(lists.catalog.exists.values), lists.types.names.names
    sales = np.bincount(lists.types.of.values[products], lists.counts.sales[products] + 1e-6)
    best = sorted(where(sales > 0).tolist(), key=lambda type_: (-sales[type_], names[type_]))[:most]
    if not lists.ranker.model.companion or not best:
        return TypeMap([names[type_] for type_ in best], [])
    transitions = lists.ranker.sources.transitions
    distances = ((transitions.bases[best, None] - transitions.places[None, best]) ** 2).sum(axis=2, dtype=np.float64)
    order = _chained(np.minimum(distances, distances.T))
    return TypeMap([names[best[place]] for place in order], distances[np.ix_(order, order)].round(3).tolist())


def _chained(distances: np.ndarray) -> list[int]:
    """Each next to those nearest to it, so that types that go together show as a block."""
    order, left = [0], set(range(1, len(distances)))
    while left:
        order.append(min(left, key=lambda place: (distances[order[-3:], place].min(), place)))
        left.remove(order[-1])
    return order
