"""Probes go in among steady traffic, and are timed from when they were due until a plain consumer has their list."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import polars as pl
import psutil
from fleet import Broken, until

from benchmarks.brokers import (
    CATALOG,
    CLICKS,
    ListReader,
    filled_broker,
    producer,
    put_in_service,
    records,
    wait_for_quiet,
)
from benchmarks.running import percentiles, run, running, serve, tell
from benchmarks.shop import Shop

EVENT_RATE, PURCHASE_RATE, PRODUCT_RATE = 5000, 20, 5
BASKETS_A_PROBE = 40  # enough for their two products to enter each other's lists under any model
BULK, LATE_SECONDS = 20_000, 60


class Probes:
    def __init__(self, shop: Shop, address: str) -> None:
        self._shop, self._address, self._producer = shop, address, producer(address)
        self._numbers, self._catalog = count(), shop.catalog().sample(fraction=1, shuffle=True, seed=0)
        self._pairs, self._moment = _unlisted_pairs(shop), str(shop.events()["timestamp"].max())

    def spell(
        self, name: str, events: bool = True, products: bool = False, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        seconds, delays = self._shop.seconds, defaultdict(list)
        traffic = records(self._shop.more_events(int(EVENT_RATE * seconds), name)) if events else []
        news = self._new_products(int(PRODUCT_RATE * seconds) + 1)
        awaited: dict[bytes, tuple[str, bytes, float]] = {}  # by key: the kind, what the list must hold, and since when
        sent = purchases = added = 0
        with closing(ListReader(self._address)) as reader, ThreadPoolExecutor(1) as aside:
            self._warm_up(reader)
            done, start = aside.submit(meanwhile), time.monotonic()
            while (now := time.monotonic() - start) < seconds or awaited:
                if now > seconds + LATE_SECONDS:
                    raise Broken(f"{len(awaited)} probes never reached a list.")
                for key, text in traffic[sent : (sent := int(EVENT_RATE * now))]:
                    self._producer.produce(CLICKS, text, key)
                while events and (due := purchases / PURCHASE_RATE) < min(now, seconds):
                    (a, b), purchases = next(self._pairs), purchases + 1
                    self._buy(a, b)
                    awaited[a.encode()] = "an event", json.dumps(b, ensure_ascii=False).encode(), start + due
                while products and (due := added / PRODUCT_RATE) < min(now, seconds):
                    (item_id, text), added = news[added], added + 1
                    self._producer.produce(CATALOG, text, item_id)
                    awaited[str(item_id).encode()] = "a product", b"", start + due
                self._producer.poll(0)
                for message in reader.take(0.005):
                    if (probe := awaited.get(key_ := message.key() or b"")) and probe[1] in (message.value() or b""):
                        delays[awaited.pop(key_)[0]].append(time.monotonic() - probe[2])
            done.result()
        for kind, found in sorted(delays.items(), reverse=True):
            tell(f"{kind} to its list, {name}", percentiles(found))

    def bulk(self) -> None:
        products = self._new_products(BULK)
        awaited = {str(item_id).encode() for item_id, _ in products}
        with closing(ListReader(self._address)) as reader:
            start = time.monotonic()
            for item_id, text in products:
                self._producer.produce(CATALOG, text, item_id)
            while awaited := awaited - {message.key() for message in reader.take(0.05)}:
                if time.monotonic() > start + LATE_SECONDS:
                    raise Broken(f"{len(awaited):,} new products got no list.")
        tell(
            f"{BULK:,} new products at once, until each has a list",
            f"{BULK / (time.monotonic() - start):,.0f} a second",
        )

    def _warm_up(self, reader: ListReader) -> None:
        """A client's first message takes seconds, and so does the first of the pairs."""
        self._buy(*next(self._pairs))
        for item_id, text in self._new_products(1):
            self._producer.produce(CATALOG, text, item_id)
        until("a first list", lambda: reader.take(0.1))
        time.sleep(1)

    def _new_products(self, size: int) -> list[tuple[str | None, str]]:
        name = f"new {next(self._numbers)} " + pl.int_range(size).cast(pl.String)
        models = self._catalog.sample(size, with_replacement=True, seed=0).drop("group_id", strict=False)
        return records(models.with_columns(item_id=name, title=pl.concat_str("title", name, separator=" ")))

    def _buy(self, a: str, b: str) -> None:
        for _ in range(BASKETS_A_PROBE):
            basket = {"timestamp": self._moment, "event": "purchase", "session_id": f"probe {next(self._numbers)}"}
            for item_id in (a, b):
                self._producer.produce(CLICKS, json.dumps(basket | {"item_id": item_id}))


def _unlisted_pairs(shop: Shop) -> Iterator[tuple[str, str]]:
    """Products with few events, of different types, the second in stock and not in the first's list."""
    run("export", "lists", path := shop.new_folder() / "lists.parquet", "--state", shop.trained)
    events = shop.events()["item_id"].value_counts()
    lists = pl.read_parquet(path).join(events, on="item_id", how="left").sort("count", "item_id")
    listed = set(lists["complements"].explode(empty_as_null=False).struct["item_id"])
    rare = lists[: len(lists) * 3 // 4].sample(fraction=1, shuffle=True, seed=0)[:5000].rows(named=True)
    offered = [one for one in rare if one["item_id"] in listed]
    for a, b in zip(rare, offered[::-1] * len(rare), strict=False):
        if a["type"] != b["type"] and all(entry["item_id"] != b["item_id"] for entry in a["complements"]):
            yield a["item_id"], b["item_id"]
    raise Broken("The catalog is too small for so many probes. Give fewer --seconds, or more --copies.")


def measure(shop: Shop) -> None:
    with filled_broker(shop) as address:
        put_in_service(address, shop.model)
        place, probes = ["--kafka", address, "--state", shop.new_folder()], Probes(shop, address)
        with running(serve(*place), shop.new_folder()) as worker:
            wait_for_quiet(address, worker)
            tell("an idle worker", f"{psutil.Process(worker.process.pid).cpu_percent(shop.seconds / 2):.1f}% of a core")
            tell("recommend --kafka", run("recommend", shop.catalog()["item_id"][0], *place[:2]))
            tell("status --kafka", run("status", *place[:2]))
            probes.spell("with no events", events=False, products=True)
            probes.spell(f"at {EVENT_RATE:,} events a second")
            probes.spell(f"with {PRODUCT_RATE} new products a second too", products=True)
            probes.spell("during a swap", meanwhile=lambda: put_in_service(address, shop.second_model))
            wait_for_quiet(address, worker, 3)
            probes.bulk()
            wait_for_quiet(address, worker, 3)
            worker.process.terminate()
            worker.process.wait()
        with running(serve(*place, "--fine-tune-seconds", 5), shop.new_folder()) as worker:
            worker.wait_for("Training in the background")
            time.sleep(5)  # meanwhile it loads torch and copies the sessions
            probes.spell("during a fine-tune")
