"""The verbs, on a state folder or on a cluster.

Modules are imported when a verb needs them: `recommend ITEM` should not wait for Numba, Faiss or Faust.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from pcompanion.core.errors import DamageError, PCompanionError, UsageError
from pcompanion.core.lists import Cart, ListChange
from pcompanion.core.settings import Settings
from pcompanion.model.card import Card
from pcompanion.streams.state import backup, stored_lists
from pcompanion.streams.state.store import FolderInUse, Store, is_in_use, reading
from pcompanion.streams.status import Status, folder_status

if TYPE_CHECKING:
    import polars as pl

    from pcompanion.streams.engine import Front
    from pcompanion.streams.intake import FileIntake
    from pcompanion.streams.kafka.topics.cluster import Cluster

log = logging.getLogger(__name__)


class OnFolder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def intake(self) -> AbstractContextManager[FileIntake]:
        from pcompanion.streams import embedded

        return embedded.intake(self.settings)

    def train(self, seed: int, trials: int) -> str:
        from pcompanion.streams import embedded

        return embedded.train(self.settings, seed, trials)

    def cards(self) -> list[Card]:
        from pcompanion.streams.state.stored_models import stored_cards

        with reading(self.settings) as store:
            return stored_cards(store)

    def roll_back(self, name: str | None) -> str:
        from pcompanion.streams import embedded

        return embedded.roll_back(self.settings, name)

    def serve(self, front: Front, stop: Event) -> None:
        from pcompanion.streams import embedded

        embedded.serve(self.settings, front, stop)

    def edges(self) -> Iterator[pl.DataFrame]:
        from pcompanion.streams.counting.graph import Graph
        from pcompanion.streams.state.stored_catalog import stored_names

        with reading(self.settings) as store:
            yield from Graph(store, stored_names(store)).edges()

    def lists(self) -> Iterator[bytes]:
        with self._with_lists() as store:
            yield from stored_lists.stored_lists(store)

    def find_list(self, item_id: str) -> bytes | None:
        with self._with_lists() as store:
            return stored_lists.look_up(store, item_id)

    def rank_cart(self, item_ids: Sequence[str], length: int | None) -> Cart:
        with reading(self.settings) as store:
            from pcompanion.streams.counting.graph import catalog_and_graph
            from pcompanion.streams.pipeline import rank_cart

            catalog, graph = catalog_and_graph(store)
            return rank_cart(catalog, graph.counts, item_ids, length)

    def follow(self) -> Iterator[ListChange]:
        with reading(self.settings) as store:
            yield from stored_lists.follow(store)

    def status(self) -> Status:
        return folder_status(self.settings)

    def back_up(self, target: Path) -> None:
        backup.back_up(self.settings, target)

    @contextmanager
    def _with_lists(self) -> Iterator[Store]:
        with reading(self.settings) as store:
            is_complete = not store.fact(stored_lists.LISTS_ARE_BEHIND)
            if is_complete or (is_in_use(store.folder) and stored_lists.wait_for_valid_lists(store)):
                yield store
                return
        from pcompanion.streams import embedded

        log.info(
            "Bringing the lists of %s up to date, after an interrupted command or a migration.", self.settings.state
        )
        try:
            with suppress(FolderInUse):  # another reader may have come first
                embedded.refresh_lists(self.settings)
        except DamageError:
            raise
        except PCompanionError as error:  # as on a full disk
            log.warning("%s\nMeanwhile, lists may be missing or out of date.", error)
        with reading(self.settings) as store:
            yield store


class OnKafka:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def intake(self) -> AbstractContextManager[FileIntake]:
        from pcompanion.streams.kafka.commands.topic_intake import FileTopicIntake

        return nullcontext(FileTopicIntake(self._cluster(create=True)))

    def train(self, seed: int, trials: int) -> str:
        from pcompanion.streams.kafka.commands import replica

        return replica.train(self._cluster(), seed, trials)

    def cards(self) -> list[Card]:
        from pcompanion.streams.kafka.commands import replica

        return replica.cards(self._cluster())

    def roll_back(self, name: str | None) -> str:
        from pcompanion.streams.kafka.commands import replica

        return replica.roll_back(self._cluster(), name)

    def serve(self, front: Front, stop: Event) -> None:
        if self.settings.state is None:
            raise UsageError("A worker needs --state DIR too, the folder for its local RocksDB.")
        from pcompanion.streams.kafka.workers import worker

        worker.serve(self.settings, front, stop)

    def edges(self) -> Iterator[pl.DataFrame]:
        from pcompanion.streams.kafka.commands import replica

        yield from replica.edges(self._cluster())

    def lists(self) -> Iterator[bytes]:
        from pcompanion.streams.kafka.commands import list_queries

        yield from list_queries.lists(self._cluster())

    def find_list(self, item_id: str) -> bytes | None:
        from pcompanion.streams.kafka.commands import list_queries

        return list_queries.find_list(self._cluster(), item_id)

    def rank_cart(self, item_ids: Sequence[str], length: int | None) -> Cart:
        from pcompanion.streams.kafka.commands import cart_query

        return cart_query.rank_cart(self._cluster(), item_ids, length)

    def follow(self) -> Iterator[ListChange]:
        from pcompanion.streams.kafka.commands import list_queries

        return list_queries.follow(self._cluster())

    def status(self) -> Status:
        from pcompanion.streams.kafka.commands.status import cluster_status

        return cluster_status(self._cluster())

    def back_up(self, target: Path) -> None:
        from pcompanion.streams.kafka.commands import replica

        replica.back_up(self._cluster(), target)

    def _cluster(self, create: bool = False) -> Cluster:
        from pcompanion.streams.kafka.topics.cluster import Cluster

        return Cluster(self.settings, create)


Backend = OnFolder | OnKafka


def backend_for(settings: Settings) -> Backend:
    if settings.kafka:
        return OnKafka(settings)
    if settings.state is None:
        raise UsageError("Give --state DIR for the embedded mode, or --kafka HOST:PORT for a cluster.")
    return OnFolder(settings)
