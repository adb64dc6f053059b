"""Times how long a purchase and a new product take to reach a list, while three workers die, leave and join."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count

from confluent_kafka import Producer
from fleet import Broken, Fleet, LiveTopic, fleet_of

from benchmarks.running import NO_FINE_TUNES, percentiles, tell
from benchmarks.shop import Shop

PAIRS, PROBE_SECONDS, SPELL_SECONDS, PATIENCE = 3000, 0.1, 20, 120


class Probes:
    """Each probe is a basket of two products that have never sold, and a new product."""

    def __init__(self, address: str) -> None:
        self._producer, self.live = (
            Producer({"bootstrap.servers": address, "linger.ms": 0, "log_level": 0}),
            LiveTopic(address),
        )
        self._numbers = count()
        for number in range(PAIRS):
            for side in "ab":
                self._product(f"{side}{number}", f"{side}{number % 50}")

    def delays(self, act: Callable[[], None]) -> dict[str, list[float]]:
        """Of the probes in a spell that begins with `act`."""
        waiting: dict[tuple[str, str], float] = {}
        delays: dict[str, list[float]] = {"purchase": [], "new product": []}
        act()
        started = next_probe = time.monotonic()
        while (now := time.monotonic()) < started + SPELL_SECONDS or waiting:
            if now > started + PATIENCE:
                raise Broken(f"{len(waiting)} probes never reached a list.")
            if next_probe <= now < started + SPELL_SECONDS:
                number, next_probe = next(self._numbers), now + PROBE_SECONDS
                self._probe(number)
                waiting |= {("purchase", f"a{number}"): now, ("new product", f"new{number}"): now}
            self.live.read(0.005)
            for kind, item in list(waiting):
                text = self.live.texts.get(item) or b""
                if b"bought_together" in text.replace(b"items_bought", b"") or (text and kind == "new product"):
                    delays[kind].append(time.monotonic() - waiting.pop((kind, item)))
        return delays

    def _probe(self, number: int) -> None:
        for side in "ab":
            event = {"timestamp": int(time.time()), "event": "purchase", "session_id": f"s{number}"}
            self._producer.produce("pcompanion.clicks", json.dumps(event | {"item_id": f"{side}{number}"}))
        self._product(f"new{number}", "new")

    def _product(self, item: str, type_: str) -> None:
        self._producer.produce("pcompanion.catalog", json.dumps({"item_id": item, "title": item, "type": type_}), item)


def _holder(fleet: Fleet, of_partition_0: bool) -> str:
    status = json.loads(fleet.run("status", "--json", "--kafka", fleet.broker.address))
    leader = int(status["partitions"][0]["worker"].rpartition(":")[2])
    return next(name for name, process in fleet.workers.items() if (process.pid == leader) == of_partition_0)


def measure(shop: Shop) -> None:
    with fleet_of(3, shop.new_folder(), NO_FINE_TUNES) as fleet:
        probes, joiners = Probes(fleet.broker.address), (f"joiner{n}" for n in count())
        spells: list[tuple[str, Callable[[], None]]] = [
            ("warming up", lambda: None),
            ("nothing", lambda: None),
            ("kill -9 of a worker", lambda: fleet.kill(_holder(fleet, False))),
            ("a worker joins", lambda: fleet.start(next(joiners))),
            ("kill -9 of the leader", lambda: fleet.kill(_holder(fleet, True))),
            ("a worker joins", lambda: fleet.start(next(joiners))),
            ("SIGTERM to the leader", lambda: fleet.workers.pop(_holder(fleet, True)).terminate()),
        ]
        with closing(probes.live):
            for name, act in spells:
                for kind, delays in probes.delays(act).items():
                    tell(f"{name}: a {kind}", percentiles(delays))
