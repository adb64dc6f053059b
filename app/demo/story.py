"""`demo`: a generated shop goes through the same pipeline as a real one."""

import logging
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory

from pcompanion.api import ProductList, Shop
from pcompanion.backends import OnFolder
from pcompanion.core.errors import UsageError
from pcompanion.core.settings import Settings
from pcompanion.demo.shop import GeneratedShop, generate_shop

SHOWN = 6
SHOWN_TYPES = ("tennis rackets", "phones")


def demo(settings: Settings, serves: bool) -> None:
    if settings.kafka:
        raise UsageError("The demo runs in the embedded mode. Leave --kafka out.")
    if settings.state and settings.state.exists() and any(settings.state.iterdir()):
        raise UsageError(f"{settings.state} is not empty, and the demo's shop must not mix with yours.")
    logging.getLogger("pcompanion").setLevel(logging.WARNING)  # the demo tells its own story
    if serves:
        from pcompanion.web.guard import Guard

        Guard(settings)  # refuses an open address now, and not after the training
    with TemporaryDirectory(prefix="pcompanion-") as folder:
        own = settings.model_copy(update={"state": settings.state or Path(folder)})
        made = generate_shop()
        print(
            f"1. Streaming {len(made.products)} products and {len(made.events):,} events. A first run compiles, once.",
            flush=True,
        )
        with Shop(**own.model_dump(exclude={"kafka_properties"})) as shop:
            _run(made, shop)
        if serves:
            from pcompanion.demo.traffic import traffic
            from pcompanion.serving import serve

            serve(OnFolder(own), traffic)
    if settings.state:
        print(f"\nThe shop stays in {settings.state}, for `export`, `serve` and `recommend`. Try:")
        print(f"   pcompanion recommend {made.new_product['item_id']} --state {shlex.quote(str(settings.state))}")


def _run(made: GeneratedShop, shop: Shop) -> None:
    products = {product["item_id"]: product for product in [*made.products, made.new_product]}

    def show(one: ProductList) -> None:
        print(f"\n   With {products[one.item_id]['title']}:")
        for entry in one.complements[:SHOWN]:
            print(f"     {products[entry.item_id]['title']:<52}{entry.reason}")

    shop.add_products(made.products)
    for events in made.events.iter_slices(2000):
        shop.add_events(events)

    print("\n2. Training Product2vec and P-Companion.", flush=True)
    print(f"   {shop.train()}")
    for type_ in SHOWN_TYPES:
        show(shop.complements(next(item_id for item_id, product in products.items() if product["type"] == type_)))
    pairs = [(one.type, entry.type) for one in shop.lists() for entry in one.complements]
    planted = sum(complement in made.complement_types[type_] for type_, complement in pairs)
    print(f"\n   {planted / len(pairs):.0%} of all entries are of the types planted as complements.")

    new = made.new_product
    print(f"\n3. Adding {new['title']}, which nobody has seen or bought. No training follows.")
    shop.add_products([new])
    show(shop.complements(new["item_id"]))
    holders = [one for one in shop.lists() if any(entry.item_id == new["item_id"] for entry in one.complements)]
    example = f", such as that of {products[holders[0].item_id]['title']}" if holders else ""
    print(f"\n   It has entered {len(holders)} other products' lists{example}.")
