"""Events as columns: checked ones, which name their shoppers, and anonymous ones, which may be stored."""

from enum import IntEnum

import numpy as np
import polars as pl

from pcompanion.core.hash_key import HashKey
from pcompanion.core.hashing import stable_hashes
from pcompanion.core.items import once_each

MICROSECONDS_A_DAY = 86_400_000_000
NOBODY = 0  # the hash column's value for an absent session, order or user

# A session's refund of this quantity removes a duplicate purchase, which then does not raise the refund rate.
DUPLICATE_QUANTITY = 1e15
# A `user_id` with this prefix stands for all customers of a till on one day. It selects the session, as in release
# 0.1.0, but a purchase is stored with `build_receipt_user`, so that the bound on a shopper's weight does not apply.
TILL_USER_PREFIX = "at till "


class Kind(IntEnum):
    VIEW = 0
    CART = 1
    PURCHASE = 2
    REFUND = 3


EVENT = pl.Enum([kind.name.lower() for kind in Kind])
CHECKED = pl.Schema(
    {
        "timestamp": pl.Datetime("us", "UTC"),
        "event": EVENT,
        "item_id": pl.String(),
        "session_id": pl.String(),
        "user_id": pl.String(),
        "order_id": pl.String(),
        "quantity": pl.Float64(),
    }
)


_ID_COLUMNS = {"session": "session_id", "order": "order_id", "user": "user_id"}


def build_receipt_user() -> pl.Expr:
    return pl.concat_str("user_id", "order_id", separator=" ", ignore_nulls=True)


def anonymised(events: pl.DataFrame, key: HashKey) -> pl.DataFrame:
    """Checked events with keyed hashes for their ids: session, item_id, kind, time (µs), order, user, quantity.

    A refund that names an order belongs to no session. Only purchases and refunds keep order, user and quantity.
    """
    time, kind = pl.col("timestamp").dt.epoch("us"), pl.col("event").to_physical().cast(pl.UInt8)
    day, order, user = time // MICROSECONDS_A_DAY, pl.col("order_id"), pl.col("user_id")
    # The first letter keeps the three kinds of key apart, and the length keeps the order apart from the user.
    session = pl.coalesce(
        pl.concat_str(pl.lit("s"), "session_id"),
        pl.concat_str(pl.lit("o"), day, order.str.len_bytes(), order, user.fill_null(""), separator=" "),
        pl.concat_str(pl.lit("u"), day, user, separator=" "),
    )
    is_money = kind >= int(Kind.PURCHASE)
    is_receipt = (kind == int(Kind.PURCHASE)) & user.str.starts_with(TILL_USER_PREFIX)
    keyed = events.select(
        session=pl.when((kind != int(Kind.REFUND)) | order.is_null()).then(session),
        item_id="item_id",
        kind=kind,
        time=time,
        order=pl.when(is_money).then(order),
        user=pl.when(is_receipt).then(build_receipt_user()).when(is_money).then(user),
        quantity=pl.when(is_money).then("quantity"),
    )
    hashed = {name: _hash_ids(keyed[name], events[id_column], key) for name, id_column in _ID_COLUMNS.items()}
    return pl.DataFrame(keyed.to_dict() | hashed)


def rehash_events(events: pl.DataFrame, key: HashKey) -> pl.DataFrame:
    """Return anonymised `events` of release 0.1.0, whose hashes have no key, as `anonymised` gives them under `key`."""
    return events.with_columns(pl.Series(name, key.rehash(events[name].to_numpy())) for name in _ID_COLUMNS)


def pseudonymise_events(events: pl.DataFrame, key: HashKey) -> pl.DataFrame:
    """Return checked `events` with a pseudonym in place of each id. `anonymised` gives the same result for both."""
    hashed = anonymised(events, key)
    prefix = _get_pseudonym_prefix(key)
    return events.with_columns(
        hashed.select(
            pl.when(pl.col(name) != NOBODY).then(prefix + pl.col(name).cast(pl.String)).alias(id_column)
            for name, id_column in _ID_COLUMNS.items()
        )
    )


def _get_pseudonym_prefix(key: HashKey) -> str:
    """A pseudonym is this prefix and a keyed hash in decimal. Under any other key it is an ordinary id."""
    return f"hash:{key.fingerprint}:"


def _hash_ids(texts: pl.Series, ids: pl.Series, key: HashKey) -> pl.Series:
    """Return the keyed hash of each of `texts`, or NOBODY for null. Where `ids` has a pseudonym, its hash is used."""
    prefix = _get_pseudonym_prefix(key)
    is_pseudonym = ids.str.starts_with(prefix)
    if not is_pseudonym.any():
        return pl.Series(key.rehash(once_each(texts, stable_hashes, NOBODY)))
    known_hashes = ids.str.slice(len(prefix)).cast(pl.UInt64, strict=False).fill_null(NOBODY).to_numpy()
    is_known = (is_pseudonym.fill_null(False) & texts.is_not_null()).to_numpy() & (known_hashes != NOBODY)
    hashes = np.where(is_known, known_hashes, np.uint64(NOBODY))
    hashes[~is_known] = key.rehash(once_each(texts.filter(~is_known), stable_hashes, NOBODY))
    return pl.Series(hashes)


def list_sold_item_ids(events: pl.DataFrame) -> list[str]:
    """Return the distinct item ids that anonymised `events` purchase, whether or not a refund undoes that."""
    is_sale = (events["kind"].to_numpy() == Kind.PURCHASE) & ~(events["quantity"].to_numpy() <= 0)
    return events["item_id"].filter(is_sale).drop_nulls().unique().to_list()
