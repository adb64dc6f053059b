"""Each command once, and each endpoint a few times, on an idle state folder."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from fleet import until

from benchmarks.brokers import records
from benchmarks.running import run, running, serve, tell
from benchmarks.shop import Shop

REPEATS = 7


def ask(port: int, path: str, body: object = None, method: str | None = None) -> bytes:
    data, kind = None if body is None else json.dumps(body).encode(), {"Content-Type": "application/json"}
    with build_opener(ProxyHandler({})).open(
        Request(f"http://127.0.0.1:{port}{path}", data, kind, method=method)
    ) as answer:
        return answer.read()


def measure(shop: Shop) -> None:
    state, out = ["--state", shop.copy_of_state()], shop.new_folder()
    usual = shop.events()["item_id"].drop_nulls().value_counts(sort=True)["item_id"]
    items = usual.filter(usual.is_in(shop.catalog()["item_id"].implode()))[:3].to_list()
    for name, arguments in {
        "--help": ["--help"],
        "recommend": ["recommend", items[0], *state],
        "recommend, a cart of three": ["recommend", *items, *state],
        "status": ["status", *state],
        "models": ["models", *state],
        "export lists, JSON Lines": ["export", "lists", out / "lists.jsonl", *state],
        "export lists, CSV": ["export", "lists", out / "lists.csv", *state],
        "export edges, Parquet": ["export", "edges", out / "edges.parquet", *state],
        "backup": ["backup", out / "backup", *state],
        "ingest --dry-run": ["ingest", "--dry-run", *shop.files],
    }.items():
        tell(name, run(*arguments))
    product, started = json.loads(records(shop.catalog()[:1])[0][1]) | {"item_id": "new"}, time.perf_counter()
    with running(serve(*state), out) as server:
        call = partial(ask, server.port)
        call("/products", product)
        until("a new product's list", lambda: b"complements" in call("/complements/new"))
        tell("a restart, until a new product has a list", f"{time.perf_counter() - started:.1f} s")
        _endpoints(call, shop, items, product)
        tell("the server's memory", f"{server.memory / 1e9:.2f} GB")


def _endpoints(call: Callable[..., bytes], shop: Shop, items: list[str], product: dict[str, object]) -> None:
    """The first sweep is still under way, as one is in a busy shop."""
    item, events = quote(items[0], safe=""), [json.loads(text) for _, text in records(shop.more_events(REPEATS, "a"))]
    rule = {"rule": "block_pair", "item_id": items[0], "complement_id": items[1]}
    word = quote(str(product.get("title") or "new").split()[0])
    requests: dict[str, Callable[[int], object]] = {
        "GET /complements": lambda _: call(f"/complements/{item}"),
        "GET /complements, filtered": lambda _: call(f"/complements/{item}?max_price=1e9&exclude=new"),
        "GET /cart": lambda _: call("/cart?" + "&".join(f"item_id={quote(one, safe='')}" for one in items)),
        "GET /similar": lambda _: call(f"/similar/{item}"),
        "GET /products/ITEM": lambda _: call(f"/products/{item}"),
        "GET /products, a search": lambda _: call(f"/products?q={word}"),
        "GET /types": lambda _: call("/types"),
        "GET /status": lambda _: call("/status"),
        "GET /metrics": lambda _: call("/metrics"),
        "POST /drafts": lambda _: call("/drafts", product),
        "POST /events": lambda n: call("/events", events[n]),
        "POST /products": lambda n: call("/products", product | {"item_id": f"new-{n}"}),
        "DELETE /products": lambda n: call(f"/products/new-{n}", method="DELETE"),
        "POST /rules": lambda n: call("/rules", rule | {"one_way": n % 2 == 1}),
    }
    for name, request in requests.items():
        seconds = []
        for repeat in range(REPEATS):
            started = time.perf_counter()
            request(repeat)
            seconds.append(1000 * (time.perf_counter() - started))
        tell(name, f"median {statistics.median(seconds):.1f} ms, longest {max(seconds):.0f}")
