"""The counts of docs/counts.md, the slow and obvious way. It shares no code with the product."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise, permutations
from typing import Any

DAY = 86_400

Event = dict[str, Any]
Edges = dict[tuple[str, str, str], int]


def session_of(event: Event) -> tuple[Any, ...] | None:
    day = event["timestamp"] // DAY
    if event["event"] == "refund" and event.get("order_id"):
        return None
    if event.get("session_id"):
        return "session", event["session_id"]
    if event.get("order_id"):
        return "order", event["order_id"], event.get("user_id"), day
    return "user", event["user_id"], day


def undoes(refund: Event, purchase: Event) -> bool:
    if refund.get("order_id"):
        users = {refund.get("user_id"), purchase.get("user_id")} - {None}
        reaches = refund["order_id"] == purchase.get("order_id") and len(users) <= 1
    else:
        reaches = session_of(refund) == session_of(purchase)
    units = refund.get("quantity")
    return (
        reaches
        and refund.get("item_id") in (None, purchase["item_id"])
        and (units is None or (purchase.get("quantity") or 1) <= abs(units))
    )


def compute_ages(days: set[int], window_days: int) -> dict[int, int]:
    """Each day's distance from the latest, where no gap counts for more than a tenth of the window."""
    ages = dict.fromkeys(days, 0)
    for later, earlier in pairwise(sorted(days, reverse=True)):
        ages[earlier] = ages[later] + min(later - earlier, max(window_days // 10, 1))
    return ages


def expected_counts(
    events: Sequence[Event],
    window_days: int = 365,
    max_viewed: int = 25,
    max_bought: int = 100,
    groups: Mapping[str, str | None] | None = None,
) -> Edges:
    """Events have their timestamps in seconds."""
    refunds, sessions = defaultdict(list), defaultdict(list)
    for one in events:
        if one["event"] == "refund":
            refunds[one.get("order_id") or session_of(one)].append(one)
        if session_of(one):
            sessions[session_of(one)].append(one)
    ages = compute_ages({one["timestamp"] // DAY for one in events}, window_days)
    counts: Counter[tuple[str, str, str]] = Counter()
    for session in sessions.values():
        if ages[min(one["timestamp"] for one in session) // DAY] >= window_days:
            continue
        views, purchases = defaultdict(list), defaultdict(list)
        for one in session:
            product = (groups or {}).get(one["item_id"]) or one["item_id"]
            is_bought = one["event"] == "purchase" and (one.get("quantity") is None or one["quantity"] > 0)
            near = refunds[one.get("order_id")] + refunds[session_of(one)]
            if one["event"] == "view":
                views[product].append(one["timestamp"])
            elif is_bought and not any(undoes(refund, one) for refund in near):
                purchases[product].append(one["timestamp"])
        few_views, few_purchases = len(views) <= max_viewed, len(purchases) <= max_bought
        for a, b in permutations({*views, *purchases}, 2):
            counts[a, b, "co_purchase"] += few_purchases and a in purchases and b in purchases
            counts[a, b, "co_view"] += few_views and a in views and b in views
            if few_views and few_purchases and a in views and a not in purchases and b in purchases:
                counts[a, b, "purchase_after_view"] += min(views[a]) <= max(purchases[b])
    return dict(+counts)
