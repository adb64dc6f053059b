"""Live batches go through the embedded pipeline in this process, until the lists that they touch are stored.

The cases take turns batch by batch, so that a machine's changing speed affects all alike.
"""

import time
from contextlib import ExitStack

import polars as pl

from benchmarks.generated import Generator
from benchmarks.running import tell
from benchmarks.shop import Recipe, Shop
from pcompanion.core.settings import Settings
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.store import writing

DAYS, BATCH = 10, 1000  # a batch is a fifth of a second at 5,000 events a second


class Case:
    def __init__(
        self,
        stack: ExitStack,
        base: Shop,
        shops: int = 1,
        history: int = 1,
        expires: bool = False,
        best_seller: float = 0,
    ) -> None:
        recipe, days = base.recipe, DAYS * history
        generator = Generator(shops * recipe.products, shops * recipe.types, recipe.seed)
        settings = Settings(state=base.state_with_model(window_days=days + (not expires)))
        ledger = Ledger(stack.enter_context(writing(settings)))
        intake = FolderIntake(ledger)
        intake.add_products(generator.catalog().to_dicts())
        for events in generator.events(shops * history * recipe.size, days, 0, best_seller).iter_slices(100_000):
            intake.add_events(events)
        self.pairs, self._pipeline = ledger.graph.counts.pairs, Pipeline.on_folder(ledger)
        self._pipeline.settle()
        self._intake, self.seconds, self.events = FolderIntake(ledger, self._pipeline), 0.0, 0
        day = generator.events(recipe.size // DAYS, 1, days, best_seller)
        self.batches = list(day.iter_slices(BATCH))

    def take(self, events: pl.DataFrame) -> None:
        started = time.perf_counter()
        self._intake.add_events(events)
        while self._pipeline.lists.has_urgent:
            self._pipeline.step(may_sweep=False)
        self.seconds, self.events = self.seconds + time.perf_counter() - started, self.events + len(events)

    @property
    def cost(self) -> float:
        return self.seconds / self.events


def measure(shop: Shop) -> None:
    recipe = Recipe(products=20_000, types=200, size=500_000, seed=shop.recipe.seed)
    base = Shop(recipe, shop.folder / "costs", shop.new_folder(), shop.seconds)
    with ExitStack() as stack:
        plain = Case(stack, base)
        cases = {
            "ten times the products, types and events": Case(stack, base, shops=10),
            "ten times the days and events": Case(stack, base, history=10),
            "a day that begins with an expiry": Case(stack, base, expires=True),
            "one product in a third of all baskets": Case(stack, base, best_seller=1 / 3),
        }
        for turn in range(len(plain.batches)):
            for case in (plain, *cases.values()):
                for events in case.batches[turn : turn + 1]:
                    case.take(events)
        tell(f"an event, with {recipe.products:,} products and {recipe.size:,} events", f"{plain.cost * 1e6:.0f} µs")
        for name, case in cases.items():
            room = f"{case.pairs.edges:,} edges of {case.pairs.rows.nbytes / case.pairs.edges:.1f} bytes"
            tell(name, f"{case.cost / plain.cost:.2f} times that; {room}")
