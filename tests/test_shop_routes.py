"""Shops' formats give the same from the command line, over HTTP and on Kafka."""

import json

from garden_shop import FIRST_ORDER, NOZZLE, OLD_HEADER, PAIRS, PRODUCTS, exports, refund
from programs import LISTENING, eventually, http, json_lines, read_json_lines, run, running
from reading import table


def bought_together(edges):
    return {(a, b): n for (a, b, relation), n in edges.items() if relation == "co_purchase" and a < b}


def test_a_dry_run_shows_records_and_needs_no_state(tmp_path):
    products, orders = exports(tmp_path)
    shown = run("ingest", "--catalog", products, "--events", orders, "--dry-run", "--state", tmp_path / "s").stdout
    records = [json.loads(line) for line in shown.splitlines() if line.startswith("  {")]
    assert (records[0]["title"], records[10]["order_id"], len(records)) == ("Hose", "501", 20)
    assert not (tmp_path / "s").exists()
    assert (
        "format: product-table" in run("ingest", "--catalog", products, "--dry-run", "--format", "product-table").stdout
    )
    assert (
        "--encoding klingon" in run("ingest", "--events", orders, "--dry-run", "--encoding", "klingon", status=2).stderr
    )


def test_a_dry_run_of_standard_input_notices_a_misspelt_column():
    said = run("ingest", "--catalog", "-", "--dry-run", "--column", "title=Nmae", input="sku,name\n1,Jug\n", status=1)
    assert "title=Nmae fits no file" in said.stderr


def test_over_http(tmp_path):
    products, orders = exports(tmp_path)
    as_csv = {"Content-Type": "text/csv"}
    with running(tmp_path / "log", "serve", "--state", tmp_path / "s") as server:
        url = server.says(LISTENING)[1]
        assert http(f"{url}/events", orders.read_bytes(), **as_csv) == (
            200,
            {"accepted": 13, "skipped": 2, "rejects": []},
        )
        assert http(f"{url}/products", products.read_bytes(), **as_csv)[0] == 200
        assert "holds events" in http(f"{url}/products", orders.read_bytes(), **as_csv)[1]
        assert http(f"{url}/events", FIRST_ORDER, **{"X-Shopify-Topic": "orders/cancelled"})[0] == 200
        eventually(lambda: http(f"{url}/complements/nozzle")[0] == 200)
        assert http(f"{url}/complements/H50")[1]["item_id"] == "hose"
    run("export", "edges", tmp_path / "edges.jsonl", "--state", tmp_path / "s")
    edges = {tuple(edge.values())[:3]: edge["count"] for edge in read_json_lines(tmp_path / "edges.jsonl")}
    assert bought_together(edges) == PAIRS | {("hose", "nozzle"): 1}


def test_on_kafka(users, tmp_path):
    products, orders = exports(tmp_path)
    users.run("ingest", "--events", orders)
    with users.worker():
        assert bought_together(users.edges())["Fern - Nozzle", "Hose"] == 2
        users.run("ingest", "--catalog", products)
        users.send("clicks", [*(FIRST_ORDER | {"id": n, "name": f"#{n}"} for n in (600, 601)), refund(NOZZLE)])
        assert bought_together(users.edges()) == PAIRS | {("hose", "nozzle"): 3}
        assert json.loads(users.run("recommend", "11", "--json").stdout)["item_id"] == "hose"
        table(products, OLD_HEADER, *PRODUCTS[:4])
        assert "Deleted 5 products" in users.run("ingest", "--catalog", products, "--full-catalog").stdout
        for number, tombstones in ((7, [None]), (8, [])):
            change = json.dumps({"op": "c", "after": {"id": number, "name": "Saw"}})
            users.send("catalog", [change, *tombstones], key=json.dumps({"id": number}))
        assert users.entries().keys() == {"hose", "nozzle", "8"}


def test_deletions_apply_on_kafka_though_an_export_came_after_the_webhooks(users, tmp_path):
    hooks = [{"id": n, "handle": f"h{n}", "title": f"Hose {n}", "variants": [{"id": 100 + n}]} for n in range(1, 13)]
    export = table(tmp_path / "export.csv", "Handle|Title|Variant SKU", *(f"h{n}|Hose {n}|S{n}" for n in range(1, 13)))
    deletions = [{"topic": "products/delete", "body": {"id": n}} for n in range(2, 13)]
    for path in (json_lines(tmp_path / "hooks", hooks), export, json_lines(tmp_path / "deletions", deletions)):
        users.run("ingest", "--catalog", path)
    with users.worker():  # which reads the partitions in any order
        assert users.entries().keys() == {"h1"}
