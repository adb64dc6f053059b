from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from pcompanion.core.events import CHECKED
from pcompanion.core.products import Product
from pcompanion.demo.shop import generate_shop

END = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def shop():
    return generate_shop(end=END)


def pairs(shop, event):
    """Every two products with this event in one session; the second one's columns end in _right."""
    rows = shop.events.filter(event=event).select("session_id", "item_id").unique()
    rows = rows.join(pl.DataFrame(shop.products), on="item_id")
    return rows.join(rows, on="session_id").filter(pl.col("item_id") != pl.col("item_id_right"))


def test_the_seed_decides_the_shop():
    first, again, other = (generate_shop(seed, 200, END) for seed in (1, 1, 2))
    assert first.products == again.products
    assert first.events.equals(again.events)
    assert not first.events.equals(other.events)


def test_products_are_catalog_records_with_distinct_ids(shop):
    products = [Product(**record) for record in shop.products]
    assert 200 <= len({product.item_id for product in products}) == len(products) <= 300
    assert {product.type for product in products} == set(shop.complement_types)


def test_events_are_checked_and_in_order_within_sixty_days(shop):
    times = shop.events["timestamp"]
    assert shop.events.schema == CHECKED
    assert times.is_sorted()
    assert END - timedelta(days=60) <= times.min() < times.max() <= END
    assert shop.events["session_id"].drop_nulls().n_unique() == 6000
    assert set(shop.events["item_id"]) <= {product["item_id"] for product in shop.products}


def test_the_history_ends_now_by_default():
    latest = generate_shop(sessions=500).events["timestamp"].max()
    assert timedelta(0) <= datetime.now(UTC) - latest < timedelta(days=2)


def test_the_new_product_is_unseen_but_of_a_known_type(shop):
    assert shop.new_product["item_id"] not in {product["item_id"] for product in shop.products}
    assert shop.new_product["type"] in shop.complement_types


def test_the_types_most_bought_together_are_the_planted_ones(shop):
    bought = pairs(shop, "purchase")
    assert shop.complement_types["tennis rackets"] == {"tennis balls", "overgrips", "racket bags"}
    for name, planted in shop.complement_types.items():
        commonest = bought.filter(type=name)["type_right"].value_counts(sort=True)["type_right"]
        assert set(commonest[: len(planted)]) == planted


def test_products_viewed_together_are_mostly_substitutes(shop):
    viewed = pairs(shop, "view")
    assert (viewed["type"] == viewed["type_right"]).mean() > 0.7


def test_a_phone_is_bought_with_a_case_of_its_line(shop):
    cases = pairs(shop, "purchase").filter(
        pl.col("title").str.contains("Pulse 8"), type="phones", type_right="phone cases"
    )
    assert cases["title_right"].str.contains("Pulse 8").mean() > 0.7


def test_a_fifth_of_the_products_makes_most_sales(shop):
    sales = shop.events.filter(event="purchase")["item_id"].value_counts()["count"]
    assert sales.top_k(len(shop.products) // 5).sum() > sales.sum() / 2


def test_each_refund_follows_its_purchase(shop):
    refunds, purchases = shop.events.filter(event="refund"), shop.events.filter(event="purchase")
    matched = refunds.join(purchases, on=["order_id", "user_id", "item_id"], suffix="_bought")
    assert 0 < len(refunds) == len(matched) < len(purchases) / 20
    assert (matched["timestamp"] > matched["timestamp_bought"]).all()
