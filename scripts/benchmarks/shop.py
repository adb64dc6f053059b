"""The shop that is measured: its records, and a model that was trained on them."""

import dataclasses
import shutil
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import msgspec
import polars as pl
from fleet import Broken

from benchmarks.generated import Generator
from benchmarks.running import run, tell
from pcompanion.core.events import CHECKED
from pcompanion.core.settings import Settings
from pcompanion.formats.files import read_file, reading_of
from pcompanion.formats.kinds import EVENTS, PRODUCTS
from pcompanion.formats.options import Options
from pcompanion.model.weights import Model
from pcompanion.streams.state.store import reading, writing
from pcompanion.streams.state.stored_models import store_model, stored_model


class Recipe(msgspec.Struct):
    catalog: str | None = None
    events: str | None = None
    copies: int = 1
    products: int = 0
    types: int = 0
    size: int = 0
    seed: int = 0


class Shop:
    def __init__(self, recipe: Recipe, folder: Path, scratch: Path, seconds: float) -> None:
        self.recipe, self.folder, self._scratch, self.seconds = recipe, folder, scratch, seconds
        self._catalog, self._events, note = (folder / name for name in ("catalog.parquet", "events.parquet", "recipe"))
        self.files = ["--catalog", self._catalog, "--events", self._events]
        if not note.exists() and not any(folder.glob("*")):
            folder.mkdir(parents=True, exist_ok=True)
            for records, path in zip(_records(recipe), (self._catalog, self._events), strict=True):
                records.write_parquet(path)
            note.write_bytes(msgspec.json.encode(recipe))
        if not note.exists() or note.read_bytes() != msgspec.json.encode(recipe):
            raise Broken(f"{folder} holds something other than this shop. Give --keep a new folder.")
        self.size: int = pl.scan_parquet(self._events).select(pl.len()).collect().item()

    def __str__(self) -> str:
        return f"{len(self.catalog()):,} catalog records and {self.size:,} events."

    def catalog(self) -> pl.DataFrame:
        return pl.read_parquet(self._catalog)

    def events(self) -> pl.DataFrame:
        return pl.read_parquet(self._events).cast(CHECKED)

    def more_events(self, wanted: int, name: str) -> pl.DataFrame:
        """The latest events over and over, as new sessions on the last day."""
        latest, ids = self.events()[-wanted:], pl.col("session_id", "order_id", "user_id")
        copies = (latest.with_columns(ids + f" {name} {n}") for n in range(-(-wanted // len(latest))))
        return pl.concat(copies)[:wanted].with_columns(pl.col("timestamp").max())

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self._scratch))

    @cached_property
    def trained(self) -> Path:
        """A state folder with all records and a model. Copy it before changing it."""
        if not (state := self.folder / "trained").exists():
            draft = self.new_folder()
            tell("ingest, without a model", run("ingest", "--state", draft, *self.files))
            tell("train", run("train", "--state", draft))
            shutil.move(draft, state)
        return state

    @cached_property
    def model(self) -> Model:
        with reading(Settings(state=self.trained)) as store:
            if (model := stored_model(store)).companion is None:
                raise Broken("Training on this shop put no model in service.")
        return model

    @cached_property
    def second_model(self) -> Model:
        """The first under other names, so that a swap between them builds every index anew."""
        card = msgspec.structs.replace(self.model.card, name="second", embedding="second", parent=self.model.card.name)
        return dataclasses.replace(self.model, card=card)

    def state_with_model(self, **settings: Any) -> Path:
        """And with nothing else."""
        with writing(Settings(state=self.new_folder(), **settings)) as store:
            store_model(store, self.model)
            return store.folder

    def copy_of_state(self) -> Path:
        return shutil.copytree(self.trained, self.new_folder() / "state")


def _records(recipe: Recipe) -> tuple[pl.DataFrame, pl.DataFrame]:
    if recipe.catalog and recipe.events:
        products, logged = (
            [batch.records for batch in read_file(path, reading_of(path, kind, Options()))]
            for path, kind in ((recipe.catalog, PRODUCTS), (recipe.events, EVENTS))
        )
        updates = [update for batch in products for update in batch]
        catalog = pl.DataFrame(updates, infer_schema_length=None).select(~pl.selectors.nested())
        events = pl.concat(logged)
    else:
        generator = Generator(recipe.products, recipe.types, recipe.seed)
        catalog, events = generator.catalog(), generator.events(recipe.size)
    ids = pl.selectors.ends_with("_id") & pl.selectors.string()
    catalog, events = (
        pl.concat(table.with_columns(ids.as_expr() + (f"~{n}" if n else "")) for n in range(recipe.copies))
        for table in (catalog, events)
    )
    return catalog, events.sort("timestamp", maintain_order=True).with_columns(pl.col("event").cast(pl.String))
