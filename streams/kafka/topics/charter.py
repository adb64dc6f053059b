"""The internal settings topic: what all who use a cluster must agree on."""

from typing import NamedTuple

import msgspec

from pcompanion.core.errors import PCompanionError
from pcompanion.core.hash_key import KeyRecord
from pcompanion.core.settings import REMEMBERED, Settings
from pcompanion.streams.kafka.client import topic_admin
from pcompanion.streams.kafka.client.clients import Clients, Offsets
from pcompanion.streams.kafka.client.senders import Sender

FORMAT = 6  # of the internal topics
OLDEST_FORMAT = 5  # that a release wrote
SUFFIX = ".internal.settings"
INPUTS, LISTS, PREDECESSOR = b"inputs", b"lists", b"predecessor"
HASH_KEY = b"hash key"
INPUT_CHANGE = b"input change"
MIGRATED = b"migrated"


class Inputs(msgspec.Struct):
    clicks: str
    catalog: str

    def __str__(self) -> str:
        return f"{self.clicks},{self.catalog}"


class InputChange(msgspec.Struct):
    """A compare-and-set: it applies only if the cluster's inputs equal `previous` at its offset."""

    previous: Inputs | None
    inputs: Inputs


class Charter(msgspec.Struct):
    """One message, so that of two processes that create a cluster at once, one wins on every field."""

    format: int
    id: str
    settings: dict[str, int]
    inputs: Inputs | None = None  # format 5 has these two under the keys INPUTS and PREDECESSOR
    predecessor: str = ""
    migrated_from: int | None = None  # the format of the other topics when `format` was raised


class ListSettings(NamedTuple):
    changes: int  # so far
    values: dict[str, int | float]


class CharterTopic:
    def __init__(self, clients: Clients, prefix: str) -> None:
        self._clients, self.topic = clients, topic_admin.Topic(prefix + SUFFIX, 1, topic_admin.TRIMMED)
        self._values: dict[bytes | None, list[bytes]] = {}
        self._ends: Offsets = {}
        if not topic_admin.missing(clients, [self.topic.name]):
            self.refresh()

    def charter(self) -> Charter | None:
        return msgspec.json.decode(self._values[None][0], type=Charter) if None in self._values else None

    def found(self, proposal: Charter) -> Charter:
        topic_admin.create(self._clients, [self.topic])
        self.refresh()
        return msgspec.json.decode(self.agreed(None, msgspec.json.encode(proposal)), type=Charter)

    def get_data_format(self) -> int:
        """Return the format that the other topics have. During a migration it is below the charter's."""
        charter = self.charter()
        first_format = (charter.migrated_from or charter.format) if charter else FORMAT
        return max([first_format, *map(int, self._values.get(MIGRATED, []))])

    def set_data_format(self, data_format: int) -> None:
        self._write(MIGRATED, b"%d" % data_format)

    def raise_format(self) -> None:
        """Make earlier releases refuse the cluster. They obey the first charter, so the whole topic is rewritten."""
        self.refresh()
        if (charter := self.charter()) is None or charter.format >= FORMAT:
            return
        raised = msgspec.structs.replace(charter, format=FORMAT, migrated_from=self.get_data_format())
        sender = Sender(self._clients.producer())
        for key, values in (self._values | {None: [msgspec.json.encode(raised)]}).items():
            for value in values:
                sender.send(self.topic.name, value, key=key)
        sender.flush()
        if not self._clients.trim(self.topic.name, 0, self._ends[0]):
            raise PCompanionError(f"The migration needs the right to delete records of {self.topic.name}.")
        self._ends = {}
        self.refresh()

    def get_first_value(self, key: bytes) -> bytes | None:
        return self._values[key][0] if key in self._values else None

    def agreed(self, key: bytes | None, proposal: bytes) -> bytes:
        """If two start at once, both write and both obey the first."""
        if key not in self._values:
            self._write(key, proposal)
        return self._values[key][0]

    def get_key_record(self) -> KeyRecord | None:
        return msgspec.json.decode(self._values[HASH_KEY][0], type=KeyRecord) if HASH_KEY in self._values else None

    def agree_on_key_record(self, proposal: KeyRecord) -> KeyRecord:
        return msgspec.json.decode(self.agreed(HASH_KEY, msgspec.json.encode(proposal)), type=KeyRecord)

    def inputs(self) -> Inputs | None:
        if INPUTS in self._values:
            inputs: Inputs | None = msgspec.json.decode(self._values[INPUTS][-1], type=Inputs)
        else:
            inputs = charter.inputs if (charter := self.charter()) else None
        for value in self._values.get(INPUT_CHANGE, []):
            change = msgspec.json.decode(value, type=InputChange)
            if change.previous == inputs:
                inputs = change.inputs
        return inputs

    def replace_inputs(self, previous: Inputs | None, inputs: Inputs) -> None:
        """Has no effect if another process has replaced `previous` first."""
        self._write(INPUT_CHANGE, msgspec.json.encode(InputChange(previous, inputs)))

    def list_settings(self) -> ListSettings:
        """A repeat is no change, so workers that start at once with the same flags do not disturb each other."""
        changes, values = 0, {name: Settings.model_fields[name].default for name in REMEMBERED}
        for given in map(msgspec.json.decode, self._values.get(LISTS, [])):
            changes, values = changes + (values | given != values), values | given
        return ListSettings(changes, values)

    def set_list_settings(self, given: dict[str, int | float]) -> None:
        if not given.items() <= self.list_settings().values.items():
            self._write(LISTS, msgspec.json.encode(given))

    def predecessor(self) -> str:
        """The prefix of the cluster from which this one has yet to inherit, if any."""
        if PREDECESSOR not in self._values:
            return charter.predecessor if (charter := self.charter()) else ""
        names = self._values[PREDECESSOR]
        return names[0].decode() if all(names) else ""

    def set_predecessor(self, prefix: str) -> None:
        self._write(PREDECESSOR, prefix.encode())

    def refresh(self) -> None:
        """Any thread may call it: what is known is replaced whole."""
        if (ends := self._clients.ends(self.topic.name)) != self._ends:
            values: dict[bytes | None, list[bytes]] = {}
            for messages in self._clients.read(self.topic.name, {}, ends):
                for message in messages:
                    values.setdefault(message.key(), []).append(message.value() or b"")
            self._values, self._ends = values, ends

    def _write(self, key: bytes | None, value: bytes) -> None:
        sender = Sender(self._clients.producer())
        sender.send(self.topic.name, value, key=key)
        sender.flush()
        self.refresh()
