"""The internal models topic. A model travels in pieces, in one transaction, and the last one there is in service.

A piece's key has the model's name, the piece's first byte, the model's size, and NAME@OFFSET for each
model that is kept, this one last.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from confluent_kafka import Message

from pcompanion.model.card import UNTRAINED, Card
from pcompanion.model.weights import Model
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.state.stored_models import KEPT, read_card

WRITE_SECONDS = 600
_KEY_PATTERN = re.compile(r"(\S+) ([0-9]+) ([0-9]+)((?: [^\s@]+@[0-9]+)*)")


class _PieceKey(NamedTuple):
    model_name: str
    start: int
    model_size: int
    kept_offsets: dict[str, int]


def _parse_key(message: Message) -> _PieceKey:
    """A message with an invalid key stands for a damaged model, which is named after its offset."""
    match = _KEY_PATTERN.fullmatch((message.key() or b"").decode(errors="replace"))
    model_name, start, model_size, kept = match.groups() if match else (f"at-offset-{message.offset()}", "0", "0", "")
    kept_offsets = {name: int(offset) for name, offset in (entry.split("@") for entry in kept.split())}
    # Offset 0 keeps the earlier models from being trimmed.
    return _PieceKey(model_name, int(start), int(model_size), kept_offsets or {model_name: 0})


def publish_model(cluster: Cluster, model: Model, only_after_parent: bool) -> bool:
    """A paused leader still thinks that it leads, so a fine-tune may follow only the model that it has beaten."""
    clients, data = cluster.clients, model.to_bytes()
    writer = SoleWriter(clients, f"{cluster.prefix}.models", WRITE_SECONDS)
    writer.end_hanging(cluster.models)
    kept = kept_models(cluster)
    if only_after_parent and name_in_service(kept) != model.card.parent:
        return False
    kept.pop(model.card.name, None)
    kept = dict([*kept.items(), (model.card.name, clients.ends(cluster.models)[0])][-KEPT:])
    places = " ".join(f"{name}@{offset}" for name, offset in kept.items())
    with writer.transaction():
        for start in range(0, len(data), clients.message_bytes):
            key = f"{model.card.name} {start} {len(data)} {places}"
            writer.send(cluster.models, data[start : start + clients.message_bytes], key=key)
    writer.confirm()
    clients.trim(cluster.models, 0, min(kept.values()))
    return True


def kept_models(cluster: Cluster) -> dict[str, int]:
    """Their names, and the offsets from which they begin. The last is in service."""
    last = cluster.clients.last_message(cluster.models, 0)
    return {} if last is None else _parse_key(last).kept_offsets


def name_in_service(kept: dict[str, int]) -> str:
    return next(reversed(kept), UNTRAINED)


class ModelPieces:
    """Joins pieces into serialized models. A model that lacks pieces is yielded too: loading it reports the damage."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._key: _PieceKey | None = None  # of the last piece in `_data`
        self._data = bytearray()

    def join_pieces(self, messages: Sequence[Message]) -> Iterator[tuple[Card, bytes]]:
        for message in messages:
            key = _parse_key(message)
            if self._key and (key.start == 0 or key.model_name != self._key.model_name):
                yield self._finish_model(self._key)
            self._key = key
            self._data += message.value() or b""
            if key.start + len(message.value() or b"") >= key.model_size:
                yield self._finish_model(key)
        if self._key and messages and self._is_last_in_topic(messages[-1]):  # pieces commit together, so none follows
            yield self._finish_model(self._key)

    def _is_last_in_topic(self, message: Message) -> bool:
        last = self._cluster.clients.last_message(self._cluster.models, 0)
        return last is not None and last.offset() == message.offset()

    def _finish_model(self, key: _PieceKey) -> tuple[Card, bytes]:
        data = bytes(self._data)
        self._key = None
        self._data = bytearray()
        previous_name = next((name for name in reversed(key.kept_offsets) if name != key.model_name), UNTRAINED)
        return read_card(key.model_name, data) or Card(key.model_name, parent=previous_name), data
