"""Puts three workers on a real broker through a seeded series of faults, under traffic, and checks what comes out.

The seed fixes the faults and the shop's sequence of records. Where a fault lands within the traffic is up to timing.
"""

import argparse
import random
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from campaign_checks import WINDOW_DAYS, check_edges, check_lists, ingest_undisturbed
from fleet import Broken, Fleet, fleet_of
from traffic import Traffic

from pcompanion.core.settings import Settings
from pcompanion.model.weights import Model
from pcompanion.streams.kafka.client.connection import SESSION_SECONDS
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import publish_model
from pcompanion.streams.state.store import reading
from pcompanion.streams.state.stored_models import stored_model

WORKERS, FIRST_TICKS = 3, 600


class Faults:
    def __init__(self, fleet: Fleet, traffic: Traffic, model: Model, seed: int) -> None:
        self._fleet, self._traffic, self._model, self._random = fleet, traffic, model, random.Random(seed)
        self._deck: list[Callable[[], None]] = []

    def next(self) -> Callable[[], None]:
        """Dealt from a deck, so that a short campaign has one of each kind."""
        if not self._deck:
            self._deck = [self.kill, self.wipe, self.pause, self.restart_broker, self.resize, self.disorder, self.swap]
            self._random.shuffle(self._deck)
        return self._deck.pop()

    def kill(self) -> None:
        self._fleet.kill(name := self._victim())
        self._wait(0, SESSION_SECONDS + 3)
        self._fleet.start(name)

    def wipe(self) -> None:
        self._fleet.kill(name := self._victim())
        self._fleet.wipe(name)
        self._fleet.start(name)

    def pause(self) -> None:
        """For so long that its partitions have new owners, who have written, when it wakes."""
        self._fleet.wait_until_up(*self._fleet.workers)
        self._wait(2, 4)
        self._traffic.repeat()  # so that it is likely to be in the middle of a batch
        self._wait(0, 0.3)
        with self._fleet.paused(self._victim()):
            self._wait(SESSION_SECONDS + 4, SESSION_SECONDS + 8)

    def restart_broker(self) -> None:
        self._fleet.restart_broker(self._random.choice([signal.SIGKILL, signal.SIGTERM]), self._random.uniform(0, 8))

    def resize(self) -> None:
        """A worker is added, or one is removed by SIGTERM. One that comes back finds its old folder."""
        running = len(self._fleet.workers)
        if running < WORKERS or (running == WORKERS and self._random.random() < 0.5):
            self._fleet.start(min({f"worker{n}" for n in range(WORKERS + 1)} - self._fleet.workers.keys()))
        else:
            self._fleet.stop(self._victim())

    def disorder(self) -> None:
        self._traffic.release()
        self._traffic.repeat()

    def swap(self) -> None:
        """A model that ranks differently, and a death while the lists are being rewritten."""
        card = msgspec.structs.replace(self._model.card, name=f"swap-{self._random.getrandbits(32):08x}")
        fusion = replace(self._model.fusion, output=self._model.fusion.output * self._random.uniform(-3, 3))
        model = replace(self._model, card=card, fusion=fusion)
        cluster = Cluster(Settings(kafka=self._fleet.broker.address), create=False)
        publish_model(cluster, model, only_after_parent=False)
        self._wait(0, 0.3)
        self.kill()

    def rest(self) -> None:
        """Often too short to recover in."""
        self._wait(0, 8)

    def _victim(self) -> str:
        return self._random.choice(sorted(self._fleet.workers))

    def _wait(self, least: float, most: float) -> None:
        time.sleep(self._random.uniform(least, most))


def campaign(folder: Path, seed: int, count: int, check_every: int, fine_tune_seconds: int) -> None:
    flags = ["--window-days", str(WINDOW_DAYS), "--fine-tune-seconds", str(fine_tune_seconds)]
    with fleet_of(WORKERS, folder, flags) as fleet:
        traffic = Traffic(fleet.broker.address, seed)
        faults, started = Faults(fleet, traffic, _first_model(fleet, traffic), seed), time.monotonic()
        for first in range(0, count, check_every):
            with traffic.flowing():
                for number in range(first + 1, (last := min(first + check_every, count)) + 1):
                    # A takeover mends what a woken worker spoilt, so a pause comes last, where nothing would.
                    fault = faults.pause if number == last else faults.next()
                    print(f"{time.strftime('%X')} fault {number}: {fault.__name__}", file=sys.stderr)
                    fault()
                    faults.rest()
                    fleet.check()
            fleet.wait_until_up(*fleet.workers)
            edges, lists = check_edges(fleet, traffic), check_lists(fleet, traffic)
            print(
                f"After {last} faults, {len(traffic.events):,} events and {time.monotonic() - started:.0f} s: "
                f"0 of {edges:,} edges and 0 of {lists:,} lists differ.",
                flush=True,
            )


def _first_model(fleet: Fleet, traffic: Traffic) -> Model:
    for _ in range(FIRST_TICKS):
        traffic.tick()
    ingest_undisturbed(fleet, traffic, state := fleet.folder / "first model")
    message = fleet.run("train", "--state", state)
    with reading(Settings(state=state)) as store:
        if (model := stored_model(store)).companion is None:
            raise Broken(f"There is no model to swap in: {message}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--check-every", type=int, default=10, metavar="FAULTS")
    parser.add_argument("--fine-tune-seconds", type=int, default=10)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which logs and states stay")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="pcompanion-campaign-") as temporary:
        try:
            folder = options.keep or Path(temporary)
            campaign(folder, options.seed, options.faults, options.check_every, options.fine_tune_seconds)
        except Broken as broken:
            sys.exit(f"Failed: {broken}")


if __name__ == "__main__":
    main()
