"""Each program gets a fresh broker that holds all records. The clock runs from its start until its last list."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import polars as pl
from fleet import Broken
from java_tools import INSTALL_INSTRUCTIONS, JAVA_VERSION, find_java_tool
from kafka_jars import KAFKA_VERSION, class_path

from benchmarks.brokers import filled_broker, last_lists, put_in_service, wait_for_quiet
from benchmarks.running import run, running, serve, tell
from benchmarks.shop import Shop

RIVAL = Path(__file__).with_name("TopTens.java")


def measure(shop: Shop) -> None:
    java = _compiled_rival(shop.new_folder())
    ours = alone(shop)
    with filled_broker(shop) as address:
        theirs, lists = _timed([*java, address, shop.new_folder()], address, shop)
    tell(f"Kafka Streams {KAFKA_VERSION}, counts and top tens only", _rate(shop, theirs))
    tell("  its lists' share of the true top tens' co-purchases", f"{_share_of_top_tens(lists, shop):.1%}")
    tell("pcompanion over Kafka Streams", f"{theirs / ours:.2f}")


def alone(shop: Shop) -> float:
    model = shop.model
    with filled_broker(shop) as address:
        put_in_service(address, model)
        seconds, lists = _timed(serve("--kafka", address, "--state", shop.new_folder()), address, shop)
    run("export", "lists", expected := shop.new_folder() / "lists.jsonl", "--state", shop.trained)
    if wrong := _entries(lists) ^ _entries(expected.read_bytes().splitlines()):
        raise Broken(f"{len({one[0] for one in wrong}):,} lists differ from those of the embedded mode.")
    tell("pcompanion, with a trained model", _rate(shop, seconds))
    return seconds


def _timed(command: Sequence[object], address: str, shop: Shop) -> tuple[float, list[bytes]]:
    started = time.time()
    with running(command, shop.new_folder()) as program:
        wait_for_quiet(address, program)
    lists, ended = last_lists(address)
    return ended - started, lists


def _rate(shop: Shop, seconds: float) -> str:
    return f"{seconds:.1f} s, {shop.size / seconds:,.0f} events a second"


def _compiled_rival(folder: Path) -> list[str]:
    if not (javac := find_java_tool("javac")):
        raise Broken(f"The Kafka Streams program needs javac {JAVA_VERSION} or later. {INSTALL_INSTRUCTIONS}")
    jars = class_path("kafka-streams")
    subprocess.run([javac, "-proc:none", "-cp", jars, "-d", folder, RIVAL], check=True)
    options = ["-Xmx4g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return [str(find_java_tool("java")), *options, "-cp", f"{jars}:{folder}", RIVAL.stem]


def _entries(lists: list[bytes]) -> set[tuple[str, ...]]:
    return {
        (one["item_id"], one["model"], *(entry["item_id"] for entry in one["complements"]))
        for one in map(json.loads, lists)
    }


def _share_of_top_tens(lists: list[bytes], shop: Shop) -> float:
    """It shows that the rival did the work. Having no window, variants or refunds by order, it may miss a little."""
    run("export", "edges", path := shop.new_folder() / "edges.parquet", "--state", shop.trained)
    counts = pl.read_parquet(path).filter(relation="co_purchase")
    pairs = [(one["item_id"], entry["item_id"]) for one in map(json.loads, lists) for entry in one["complements"]]
    held = counts.join(pl.DataFrame(pairs, ["source", "target"], orient="row"), on=["source", "target"])
    best = counts.group_by("source").agg(pl.col("count").top_k(10).sum())
    return float(held["count"].sum()) / float(best["count"].sum())
