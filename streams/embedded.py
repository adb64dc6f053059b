"""The embedded mode: the stages joined by calls, on one state folder."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from pcompanion.core.errors import DamagedModelError, UsageError
from pcompanion.core.settings import Settings
from pcompanion.model.weights import Model
from pcompanion.streams import rollback
from pcompanion.streams.engine import Engine, Front
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.intake import FileIntake
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.queued_intake import QueuedIntake
from pcompanion.streams.state.store import FolderInUse, Store, reading, writing
from pcompanion.streams.state.stored_lists import LISTS_ARE_BEHIND
from pcompanion.streams.state.stored_models import (
    name_to_restore,
    recover_cards,
    store_model,
    stored_cards,
    stored_model,
)
from pcompanion.streams.status import Lag
from pcompanion.streams.training import fine_tune_job
from pcompanion.streams.training.fine_tuner import FineTuner, tick_seconds

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.1


@contextmanager
def _changing(store: Store) -> Iterator[None]:
    """If the process ends before the lists are up to date, the mark stays, and the next reader finishes the job."""
    with store.batch() as batch:
        batch.set_fact(LISTS_ARE_BEHIND, True)
    yield
    with store.batch() as batch:
        batch.set_fact(LISTS_ARE_BEHIND, False)


@contextmanager
def _open_for_changes(settings: Settings) -> Iterator[Store]:
    with writing(settings) as store:
        stored_model(store)  # refuses a damaged model before a record is taken or the lists are marked as behind
        with _changing(store):
            yield store


@contextmanager
def intake(settings: Settings) -> Iterator[FileIntake]:
    """On leaving, every list is brought up to date with what went in."""
    with _open_for_changes(settings) as store:
        ledger = Ledger(store)
        yield (taken := FolderIntake(ledger))
        Pipeline.on_folder(ledger).settle()
        if ledger.expired_sessions:
            store.compact()
        taken.tell_of_window()


def refresh_lists(settings: Settings) -> None:
    """Bring every list up to date after a crash or a migration. It needs no hash key."""
    with _open_for_changes(settings.without_list_settings()) as store:
        Pipeline.on_folder(Ledger(store)).settle()


def train(settings: Settings, seed: int, trials: int) -> str:
    with reading(settings):  # fails where there is no state, of which `writing` would make one
        pass
    with writing(settings) as store:
        from pcompanion.streams.training import contest  # loads torch

        _retire_damaged_model(store)
        outcome = contest.train(store, seed, trials=trials)
        _settle_under(outcome.winner, store)
    return outcome.message


def _retire_damaged_model(store: Store) -> None:
    try:
        stored_model(store)
    except DamagedModelError as error:
        log.warning("The model %s is damaged, and leaves service: %s.", error.model_name, error.cause)
        _settle_under(Model(), store)


def roll_back(settings: Settings, name: str | None) -> str:
    """Returns the name of the model that is then in service."""
    with reading(settings) as store:
        if store.fact("cluster"):
            raise UsageError(f"{store.folder} is a Kafka worker's folder. Its models are the cluster's: use --kafka.")
        name = name_to_restore(recover_cards(store) if name else stored_cards(store), name)
        stored_model(store, name)  # a running `serve` could not report to this process that it is damaged
    try:
        with writing(settings) as store:
            _settle_under(stored_model(store, name_to_restore(recover_cards(store), name)), store)
    except FolderInUse:
        if not rollback.ask_server(settings, name):
            raise
    return name


def _settle_under(model: Model | None, store: Store) -> None:
    with _changing(store):
        if model:
            store_model(store, model)
        Pipeline.on_folder(Ledger(store)).settle()


def serve(settings: Settings, front: Front, stop: threading.Event) -> None:
    """Runs until `stop` is set."""
    with _open_for_changes(settings) as store:
        rollback.forget_request(store.folder)  # whoever left it has given up
        pipeline = Pipeline.on_folder(ledger := Ledger(store))
        queue, last_tick = QueuedIntake(FolderIntake(ledger, pipeline)), time.monotonic()
        engine = Engine(
            pipeline,
            queue,
            lags=lambda: [Lag("rank", pipeline.summary.lists_waiting, "lists")],
            catch_up=partial(_catch_up, pipeline),
            train=partial(_train_beside, pipeline),
        )
        with (
            front(engine),
            closing(queue),
            closing(FineTuner(pipeline, pipeline.put_in_service, fine_tune_job)) as fine_tuner,
        ):
            while not stop.is_set():
                pipeline.step()
                with pipeline.turns:
                    if time.monotonic() >= last_tick + tick_seconds(settings):
                        last_tick = time.monotonic()
                        fine_tuner.tick()
                    fine_tuner.poll()
                    rollback.answer_request(pipeline)
                    rest = 0 if pipeline.has_work else IDLE_SECONDS
                queue.run_waiting(rest, pipeline.turns)
        _catch_up(pipeline)


def _catch_up(pipeline: Pipeline) -> None:
    with pipeline.turns:
        pipeline.settle()


def _train_beside(pipeline: Pipeline, seed: int) -> str:
    from pcompanion.streams.training import contest  # loads torch

    with reading(pipeline.store.settings) as store:
        outcome = contest.train(store, seed)
    if outcome.winner:
        with pipeline.turns:
            pipeline.put_in_service(outcome.winner)
    return outcome.message
