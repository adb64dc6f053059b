"""Only one process writes to a state folder, so a rollback is asked of a running `serve` through a file there."""

import logging
import time
from pathlib import Path

from pcompanion.core.durable import replacing
from pcompanion.core.errors import DamagedModelError
from pcompanion.core.settings import Settings
from pcompanion.model.card import UNTRAINED
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.store import reading
from pcompanion.streams.state.stored_models import stored_cards, stored_model

log = logging.getLogger(__name__)

PATIENCE_SECONDS, LOOK_SECONDS = 20, 0.1


def ask_server(settings: Settings, name: str) -> bool:
    """Returns whether it put that model in service."""
    with reading(settings) as store:
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            with replacing(_request(store.folder)) as file:
                file.write(name.encode())
            while stored_cards(store)[-1].name != name and time.monotonic() < deadline:
                time.sleep(LOOK_SECONDS)
                store.catch_up()
        finally:
            forget_request(store.folder)
        return stored_cards(store)[-1].name == name


def answer_request(pipeline: Pipeline) -> None:
    try:
        name = _request(pipeline.store.folder).read_text()
    except FileNotFoundError:
        return
    forget_request(pipeline.store.folder)
    if name in (UNTRAINED, *(card.name for card in stored_cards(pipeline.store))):
        try:
            pipeline.put_in_service(stored_model(pipeline.store, name))
        except DamagedModelError as error:
            log.error("The rollback is refused. %s", error)


def forget_request(folder: Path) -> None:
    _request(folder).unlink(missing_ok=True)


def _request(folder: Path) -> Path:
    return folder / "rollback"
