"""From the start of the command until it ends, with every list stored."""

from benchmarks.running import run, tell
from benchmarks.shop import Shop

RUNS = 3


def measure(shop: Shop) -> None:
    costs = [run("ingest", "--state", shop.state_with_model(), *shop.files) for _ in range(RUNS)]
    middle = sorted(costs, key=lambda cost: cost.seconds)[RUNS // 2]
    tell(f"the middle of {RUNS} runs", f"{middle}, {shop.size / middle.seconds:,.0f} events a second")
