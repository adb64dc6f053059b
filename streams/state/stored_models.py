"""The model in service and the ones before it, as a state folder keeps them."""

from contextlib import suppress

import msgspec

from pcompanion.core.errors import DamagedModelError, DamageError, PCompanionError
from pcompanion.model.card import UNTRAINED, Card
from pcompanion.model.weights import Model
from pcompanion.streams.state.store import Store, Table

KEPT = 8


def stored_cards(store: Store) -> list[Card]:
    """In the order in which they last went into service, so the last one is serving."""
    try:
        return msgspec.convert(store.fact("models", []), list[Card])
    except ValueError as error:  # msgspec's errors, and invalid UTF-8
        raise DamageError(
            f"The list of models in {store.folder} is damaged: {error}. To recover, run "
            f"`pcompanion models --rollback untrained --state {store.folder}`, which rebuilds it."
        ) from error


def recover_cards(store: Store) -> list[Card]:
    """Like `stored_cards`, but a damaged list is rebuilt from the intact models, whose names sort by time."""
    with suppress(DamageError):
        return stored_cards(store)
    cards = (read_card(key.decode(), data) for key, data in store.scan(Table.MODEL))
    return [card for card in cards if card]


def read_card(model_name: str, data: bytes) -> Card | None:
    """Return None if the model cannot be loaded."""
    try:
        return _decode_model(model_name, data).card
    except PCompanionError:
        return None


def stored_model(store: Store, name: str | None = None) -> Model:
    """By default the one in service."""
    if name is None:
        cards = stored_cards(store)
        name = cards[-1].name if cards else UNTRAINED
    if name == UNTRAINED:
        return Model()
    return _decode_model(name, store.get(Table.MODEL, name.encode()))


def _decode_model(model_name: str, data: bytes | None) -> Model:
    if not data:
        raise DamagedModelError(model_name, "its data is missing")
    model = Model.from_bytes(data, model_name)
    if model.card.name != model_name:
        raise DamagedModelError(model_name, f"its card has the name {model.card.name!r}")
    return model


def store_model(store: Store, model: Model) -> None:
    store_serialized_model(store, model.card, model.to_bytes())


def store_serialized_model(store: Store, card: Card, data: bytes) -> None:
    """Put the model in service. `data` is verified when it is loaded, so that a damaged one can be rolled back."""
    cards = recover_cards(store)
    cards = [earlier for earlier in cards if earlier.name != card.name] + [card]
    with store.batch() as batch:
        for expired in cards[:-KEPT]:
            batch.delete(Table.MODEL, expired.name.encode())
        if store.get(Table.MODEL, card.name.encode()) != data:
            batch.put(Table.MODEL, card.name.encode(), data)
        batch.set_fact("models", cards[-KEPT:])


def name_to_restore(cards: list[Card], name: str | None) -> str:
    """By default the parent of the model in service, so that each rollback goes one further back."""
    if not cards and name != UNTRAINED:
        raise PCompanionError("There is no model to roll back to: none has been trained.")
    if not (wanted := name or cards[-1].parent):
        raise PCompanionError("There is no model to roll back to: the lists come from the counts.")
    if wanted not in (names := [card.name for card in cards]) and wanted != UNTRAINED:
        raise PCompanionError(f"The model {wanted!r} is not among those kept: {', '.join(reversed(names))}.")
    return wanted
