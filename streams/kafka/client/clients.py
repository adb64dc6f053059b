"""Reading topics: where they end, what they hold up to there, and what comes after."""

import logging
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.client.connection import CONNECT_SECONDS, Connection
from pcompanion.streams.kafka.client.stalls import Stalls
from pcompanion.streams.kafka.client.trouble import KafkaTrouble

log = logging.getLogger(__name__)

STALL_SECONDS = 60
NOTHING = b""  # the key of a message that is written only to end a transaction
PREFETCH_KB = 16_000  # a worker has a reader for each of its partitions
LEADERLESS = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
)

Offsets = dict[int, int]  # by partition, the next to read


class Clients(Connection):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.seen_ends: dict[str, Offsets] = {}  # of what is committed, by topic, as of the last time of asking
        self.readers = f"{settings.topic_prefix}.read"  # librdkafka wants a group's name even where it joins none

    def ends(self, topic: str, committed: bool = False) -> Offsets:
        """Where each partition ends now: after open transactions or, if only what is `committed` counts, before."""
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        ends = self._offsets(topic, OffsetSpec.latest(), level)
        if committed:
            self.seen_ends[topic] = ends
        return ends

    def starts(self, topic: str) -> Offsets:
        return self._offsets(topic, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def read(self, topic: str, starts: Mapping[int, int], ends: Offsets) -> Generator[list[Message]]:
        """The committed messages from `starts`, or the beginning, up to `ends`."""
        unread = {partition: start for partition, end in ends.items() if (start := starts.get(partition, 0)) < end}
        if unread:
            with closing(Reader(self, topic, unread, wait_ms=10)) as reader:
                for messages in reader.until({partition: ends[partition] for partition in unread}):
                    if within := [m for m in messages if place_of(m)[1] < ends[place_of(m)[0]]]:
                        yield within

    def latest(self, topic: str, ends: Offsets, starts: Mapping[int, int] = {}) -> dict[bytes, Message]:
        """What a compacted topic holds under each key."""
        return {message.key() or b"": message for batch in self.read(topic, starts, ends) for message in batch}

    def holds(self, topic: str, starts: Mapping[int, int], ends: Offsets) -> bool:
        """Between two offsets there may be only transaction markers, or aborted or deleted records."""
        with closing(self.read(topic, starts, ends)) as batches:
            return any(batches)

    def last_message(self, topic: str, partition: int) -> Message | None:
        return self.last_messages(topic, {}, {partition: self.ends(topic, committed=True)[partition]}).get(partition)

    def last_messages(self, topic: str, starts: Offsets, ends: Offsets) -> dict[int, Message]:
        """By partition, the last committed one between two offsets. Markers and aborted messages may lie behind it."""
        found: dict[int, Message] = {}
        reach = 4
        while ends:
            near = {partition: max(starts.get(partition, 0), end - reach) for partition, end in ends.items()}
            for messages in self.read(topic, near, ends):
                found |= {place_of(message)[0]: message for message in messages}
            ends = {n: end for n, end in ends.items() if n not in found and near[n] > starts.get(n, 0)}
            reach *= 16
        return found

    def trim(self, topic: str, partition: int, offset: int) -> bool:
        """Deletes the messages before `offset`. Failing to costs only room on the broker."""
        admin, place = self.admin, TopicPartition(topic, partition, offset)
        try:
            for trimmed in admin.delete_records([place], request_timeout=CONNECT_SECONDS).values():
                trimmed.result()
        except KafkaException as error:
            log.warning("Cannot delete what has expired from %s: %s", topic, error.args[0].str())
            return False
        return True

    def _offsets(self, topic: str, which: OffsetSpec, level: IsolationLevel) -> Offsets:
        """It waits while a partition has no leader, as a new one."""
        admin, deadline = self.admin, time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                found = admin.list_topics(topic, timeout=CONNECT_SECONDS).topics[topic]
                if found.error:
                    raise KafkaException(found.error)
                wanted = {TopicPartition(topic, partition): which for partition in found.partitions}
                answers = admin.list_offsets(wanted, isolation_level=level, request_timeout=CONNECT_SECONDS)
                return {place.partition: answer.result().offset for place, answer in answers.items()}
            except KafkaException as error:
                if error.args[0].code() not in LEADERLESS or time.monotonic() > deadline:
                    raise KafkaTrouble(f"Cannot read the topic {topic}: {error.args[0].str()}") from error
                time.sleep(0.05)


class Reader:
    """Follows partitions from given offsets, outside any group. Before a trimmed log's start means from its start."""

    def __init__(self, clients: Clients, topic: str, offsets: Mapping[int, int], wait_ms: int = 500) -> None:
        self.topic, self.offsets = topic, dict(offsets)
        self._clients, self._wait_ms = clients, wait_ms
        self._open()

    def _open(self) -> None:
        self._stalls = Stalls()
        self._consumer = self._clients.consumer(
            self._clients.readers,
            enable_partition_eof=True,  # which moves the offsets past the markers of transactions
            fetch_wait_max_ms=self._wait_ms,
            queued_max_messages_kbytes=PREFETCH_KB,
        )
        self._consumer.assign(places(self.topic, self.offsets))

    def take(self, count: int, timeout: float = 0) -> list[Message]:
        """Up to `count` messages. It waits only for the first."""
        first = self._consumer.poll(timeout)
        if first is None and self._stalls.found(self.offsets, self._clients.seen_ends.get(self.topic, {})):
            log.warning("Reading %s has stalled, so it is opened again.", self.topic)
            self.close()
            self._open()
        records = []
        for message in [] if first is None else [first, *self._consumer.consume(count - 1, 0)]:
            partition, offset = place_of(message)
            if is_end(message):
                self.offsets[partition] = offset
            elif is_record(message):
                if offset < self.offsets[partition]:  # librdkafka starts afresh when it finds itself past the end
                    raise KafkaTrouble(f"The topic {self.topic} has lost messages that were read.")
                self.offsets[partition] = offset + 1
                records += [] if message.key() == NOTHING and message.value() is None else [message]
        return records

    def take_bytes(self, size: int, timeout: float = 0) -> list[Message]:
        """Messages until they make `size` bytes, or a few more, or no more have arrived."""
        messages: list[Message] = []
        while size > 0 and (more := self.take(8, 0 if messages else timeout)):
            messages += more
            size -= sum(map(len, more))
        return messages

    def until(self, ends: Offsets, size: int = 2_000_000) -> Iterator[list[Message]]:
        """Batches of about `size` bytes until `ends` are reached, and perhaps passed."""
        heard = time.monotonic()
        while not has_reached(self.offsets, ends):
            if messages := self.take_bytes(size, 0.1):
                yield messages
                heard = time.monotonic()
            elif time.monotonic() - heard > STALL_SECONDS:
                raise KafkaTrouble(f"Reading {self.topic} has stalled for {STALL_SECONDS} s.")

    def close(self) -> None:
        self._consumer.close()


def has_reached(offsets: Mapping[int, int], ends: Mapping[int, int]) -> bool:
    return not lag(offsets, ends)


def lag(offsets: Mapping[int, int], ends: Mapping[int, int]) -> int:
    return sum(max(0, end - offsets.get(partition, 0)) for partition, end in ends.items())


def places(topic: str, offsets: Mapping[int, int]) -> list[TopicPartition]:
    """Offset 0 falls back on the earliest. Asking for that outright costs a new consumer half a second."""
    return [TopicPartition(topic, partition, offset) for partition, offset in offsets.items()]


def committed_offsets(consumer: Consumer, topic: str, ends: Offsets) -> Offsets:
    committed = consumer.committed(places(topic, ends), STALL_SECONDS)
    return {place.partition: place.offset for place in committed if place.offset >= 0}


def place_of(message: Message) -> tuple[int, int]:
    return message.partition() or 0, message.offset() or 0


def is_end(message: Message) -> bool:
    return (error := message.error()) is not None and error.code() == KafkaError._PARTITION_EOF


def is_record(message: Message) -> bool:
    """Consumers also deliver errors as messages. librdkafka recovers by itself from all but the fatal ones."""
    error = message.error()
    if error and error.fatal():
        raise KafkaException(error)
    if error:
        log.warning("Kafka: %s", error.str())
    return error is None


def origin(topic: str, partition: int, offset: int) -> str:
    return f"{topic}, partition {partition}, offset {offset}"
