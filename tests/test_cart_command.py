"""`recommend A B` gives what `Shop.cart` and `GET /cart` give, which share `Service.cart`."""

import json
import resource

import msgspec
import pytest
from busy_shop import command
from programs import run
from shops import baskets, ids

from pcompanion import BlockPair, Pin, Shop
from pcompanion.indexer import live_lists

TYPES = ("tent", "stove", "lamp", "mat", "mug")
CATALOG = [
    *({"item_id": f"{name}{n}", "title": f"Trail {name} {n}", "type": name} for name in TYPES for n in range(15)),
    {"item_id": "tent0-green", "group_id": "tent0"},
]
CART = ["tent0-green", "stove0", "lamp0"]
# The stored list of each product in CART holds almost nothing but the types of the other two.
SALES = [
    *(
        event
        for query in TYPES[:3]
        for other in TYPES[:3]
        for n in range(1, 7)
        if other != query
        for event in baskets(4, f"{query}0", f"{other}{n}")
    ),
    *baskets(3, "tent0", "mat1"),
]


def fill_shop(shop):
    shop.add_products(CATALOG)
    shop.add_events(SALES)
    shop.add_rule(Pin("stove0", "mug9", position=4))
    shop.add_rule(BlockPair("lamp0", "mat2"))


def drop_timestamp(cart):
    fields = json.loads(cart) if isinstance(cart, str) else msgspec.json.decode(msgspec.json.encode(cart))
    del fields["as_of"]
    return fields


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("carts")


@pytest.fixture(scope="module")
def shop(state):
    with Shop(state) as shop:
        fill_shop(shop)
        yield shop


@pytest.mark.parametrize("length", [None, 3, 25])
def test_the_command_gives_the_cart_of_a_running_writer(shop, state, length):
    expected = shop.cart(CART, length=length)
    assert len(expected.complements) == (length or 10)
    assert ids(expected).index("mug9") == min(3, len(expected.complements) - 1)
    assert "mat2" not in ids(expected)
    flags = ["--list-length", length] if length else []
    assert drop_timestamp(command("recommend", *CART, "--json", "--state", state, *flags)) == drop_timestamp(expected)


def test_a_large_catalog_gives_the_same_cart(shop, state, monkeypatch):
    expected = drop_timestamp(shop.cart(CART))
    monkeypatch.setattr(live_lists, "QUICK_START", 1)
    assert drop_timestamp(command("recommend", *CART, "--json", "--state", state)) == expected


def test_an_unknown_item_is_reported_and_fails_the_command(shop, state):
    expected = shop.cart([*CART, "absent"])
    output, error = command("recommend", *CART, "absent", "--json", "--state", state, status=1).splitlines()
    assert drop_timestamp(output) == drop_timestamp(expected)
    assert "'absent'" in error


def test_a_cart_needs_no_disk_space(shop, state):
    def forbid_file_growth():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    expected = drop_timestamp(shop.cart(CART))
    output = run("recommend", *CART, "--json", "--state", state, preexec_fn=forbid_file_growth).stdout
    assert drop_timestamp(output) == expected


def test_the_command_gives_the_cart_of_a_worker(users, tmp_path):
    with Shop(tmp_path / "worker", kafka=users.address, topic_prefix=users.prefix, partitions=2) as worker:
        fill_shop(worker)
        assert "is in service" in worker.train()
        expected = worker.cart(CART)
        assert len(expected.complements) == 10
        assert drop_timestamp(command("recommend", *CART, "--json", *users.flags)) == drop_timestamp(expected)
