"""Each shopper's purchase sessions, and the changes to `repeats` that changed sessions bring."""

from collections.abc import Callable

import numpy as np
import polars as pl

from pcompanion.core.edges import MAX_BASKETS_PER_PAIR
from pcompanion.core.hashing import hash_keys
from pcompanion.core.items import Names
from pcompanion.streams.counting.deltas import Deltas
from pcompanion.streams.counting.repeats import BASKET, AccountKind, classify_accounts, count_repeats, prepare_baskets
from pcompanion.streams.state.store import Batch, Store, Table

LoadPurchases = Callable[[np.ndarray], pl.DataFrame]  # takes session hashes


class Shoppers:
    """A row of Table.SHOPPERS is a byte for the AccountKind and then, for a SHOPPER, the hashes of the sessions."""

    def __init__(self, store: Store, items: Names) -> None:
        self._store = store
        self._items = items

    def apply_changes(
        self, before: pl.DataFrame, after: pl.DataFrame, load_purchases: LoadPurchases, batch: Batch | None
    ) -> Deltas:
        """Return the corrections for sessions whose purchases were `before` and are `after`.

        `load_purchases` gives those of any other sessions. `batch` may be None if only their products have changed.
        """
        both = pl.concat([before, after])
        changed = both.filter(both.is_unique()).select(BASKET).unique()
        if changed.is_empty():
            return {}
        before = before.join(changed, on=BASKET, how="semi")
        kept = after.join(changed, on=BASKET, how="anti")
        after = after.join(changed, on=BASKET, how="semi")
        users = changed["user"].unique()
        accounts, known = self._load_rows(users)
        unchanged = known.join(changed, on=BASKET, how="anti")

        # A shopper with few sessions has no repeats, so those sessions are not read.
        active = pl.concat([unchanged, changed]).filter(pl.len().over("user") > MAX_BASKETS_PER_PAIR)
        needed = unchanged.join(active, on=BASKET, how="semi")
        # The store lacks this batch's events, so a session that is in `after` must not be loaded from it.
        others = kept.join(needed, on=BASKET, how="semi")
        if len(unread := needed.join(kept, on=BASKET, how="anti")):
            loaded = load_purchases(unread["session"].unique().to_numpy())
            others = pl.concat([others, loaded.join(unread, on=BASKET, how="semi")])
        new_accounts = accounts
        deltas: Deltas = {}
        if len(active) or len(accounts):
            max_bought = self._store.settings.max_bought
            shoppers = pl.concat([after, others]).join(accounts, on="user", how="anti")
            reclassified = classify_accounts(shoppers, max_bought) if batch else accounts.clear()
            new_accounts = pl.concat([accounts, reclassified])
            baskets = pl.concat(
                [
                    prepare_baskets(pl.concat([before, others]), accounts, max_bought, sign=-1),
                    prepare_baskets(pl.concat([after, others]), new_accounts, max_bought),
                ]
            )
            affected = pl.concat([before, after, others.join(reclassified, on="user", how="semi")])
            deltas = count_repeats(baskets.join(affected, on=["user", "product"], how="semi"), len(self._items))
        if batch:
            self._save_rows(users, new_accounts, pl.concat([unchanged, after.select(BASKET).unique()]), batch)
        return deltas

    def remove_sessions(self, ended: pl.DataFrame, batch: Batch) -> None:
        """Remove the `user` and `session` pairs of `ended` from the table."""
        users = ended["user"].unique()
        accounts, known = self._load_rows(users)
        self._save_rows(users, accounts, known.join(ended, on=BASKET, how="anti"), batch)

    def _load_rows(self, users: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the `user` and `kind` of those who are no SHOPPER, and the others' `user` and `session` pairs."""
        stored = self._store.get_many(Table.SHOPPERS, hash_keys(users.to_numpy()))
        values = [value or bytes([AccountKind.SHOPPER]) for value in stored]
        accounts = pl.DataFrame({"user": users, "kind": pl.Series([value[0] for value in values], dtype=pl.UInt8)})
        sessions = np.frombuffer(b"".join(value[1:] for value in values), "<u8")
        session_counts = np.fromiter(map(len, values), np.int64) // sessions.itemsize
        known = pl.DataFrame({"user": np.repeat(users.to_numpy(), session_counts), "session": sessions})
        return accounts.filter(pl.col("kind") != int(AccountKind.SHOPPER)), known

    def _save_rows(self, users: pl.Series, accounts: pl.DataFrame, sessions: pl.DataFrame, batch: Batch) -> None:
        values = {user: bytes([kind]) for user, kind in accounts.iter_rows()}
        for user, hashes in sessions.group_by("user").agg("session").iter_rows():
            values.setdefault(user, bytes([AccountKind.SHOPPER]) + np.array(hashes, "<u8").tobytes())
        for user, key in zip(users, hash_keys(users.to_numpy()), strict=True):
            if user in values:
                batch.put(Table.SHOPPERS, key, values[user])
            else:
                batch.delete(Table.SHOPPERS, key)
