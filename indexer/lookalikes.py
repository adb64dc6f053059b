"""Products of one range, whatever their types: they share rare words, a brand or a category.

Each term weighs by its rarity in the catalog as of the last survey, so a new brand counts from its first products on.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.compiled import compiled, inlined, loop
from pcompanion.core.items import Column
from pcompanion.indexer.numbering import Numbering
from pcompanion.model.text import words_of

# A product's slots: three single terms, then words, then phrases of two words.
BRAND, CATEGORY, FIRST_WORD, WORDS = range(4)
PHRASES = WORDS + 20
SLOTS = PHRASES + 12
NEAR_COPY = 0.6  # the cosine of two titles that differ in a colour, size or flavour
MOST_HOLDERS = 256  # a commoner term finds no candidates, though it still counts for those that others find
MARKS = 4096

Cosine = float | np.ndarray


class Terms(NamedTuple):
    numbers: np.ndarray  # by product and slot; words and phrases are padded with NONE
    weights: np.ndarray  # those of the words make a unit vector, and so do those of the phrases


class Holders(NamedTuple):
    """The products that hold each term. Those that came since the last survey hang on a chain."""

    starts: np.ndarray  # term t is held by products[starts[t] : starts[t + 1]]
    products: np.ndarray
    weights: np.ndarray
    latest: np.ndarray  # by term: its last link, from 1
    links: np.ndarray  # a product, its slot, and the link before


class Lookalikes:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._numbering = catalog, Numbering()
        self._numbers = Column(catalog.items, np.int32, NONE, (SLOTS,))
        self._weights = Column(catalog.items, np.float32, shape=(SLOTS,))
        self._is_surveyed = False

    @property
    def terms(self) -> Terms:
        return Terms(self._numbers.values, self._weights.values)

    def forget(self, products: np.ndarray) -> None:
        self._numbers.values[products], self._weights.values[products] = NONE, 0
        self._is_surveyed &= not len(products)

    def read(self, products: np.ndarray, found: pl.DataFrame) -> None:
        """Takes note of the terms that `terms_of` has found in these products' texts."""
        rows, slots, hashes = (found[name].to_numpy(writable=True) for name in ("row", "slot", "term"))
        self._numbers.values[products[rows], slots] = self._numbering.numbers(hashes)

    def survey(self) -> None:
        if not self._is_surveyed:
            products = where(self._catalog.exists.values)
            self._uses, self._products = np.zeros(self._numbering.count, np.int32), len(products)
            _count_uses(self.terms, products, self._uses)
            _weigh(self.terms, products, self._uses, self._products)
            latest, links = np.zeros_like(self._uses), np.zeros((1, 3), np.int32)
            self.holders = Holders(*_holders(self.terms, products, self._uses), latest, links)
            self._links, self._is_surveyed = 1, True

    def admit(self, products: np.ndarray, may_be_found: bool) -> None:
        """Makes do for products that were read since the last survey. No other's weights change."""
        latest, links = self.holders.latest, self.holders.links
        self._uses, latest = (_grown(by_term, self._numbering.count) for by_term in (self._uses, latest))
        self.holders = self.holders._replace(latest=latest, links=_grown(links, self._links + SLOTS * len(products)))
        if may_be_found:
            _count_uses(self.terms, products, self._uses)
            self._links = _link(self.terms, products, self._uses, self.holders, self._links)
        _weigh(self.terms, products, self._uses, self._products)


def _grown(array: np.ndarray, rows: int) -> np.ndarray:
    if rows <= len(array):
        return array
    return np.concatenate([array, np.zeros((rows + rows // 8 - len(array), *array.shape[1:]), array.dtype)])


def terms_of(texts: pl.DataFrame) -> pl.DataFrame:
    """`row`, `slot` and `term`: a hash that holds in this process, and differs by the kind of term."""
    title, word = pl.col("title"), pl.element()
    kinds = {
        BRAND: pl.concat_list(pl.col("brand").str.to_lowercase()),
        CATEGORY: pl.concat_list(pl.col("category").str.to_lowercase()),
        FIRST_WORD: title.list.head(1),
        WORDS: pl.concat_list(words_of(pl.col("brand").fill_null("")), title),
        PHRASES: title.list.head(SLOTS - PHRASES + 1).list.eval((word + " " + word.shift(-1)).drop_nulls()),
    }
    worded, place = texts.with_columns(words_of(title.fill_null(""))).lazy(), pl.int_range(pl.len())
    return pl.concat(
        worded.select(term=terms.list.unique(maintain_order=True).list.head(PHRASES - WORDS))
        .with_row_index("row")
        .explode("term")
        .drop_nulls()
        .with_columns(
            slot=first + place - place.filter(pl.col("row").is_first_distinct()).gather(pl.col("row").rle_id()),
            term=pl.col("term").hash(first),
        )
        for first, terms in kinds.items()
    ).collect()


@loop
def _count_uses(terms: Terms, products: np.ndarray, uses: np.ndarray) -> None:
    for product in products:
        for term in terms.numbers[product]:
            if term != NONE:
                uses[term] += 1


@loop
def _weigh(terms: Terms, products: np.ndarray, uses: np.ndarray, all_products: int) -> None:
    for product in products:
        numbers, weights = terms.numbers[product], terms.weights[product]
        for first, end in ((0, WORDS), (WORDS, PHRASES), (PHRASES, SLOTS)):
            squares = 0.0
            for slot in range(first, end):
                if numbers[slot] != NONE:
                    # In steps, so that one more product seldom changes other products' weights.
                    weights[slot] = np.rint(4 * np.log(max((all_products + 1) / (uses[numbers[slot]] + 1), 1))) / 4 + 1
                    squares += weights[slot] ** 2
            for slot in range(max(first, WORDS), end):
                if numbers[slot] != NONE:
                    weights[slot] /= np.sqrt(squares)


@compiled
def _holders(terms: Terms, products: np.ndarray, uses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(len(uses) + 2, np.int32)
    for term in range(len(uses)):
        starts[term + 2] = starts[term + 1] + (uses[term] if uses[term] <= MOST_HOLDERS else 0)
    holders, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for product in products:
        for slot, term in enumerate(terms.numbers[product]):
            if term != NONE and uses[term] <= MOST_HOLDERS:
                holders[starts[term + 1]], weights[starts[term + 1]] = product, terms.weights[product, slot]
                starts[term + 1] += 1
    return starts[:-1], holders, weights


@loop
def _link(terms: Terms, products: np.ndarray, uses: np.ndarray, holders: Holders, end: int) -> int:
    links, latest = holders.links, holders.latest
    for product in products:
        for slot, term in enumerate(terms.numbers[product]):
            if slot >= WORDS and term != NONE and uses[term] <= MOST_HOLDERS:
                links[end, 0], links[end, 1], links[end, 2] = product, slot, latest[term]
                latest[term], end = end, end + 1
    return end


def is_near_copy(words: Cosine, phrases: Cosine) -> Any:
    """The brand is among the words, so the titles must also share a phrase."""
    return (words >= NEAR_COPY) & (phrases > 0)


are_near_copies = inlined(is_near_copy)


@inlined
def mark(terms: Terms, marks: np.ndarray, product: int, is_on: bool) -> None:
    """`marks` has `MARKS` entries, so that it stays in the cache. A term that finds none there is not the product's."""
    for slot in range(WORDS, SLOTS):
        if terms.numbers[product, slot] != NONE:
            marks[terms.numbers[product, slot] & (MARKS - 1)] = is_on


@inlined
def overlap(terms: Terms, marks: np.ndarray, marked: int, product: int, first: int, end: int) -> float:
    """The cosine of its words, or of its phrases, with those of the marked product."""
    numbers, weights, total = terms.numbers, terms.weights, 0.0
    for slot in range(first, end):
        term = numbers[product, slot]
        if term == NONE:
            break
        if marks[term & (MARKS - 1)]:
            weight = np.float32(0)
            for own in range(first, end):
                weight += weights[marked, own] if numbers[marked, own] == term else np.float32(0)
            total += weight * weights[product, slot]
    return total
