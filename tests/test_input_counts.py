"""Skipped and expired events, events for unknown items and refused requests are counted wherever a user looks."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import AsyncMock, Mock

from programs import LISTENING, eventually, json_lines, run, running
from shops import DAY, NOON, TENNIS, baskets, event
from test_http import Client

from pcompanion import Shop
from pcompanion.streams import meters
from pcompanion.web.door import Door

WINDOW_FLAGS = ["--window-days", 3]
# The window caps gaps, so it takes events on several days to expire anything.
HISTORY = [one for age in range(4, -1, -1) for one in baskets(1, "kettle", "tea", at=NOON - age * DAY)][4:]
MIXED_EVENTS = [
    *baskets(1, "racket-a", "balls-a"),
    *(event("wishlist", "tea", f"other kind {n}") for n in range(2)),
    *(event("view", item_id, f"expired {item_id}", NOON - 30 * DAY) for item_id in ("tea", "grip", "nowhere")),
    *(event("view", f"unknown {n % 2}", f"unknown {n}") for n in range(4)),
]
MIXED_COUNTS = {"skipped": 2, "expired": 3, "unknown_items": 4}
METRIC_NAMES = {"skipped": "skipped_events", "expired": "expired_events", "unknown_items": "unknown_item_events"}


def select_counts(reply):
    return {name: reply[name] for name in MIXED_COUNTS}


def multiply_counts(factor):
    return {name: factor * count for name, count in MIXED_COUNTS.items()}


def get_metric_counts(client):
    metrics = client.metrics()
    return {name: metrics[f"pcompanion_{metric}_total",] for name, metric in METRIC_NAMES.items()}


def connect_client(process):
    return Client(int(process.says(LISTENING)[1].rpartition(":")[2]))


def post_mixed_input(client):
    client("POST", "/products", TENNIS)
    assert client("POST", "/events", HISTORY) == (200, {"accepted": len(HISTORY), "skipped": 0, "rejects": []})
    assert client("POST", "/events", MIXED_EVENTS) == (200, {"accepted": 6, "rejects": [], **MIXED_COUNTS})
    assert client("POST", "/events", b"[")[0] == 400
    assert client("POST", "/events", b"{}", **{"Content-Type": "image/png"})[0] == 415
    assert client("POST", "/events", b"{}", Origin="https://elsewhere.example")[0] == 403


REFUSED_REQUESTS = {"400": 1, "403": 1, "415": 1}


def test_a_failed_readiness_probe_is_not_a_refused_request():
    async def reply_unavailable(scope, receive, send):
        await send({"type": "http.response.start", "status": 503})

    door = Door(reply_unavailable, Mock(refusal=lambda scope: None), Mock(service=None))
    count_before = meters.count_refused_requests()[503]
    for path in ("/health/ready", "/health/ready", "/cart"):
        asyncio.run(door({"path": path}, AsyncMock(), AsyncMock()))
    assert meters.count_refused_requests()[503] == count_before + 1


def test_a_server_counts_in_reply_status_and_metrics_and_status_survives_a_restart(tmp_path):
    state_flags = ["--state", tmp_path / "state"]

    def get_status():
        return json.loads(run("status", "--json", *state_flags).stdout)

    with running(tmp_path / "log", "serve", *state_flags, *WINDOW_FLAGS) as process:
        client = connect_client(process)
        post_mixed_input(client)
        health = client("GET", "/status")[1]
        assert select_counts(health) == get_metric_counts(client) == MIXED_COUNTS
        assert health["refused_requests"] == REFUSED_REQUESTS
        assert health["events"] == len(HISTORY) + 6
        eventually(lambda: get_status()["refused_requests"] == REFUSED_REQUESTS)

        # Concurrent requests share a commit, and each must get its own counts.
        bodies = [
            [event("view", "nowhere", "s")] * n + [event("view", "tea", "old", NOON - 9 * DAY)] for n in range(12)
        ]
        with ThreadPoolExecutor(len(bodies)) as threads:
            replies = list(threads.map(lambda body: client("POST", "/events", body)[1], bodies))
        assert [(reply["accepted"], reply.get("unknown_items", 0), reply["expired"]) for reply in replies] == [
            (n, n, 1) for n in range(12)
        ]
        assert process.stop() == 0
    report = run("ingest", *state_flags, "--events", json_lines(tmp_path / "events.jsonl", MIXED_EVENTS)).stdout
    assert "6 events, 3 expired (outside the window), 2 of other kinds skipped" in report
    assert "4 events for unknown items" in report
    status = get_status()
    assert select_counts(status) == {"skipped": 4, "expired": 6 + 12, "unknown_items": 8 + sum(range(12))}
    assert status["refused_requests"] == REFUSED_REQUESTS
    rows = [line.split(maxsplit=1) for line in run("status", *state_flags).stdout.splitlines()]
    assert ["18", "expired: outside the window"] in rows
    assert ["1", "415"] in rows


def test_python_counts_events_that_their_own_batch_expires_and_still_delivers_them(tmp_path):
    old_sale = event("purchase", "grip", "old", NOON - 30 * DAY)
    old_refund = {"timestamp": NOON - 30 * DAY, "event": "refund", "order_id": "o"}
    order = [event("purchase", item_id, "order", order_id="o") for item_id in ("racket-a", "balls-a")]
    with Shop(tmp_path / "state", window_days=3) as shop:
        shop.add_products(TENNIS)
        receipt = shop.add_events([old_sale, *HISTORY, *order])
        assert (receipt.accepted, receipt.expired, receipt.unknown_items) == (len(HISTORY) + 2, 1, 0)
        assert shop.add_events(old_refund).expired == 1
        assert "grip" in shop._service.engine.pipeline.catalog.sold_item_ids
        assert "bought_together" not in {entry.reason for entry in shop.complements("racket-a").complements}


def test_sighted_items_are_unknown_only_in_a_shop_with_a_catalog_that_lacks_them(tmp_path):
    orders_path = tmp_path / "orders.csv"
    orders_path.write_text("Order ID,Date,SKU,Product Name\n1,2023-11-15,t1,Green tea\n1,2023-11-15,m1,Mug\n")
    with Shop(tmp_path / "state") as shop:
        assert shop.add_events(orders_path).unknown_items == 0
        shop.add_products(TENNIS)
        assert shop.add_events(orders_path).unknown_items == 1  # t1 matches a product by its title


def test_a_cluster_counts_each_event_once_however_it_arrives(users):
    with users.worker(*WINDOW_FLAGS) as worker:
        client = connect_client(worker)
        client("POST", "/products", TENNIS[0])
        eventually(lambda: client("GET", "/status")[1]["products"])  # the catalog agent has started
        post_mixed_input(client)
        eventually(lambda: get_metric_counts(client) == MIXED_COUNTS)
        users.send("clicks", MIXED_EVENTS)
        eventually(lambda: get_metric_counts(client) == multiply_counts(2))
        assert select_counts(client("GET", "/status")[1]) == multiply_counts(2)
        assert worker.stop() == 0

    # These events reach the next worker before their product does.
    catalog_path = json_lines(users.folder / "catalog.jsonl", [{"item_id": "mug", "title": "Mug"}])
    events_path = json_lines(users.folder / "events.jsonl", [*MIXED_EVENTS, *baskets(1, "mug", "tea")])
    report = users.run("ingest", "--catalog", catalog_path, "--events", events_path).stdout
    assert "8 events, 3 expired (outside the window), 2 of other kinds skipped" in report
    assert "4 events for unknown items" in report
    # The reader derives refunds from a Shopify order, and those are no input.
    orders_path = users.folder / "orders.csv"
    orders_path.write_text(
        "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku\n"
        "#1,a@example.com,paid,2023-01-01 10:00:00 +0100,1,Green tea,tea\n"
    )
    assert "0 events, 1 expired (outside the window) (format: shopify-orders)" in (
        users.run("ingest", "--events", orders_path).stdout
    )
    with users.worker(state="second") as worker:
        client = connect_client(worker)
        eventually(lambda: get_metric_counts(client) == {"skipped": 0, "expired": 4, "unknown_items": 4})
        assert worker.stop() == 0
    status = users.status()
    assert select_counts(status) == multiply_counts(3) | {"expired": 10}
    assert status["refused_requests"] == REFUSED_REQUESTS
