"""A shop of any size, with a clickstream. The sizes of its types follow Zipf's law, and so do its words."""

from itertools import product

import numpy as np
import polars as pl

from pcompanion.core.events import CHECKED, MICROSECONDS_A_DAY

START = np.datetime64("2025-01-01", "us").astype(np.int64)
SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprtvz", "aeiou")]
WORDS, PRODUCTS_A_BRAND = 20_000, 50
VIEWS, BUYING_SHARE, ADDITIONS = 4, 0.3, 2  # of a session: on average, that buy, and on average beside its choice
EVENTS_A_SESSION = VIEWS + 2 * BUYING_SHARE * (1 + ADDITIONS)
COMPLEMENTARY_TYPES = 3
SKEW = 3  # of popularity within a type: its first eighth has half of its events


class Generator:
    def __init__(self, products: int, types: int, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        shares = 1 / np.arange(1, types + 1)
        self._sizes = 1 + random.multinomial(products - types, shares / shares.sum())
        self._starts, self._types = np.cumsum(self._sizes) - self._sizes, np.repeat(np.arange(types), self._sizes)
        self._ids = "p" + pl.Series(random.permutation(products)).cast(pl.String).str.zfill(8)
        others = random.integers(1, types, (types, COMPLEMENTARY_TYPES))
        self._complements = (np.arange(types)[:, None] + others) % types

    def catalog(self) -> pl.DataFrame:
        size, random = len(self._ids), self._random
        brands, types = _words(self._zipf(max(size // PRODUCTS_A_BRAND, 2), size), "o"), _words(self._types, "n")
        words = [_words(self._zipf(WORDS, size), "") for _ in range(3)]
        return pl.select(
            item_id=self._ids,
            title=pl.concat_str(brands, *words, types, separator=" "),
            type=types,
            category=_words(self._types // 25, "m"),
            brand=brands,
            price=random.lognormal(3, 1, size).round(2),
        )

    def events(self, about: int, days: int = 365, first_day: int = 0, best_seller_share: float = 0) -> pl.DataFrame:
        """A session views products of one type. It may buy the first, with some of complementary types."""
        random, sessions = self._random, int(about / EVENTS_A_SESSION) + 1
        types = self._types[random.integers(len(self._types), size=sessions)]
        choices, buyers = self._pick(types), np.flatnonzero(random.random(sessions) < BUYING_SHARE)
        viewers = np.repeat(np.arange(sessions), random.geometric(1 / VIEWS, sessions) - 1)
        adders = np.repeat(buyers, random.poisson(ADDITIONS, len(buyers)))
        added = self._pick(self._complements[types[adders], random.integers(COMPLEMENTARY_TYPES, size=len(adders))])
        fans = buyers[random.random(len(buyers)) < best_seller_share]
        bought = np.concatenate([buyers, adders, fans]), np.concatenate([choices[buyers], added, 0 * fans])
        viewed = np.concatenate([np.arange(sessions), viewers]), np.concatenate([choices, self._pick(types[viewers])])
        starts = (
            START + first_day * MICROSECONDS_A_DAY + random.integers(days * MICROSECONDS_A_DAY - 10**9, size=sessions)
        )
        name = pl.lit(f"{random.integers(2**32):x}-") + pl.col("session").cast(pl.String)
        return pl.concat(
            pl.DataFrame({"session": own, "item_id": self._ids.gather(items)})
            .select(
                timestamp=starts[own] + (step * 300 + random.integers(300, size=len(own))) * 10**6,
                event=pl.lit(kind),
                item_id="item_id",
                session_id=name,
                user_id=None,
                order_id=name if kind == "purchase" else None,
                quantity=None,
            )
            .cast(CHECKED)
            for step, (kind, (own, items)) in enumerate([("view", viewed), ("cart", bought), ("purchase", bought)])
        ).sort("timestamp", maintain_order=True)

    def _pick(self, types: np.ndarray) -> np.ndarray:
        return self._starts[types] + (self._sizes[types] * self._random.random(len(types)) ** SKEW).astype(np.int64)

    def _zipf(self, kinds: int, size: int) -> np.ndarray:
        return (kinds ** self._random.random(size)).astype(np.int64)


def _words(numbers: np.ndarray, ending: str) -> pl.Series:
    syllables, base = pl.Series(SYLLABLES), len(SYLLABLES)
    first, second, third = (syllables.gather(numbers // base**place % base) for place in range(3))
    return first + second + third + ending
