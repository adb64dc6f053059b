"""The whole catalog stands for one large type. It is asked for products' own vectors, and for projected ones."""

import time

import numpy as np
import polars as pl

from benchmarks.running import tell
from benchmarks.shop import Shop
from pcompanion.core.catalog import TEXT_FIELDS
from pcompanion.core.items import Column, Names
from pcompanion.indexer.vector_indexes import ManyProducts, Points
from pcompanion.model.text import DIMENSIONS, bags_of_words
from pcompanion.model.weights import as_floats, embed, in_steps, on_grid

QUERIES, NEAREST, MOST_PRODUCTS = 1000, 10, 200_000


def measure(shop: Shop) -> None:
    catalog, model, random = shop.catalog()[:MOST_PRODUCTS], shop.model, np.random.default_rng(0)
    items, products = Names(catalog["item_id"]), random.permutation(len(catalog)).astype(np.int32)
    steps, texts = Column(items, np.int8, shape=(DIMENSIONS,)), pl.selectors.by_name(TEXT_FIELDS, require_all=False)
    steps.values[:] = in_steps(embed(bags_of_words(catalog.select(texts)), model.product2vec), np.int8)
    vectors = as_floats(steps.values)
    indexes = Points(vectors[products], products), ManyProducts(items, steps, products)
    own = random.choice(vectors, QUERIES)
    assert model.companion
    projected = on_grid(own * random.choice(model.companion.projectors(), QUERIES))
    for name, queries in (("own", own), ("projected", projected)):
        distances, seconds = [], []
        for index in indexes:
            index.nearest(queries[:1], NEAREST)
            started = time.perf_counter()
            found = np.concatenate([index.nearest(some, NEAREST) for some in np.split(queries, QUERIES // 10)])
            seconds.append(time.perf_counter() - started)
            distances.append(((vectors[found] - queries[:, None]) ** 2).sum(axis=2))
        recall = (distances[1] <= distances[0][:, -1:]).mean()  # one that is as near as the tenth is as good
        figures = f"recall@{NEAREST} {recall:.3f}, {seconds[0] / seconds[1]:.1f} times as fast"
        tell(f"{name} vectors among {len(catalog):,}", figures)
