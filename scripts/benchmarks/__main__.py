"""Times pcompanion on a generated shop or on given files. Each ratio compares two measurements of this one run."""

import argparse
import os
import platform
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from fleet import Broken
from kafka_jars import BrokerError

MEASURES = {
    "throughput": "a backlog on Kafka until the last list is out, against Kafka Streams",
    "ingest": "the embedded `ingest`, with a trained model in service",
    "freshness": "from an event or a product to its list, products in bulk, and an idle worker",
    "costs": "an event's cost as the state grows, across an expiry and beside a best seller; always on generated shops",
    "recall": "the approximate index against exact search",
    "commands": "every command and endpoint, training and a restart",
    "http": "reads at a fixed rate, alone and under load",
    "http_on_kafka": "the same from a worker",
    "failover": "while three workers die, leave and join; always on a small shop",
}
USUAL = ["throughput", "ingest", "freshness", "costs", "recall", "commands"]


def options() -> argparse.Namespace:
    measures = "\n".join(f"  {name:<15}{meaning}" for name, meaning in MEASURES.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"measures, by default the first {len(USUAL)}:\n{measures}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", metavar="MEASURE")
    given = parser.add_argument_group("a given shop, in any format that `ingest` reads")
    given.add_argument("--catalog", metavar="FILE")
    given.add_argument("--events", metavar="FILE")
    given.add_argument("--copies", type=int, default=1, metavar="N", help="of it, side by side")
    made = parser.add_argument_group("a generated shop")
    made.add_argument("--products", type=int, default=20_000, metavar="N", help="(default: %(default)s)")
    made.add_argument("--types", type=int, default=200, metavar="N", help="(default: %(default)s)")
    made.add_argument("--size", type=int, default=1_000_000, metavar="EVENTS", help="(default: %(default)s)")
    made.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--seconds", type=float, default=20, help="of each spell at a fixed rate (default: 20)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps this shop and its model there, for a next run")
    parsed = parser.parse_args()
    if unknown := set(parsed.measures) - MEASURES.keys():
        parser.error(f"{min(unknown)} is no measure. They are {', '.join(MEASURES)}.")
    if bool(parsed.catalog) != bool(parsed.events):
        parser.error("--catalog and --events go together.")
    if min(parsed.copies, parsed.types - 1, parsed.products - parsed.types + 1, parsed.size, parsed.seconds) <= 0:
        parser.error("Sizes must be above 0, with at least two types, and a product for each.")
    return parsed


def main() -> None:
    wanted = options()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the program does
    from benchmarks.shop import Recipe, Shop
    from pcompanion.core.errors import PCompanionError

    recipe = Recipe(**{name: getattr(wanted, name) for name in Recipe.__struct_fields__})
    with TemporaryDirectory(prefix="pcompanion-") as folder:
        try:
            shop = Shop(recipe, wanted.keep or Path(folder, "shop"), Path(folder), wanted.seconds)
            memory = psutil.virtual_memory().total / 1e9
            print(f"{os.cpu_count()} cores, {memory:.0f} GB, Python {platform.python_version()}. {shop}", flush=True)
            for name in wanted.measures or USUAL:
                print(f"\n{name}: {MEASURES[name]}", flush=True)
                module, _, variant = name.partition("_")
                getattr(import_module(f"benchmarks.{module}"), variant or "measure")(shop)
        except (Broken, BrokerError, PCompanionError) as error:
            sys.exit(f"Failed: {error}")


if __name__ == "__main__":
    main()
