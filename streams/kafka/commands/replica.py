"""Commands that need a cluster's whole state copy it from the internal topics into a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from pcompanion.model.card import Card
from pcompanion.model.weights import Model
from pcompanion.streams.kafka.client.trouble import TROUBLES
from pcompanion.streams.kafka.commands.waiting import wait_for_counts, wait_for_records
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.blocks import events_in
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import publish_model
from pcompanion.streams.kafka.topics.product_log import catalog_in
from pcompanion.streams.kafka.topics.rule_log import read_rules
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.backup import new_folder
from pcompanion.streams.state.store import Store, writing
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.state.stored_key import save_key_record
from pcompanion.streams.state.stored_models import name_to_restore, stored_cards, stored_model


@contextmanager
def open_replica(cluster: Cluster, folder: Path | None = None) -> Iterator[StoredCatalog]:
    with nullcontext(str(folder)) if folder else TemporaryDirectory(prefix="pcompanion-") as place:
        settings = cluster.settings.model_copy(update={"state": Path(place)})
        with writing(settings, cluster.id) as store:
            yield StoredCatalog(store)


@contextmanager
def for_training(cluster: Cluster, folder: Path | None = None) -> Iterator[Store]:
    """Catalog, model and every partition's sessions. A `folder` that is given again needs only what is new."""
    with open_replica(cluster, folder) as catalog:
        followers.Products(cluster, catalog).copy(committed=False)
        followers.Events(cluster, catalog).copy()
        followers.Models(cluster, catalog.store).copy()
        store = catalog.store
        del catalog  # training loads its own
        yield store


def edges(cluster: Cluster) -> Iterator[pl.DataFrame]:
    wait_for_counts(cluster)
    with open_replica(cluster) as catalog:
        follower = followers.Edges(cluster, catalog)
        follower.copy(committed=False)
        yield from follower.graph.edges()


def back_up(cluster: Cluster, target: Path) -> None:
    """Makes a state folder for the embedded mode."""
    with new_folder(cluster.settings, target) as store:
        wait_for_records(cluster)
        save_key_record(store, cluster.get_key_record())
        clients, ledger = cluster.clients, Ledger(store)
        products, events = clients.ends(cluster.products), clients.ends(cluster.events)
        for messages in clients.read(cluster.products, {}, products):
            ledger.put_products(*catalog_in(messages))
        ledger.change_rules(read_rules(clients, cluster.prefix).items())
        for messages in clients.read(cluster.events, {}, events):
            ledger.add_events(events_in(messages))
        followers.Models(cluster, store, with_earlier=True).copy()
        Pipeline.on_folder(ledger).settle()


def train(cluster: Cluster, seed: int, trials: int) -> str:
    wait_for_records(cluster)
    with for_training(cluster) as store:
        from pcompanion.streams.training import contest  # loads torch

        outcome = contest.train(store, seed, trials=trials)
    if outcome.winner:
        _put_in_service(cluster, outcome.winner)
    return outcome.message


def cards(cluster: Cluster) -> list[Card]:
    with _models(cluster) as store:
        return stored_cards(store)


def roll_back(cluster: Cluster, name: str | None) -> str:
    """Returns the name of the model that is then in service."""
    with _models(cluster) as store:
        model = stored_model(store, name_to_restore(stored_cards(store), name))
    _put_in_service(cluster, model)
    return model.card.name


@contextmanager
def _models(cluster: Cluster) -> Iterator[Store]:
    with open_replica(cluster) as catalog:
        followers.Models(cluster, catalog.store, with_earlier=True).copy()
        yield catalog.store


def _put_in_service(cluster: Cluster, model: Model) -> None:
    try:
        publish_model(cluster, model, only_after_parent=False)
    except TROUBLES:  # a fine-tune that was published at the same moment has fenced it
        publish_model(cluster, model, only_after_parent=False)
