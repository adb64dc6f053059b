"""That the benchmarks run, and on the shop that they claim. No time is asserted."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl

from benchmarks.generated import Generator


def bench(*arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "scripts")}
    command = [sys.executable, "-P", "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def test_a_generated_shop_has_the_sizes_and_the_best_seller_that_were_asked_for():
    generator = Generator(products=5000, types=50, seed=3)
    catalog, events = generator.catalog(), generator.events(60_000, days=5, best_seller_share=1 / 3)
    sizes = catalog["type"].value_counts(sort=True)["count"]
    assert (catalog["item_id"].n_unique(), len(sizes)) == (5000, 50)
    assert sizes[0] > 20 * sizes[-1]
    assert 57_000 < len(events) < 66_000
    assert events["timestamp"].dt.date().n_unique() == 5
    orders = events.filter(event="purchase")
    most = orders.group_by("item_id").agg(orders=pl.n_unique("order_id"))["orders"].max()
    assert 0.3 < most / orders["order_id"].n_unique() < 0.4


def test_it_times_every_command_and_refuses_the_folder_of_another_shop(tmp_path):
    done = bench("commands", "recall", "--products", 300, "--types", 12, "--size", 6000, "--keep", tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"(?s)train +\d.*a restart.*POST /rules +median.*recall@10 (1\.000|0\.9[5-9])", done.stdout)
    refused = bench("recall", "--products", 301, "--types", 12, "--keep", tmp_path)
    assert (refused.returncode, "other than this shop" in refused.stderr) == (1, True)
