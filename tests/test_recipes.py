"""The docs' recipes, run as they are written, and the HTTP verbs on a cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from programs import LISTENING, Running, eventually, http, run
from shops import ids

from pcompanion import BlockPair, BlockProduct, Shop

DOCS = Path(__file__).parents[1] / "docs"


def code_in(page):
    return re.findall(r"```\w+\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_three_users_recipes_and_a_rule_on_the_live_topic(users, tmp_path):
    catalog_team, producer, consumer = (
        code.replace("pcompanion.", f"{users.prefix}.") for code in code_in("recipes.md")
    )
    with users.worker() as worker, (tmp_path / "read").open("w") as output:
        url = worker.says(LISTENING)[1]
        options = {"env": os.environ | {"KAFKA": users.address, "URL": url, "no_proxy": "*"}, "cwd": tmp_path}
        worker.says("Listing partition")
        users.send("catalog", [{"item_id": "first", "deleted": True}])
        users.entries()  # the worker is merging the catalog
        subprocess.run(["sh", "-ec", catalog_team], check=True, **options)
        subprocess.run([sys.executable, "-c", producer], check=True, **options)
        reader = Running(
            subprocess.Popen([sys.executable, "-c", consumer], stdout=output, **options), tmp_path / "read"
        )
        try:
            reader.says(re.escape("racket [('balls', 'bought_together')]"))
            status, [rule] = http(f"{url}/rules", {"rule": "pin", "item_id": "grip", "complement_id": "balls"})
            assert (status, http(f"{url}/rules")[1]) == (200, [rule])
            reader.says(re.escape("grip [('balls', 'pinned')"))
        finally:
            reader.stop()
        assert [entry["item_id"] for entry in http(f"{url}/cart?item_id=grip&item_id=balls")[1]["complements"]] == [
            "racket"
        ]
        assert http(f"{url}/drafts", {"type": "rackets"})[1]["entries"][0]["product"]["item_id"] == "balls"
        health = eventually(lambda: (found := http(f"{url}/status")[1])["lags"] and found)
        assert (health["events"], len(health["lags"])) == (2, 6)
        assert worker.stop() == 0
    with Shop(tmp_path / "own", kafka=users.address, topic_prefix=users.prefix) as shop:
        assert shop.rules() == [rule]
        blocked = shop.add_rule(BlockPair("grip", "balls"))
        assert json.loads(users.run("recommend", "racket", "grip", "--json").stdout)["complements"] == []
        shop.remove_rule(blocked)
        shop.add_rule(BlockProduct("balls"))
        assert ids(shop.complements("grip")) == ["racket"]
        users.run("backup", tmp_path / "backup")
    assert json.loads(run("recommend", "racket", "--json", "--state", tmp_path / "backup").stdout)["complements"] == []


def test_the_python_example(tmp_path):
    [example] = code_in("python.md")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert f"# {done.stdout}" in example
