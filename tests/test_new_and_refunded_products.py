"""`new` means never purchased, and a high refund rate lowers a product under any model."""

from dataclasses import replace

import numpy as np
import pytest
from shops import DAY, NOON, baskets, event, ids, live_shop

from pcompanion.core.filters import Filters
from pcompanion.indexer.questions import Questions
from pcompanion.indexer.ranker import Reason
from pcompanion.model import features as f
from pcompanion.model.card import Card
from pcompanion.model.fusion import PRIOR, untrained_fusion
from pcompanion.model.weights import Model
from pcompanion.streams.training.history import History

WINDOW_DAYS = 2
SELLERS = [{"item_id": f"p{n}", "title": f"Word{n} thing{n}", "type": f"t{n % 10}"} for n in range(40)]
# The three would be cold-start candidates through `p1`, whose title they share.
LOOKALIKES = [{"item_id": name, "title": "Word1 thing1", "type": "t1"} for name in ("fresh", "refunded", "expired")]
SALES = [purchase for n in range(40) for purchase in baskets(6, f"p{n}", f"p{(n + 1) % 40}")]


def create_orders(item_id, kept_count, refunded_count, companion=None):
    """Return the events of orders of `item_id`. The kept ones also hold `companion`."""
    events = []
    for n in range(kept_count + refunded_count):
        order_id = f"{item_id} {n}"
        events.append(event("purchase", item_id, order_id, order_id=order_id))
        if n >= kept_count:
            events.append(event("refund", item_id, order_id, order_id=order_id))
        elif companion:
            events.append(event("purchase", companion, order_id, order_id=order_id))
    return events


def create_model_that_favours_unsold_products():
    weights = PRIOR.copy()
    weights[f.TARGET_STANDING + f.UNSOLD] = 6
    return replace(Model(), fusion=untrained_fusion(weights), card=Card(name="favours-unsold"))


def find_reasons(lists, item_id):
    return [entry.reason for one in lists.values() for entry in one.complements if entry.item_id == item_id]


@pytest.fixture
def state(tmp_path):
    with live_shop(tmp_path, window_days=WINDOW_DAYS) as shop:
        shop.stock(*SELLERS, *LOOKALIKES)
        shop.see(baskets(20, "expired", at=NOON - 3 * DAY))
        shop.see([event("view", "p0", f"day {age}", NOON - age * DAY) for age in (2, 1)])
        shop.see(SALES + create_orders("refunded", 0, 200))
    return tmp_path


@pytest.mark.parametrize("model", [Model(), create_model_that_favours_unsold_products()], ids=["untrained", "boosting"])
def test_only_a_product_that_never_sold_is_new_and_boosted(state, model):
    with live_shop(state) as shop:
        shop.pipeline.put_in_service(model)
        lists = shop.settled()
        assert shop.ledger.graph.counts.sales[shop.ledger.items.find("expired")] == 0
    assert set(find_reasons(lists, "fresh")) == {"new"}
    assert "fresh" in ids(lists["p0"])
    assert find_reasons(lists, "refunded") == []
    assert "new" not in find_reasons(lists, "expired")
    assert "expired" not in ids(lists["p0"])


def test_a_first_sale_ends_the_reason_new_even_if_it_is_refunded(state):
    with live_shop(state) as shop:
        assert "new" in find_reasons(shop.settled(), "fresh")
        shop.see(create_orders("fresh", 0, 1))
        assert "new" not in find_reasons(shop.settled(), "fresh")


def test_a_ranker_as_of_a_cut_ignores_later_sales(state):
    with live_shop(state) as shop:
        shop.see(baskets(3, "fresh", "p0", at=NOON + 60))
        history = History.of(shop.ledger.catalog)
        earlier = history.split(history.baskets - 3)[0]
        query, fresh = map(shop.ledger.items.find, ("p0", "fresh"))
        ranking = earlier.ranker(Model(), earlier.counts()).rank(np.array([query], np.int32))
    assert ranking.reasons[ranking.targets == fresh].tolist() == [Reason.NEW]


@pytest.mark.parametrize(("refunded_count", "lowest", "highest"), [(2, 0.95, 1), (20, 0.5, 0.7), (180, 0, 0.1)])
def test_the_refund_rate_lowers_a_score_at_equal_net_sales(shop, refunded_count, lowest, highest):
    def get_score():
        shop.settled()
        questions = Questions(shop.pipeline.lists)
        entries = questions.complements([questions.product("p0")], Filters(length=40)).entries
        return next(entry.score for entry in entries if entry.item_id == "refunded")

    shop.stock(*SELLERS, *LOOKALIKES)
    shop.see(SALES + create_orders("refunded", 20, 0, "p0"))
    score_without_refunds = get_score()
    shop.see(create_orders("refunded", 20, refunded_count, "p0"))
    assert lowest < get_score() / score_without_refunds < highest


def test_a_best_seller_with_a_high_refund_rate_fills_no_list(shop):
    shop.stock(*SELLERS, {"item_id": "faulty", "title": "Gadget", "type": "gadgets"})
    shop.see(SALES + create_orders("faulty", 40, 0))
    assert len(find_reasons(shop.settled(), "faulty")) == len(SELLERS)
    shop.see(create_orders("faulty", 40, 360))
    lists = shop.settled()
    assert find_reasons(lists, "faulty") == []
    assert {len(one.complements) for one in lists.values()} == {10}
    assert shop.ledger.items.find("faulty") not in shop.pipeline.lists.ranker.sources.usual_scope.fillers
