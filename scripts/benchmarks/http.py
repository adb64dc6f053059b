"""Times `serve` over HTTP: reads alone, and then while events arrive and a model is swapped in."""

import asyncio
import random
import re
from collections.abc import Iterator
from itertools import cycle
from urllib.parse import quote

import polars as pl
import uvloop
from fleet import until

from benchmarks.brokers import filled_broker, put_in_service, records, wait_for_quiet
from benchmarks.commands import ask
from benchmarks.http_load import Outcome, load, request
from benchmarks.running import percentiles, run, running, serve, tell
from benchmarks.shop import Shop
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import writing
from pcompanion.streams.state.stored_models import store_model

READS, EVENT_RATE, EVENTS_A_POST = 5000, 10_000, 500


def measure(shop: Shop) -> None:
    with writing(Settings(state=shop.copy_of_state())) as store:
        store_model(store, shop.second_model)
    run("models", *(place := ["--state", store.folder]), "--rollback", "second")  # makes its lists
    with running(serve(*place), shop.new_folder()) as server:
        uvloop.run(_measure(server.port, place, shop))


def on_kafka(shop: Shop) -> None:
    with filled_broker(shop) as address:
        for model in (shop.model, shop.second_model):
            put_in_service(address, model)
        with running(serve("--kafka", address, "--state", shop.new_folder()), shop.new_folder()) as worker:
            wait_for_quiet(address, worker)
            uvloop.run(_measure(worker.port, ["--kafka", address], shop))


async def _measure(port: int, place: list[object], shop: Shop) -> None:
    known, seconds = pl.col("item_id").is_in(shop.catalog()["item_id"].implode()), shop.seconds
    items = shop.events().filter(known)["item_id"].sample(50_000, with_replacement=True, seed=0)
    asked = [quote(item_id, safe="") for item_id in items]
    reads = cycle([request(f"/complements/{item_id}") for item_id in asked])
    carts = cycle([request("/cart?item_id=" + "&item_id=".join(random.sample(asked, 3))) for _ in range(999)])
    batches, singles = _posts(shop, EVENT_RATE, EVENTS_A_POST), _posts(shop, 500, 1)
    await load(port, carts, 1, 5, 1)  # meanwhile the server ends its first sweep
    _report(f"{READS:,} reads a second", await load(port, reads, READS, seconds, 64))
    _report("50 carts of three a second", await load(port, carts, 50, seconds, 16))
    _report("500 posts of one event a second", await load(port, singles, 500, seconds, 256))

    async def swap() -> None:
        await asyncio.sleep(seconds / 4)
        await asyncio.to_thread(run, "models", *place, "--rollback")

    beside, posted, asked_carts, _ = await asyncio.gather(
        load(port, reads, READS, seconds, 256),
        load(port, batches, EVENT_RATE / EVENTS_A_POST, seconds, 32),
        load(port, carts, 5, seconds, 8),
        swap(),
    )
    _report(f"{READS:,} reads a second, beside events and a swap", beside)
    _report(f"  its {EVENT_RATE:,} events a second, {EVENTS_A_POST} a post", posted)
    _report("  and meanwhile 5 carts a second", asked_carts)
    until("the swap", lambda: _metric(port, "model_swap_seconds_count"))
    tell("  until the swap had made every list anew", f"{_metric(port, 'model_swap_seconds_sum'):.1f} s")


def _posts(shop: Shop, rate: int, size: int) -> Iterator[bytes]:
    """They are made beforehand, to spare the cores."""
    texts = [text for _, text in records(shop.more_events(int(rate * shop.seconds), f"at {rate}"))]
    bodies = (f"[{','.join(texts[start : start + size])}]" for start in range(0, len(texts), size))
    return cycle([request("/events", body.encode()) for body in bodies])


def _metric(port: int, name: str) -> float:
    return float(re.findall(rf"^pcompanion_{name} (\S+)", ask(port, "/metrics").decode(), re.MULTILINE)[0])


def _report(what: str, outcome: Outcome) -> None:
    tell(what, f"{percentiles(outcome.seconds)}; {outcome.failed:,} failed")
