"""Writing to topics, durably."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from pcompanion.streams.kafka.client.clients import Offsets, place_of
from pcompanion.streams.kafka.client.trouble import KafkaTrouble, cause_of


@contextmanager
def producer_errors() -> Iterator[None]:
    """If confluent-kafka runs a callback after a fatal error, it raises SystemError, and may lose the cause."""
    try:
        yield
    except KafkaException as error:
        raise KafkaTrouble(cause_of(error)) from error
    except SystemError as error:
        raise KafkaTrouble(cause_of(error.__cause__) if error.__cause__ else "Kafka's producer has failed.") from error


class Sender:
    """A producer that waits for room in its queue, and raises on a failed delivery. It may then be dead for good."""

    def __init__(self, producer: Producer) -> None:
        self.producer = producer
        self.ends: dict[str, Offsets] = defaultdict(dict)  # after its latest messages, by topic
        self.last_delivered: dict[str, Message] = {}  # by topic
        self._failure: str | None = None

    def send(self, topic: str, value: bytes | None, **options: Any) -> None:
        while True:
            try:
                return self.producer.produce(topic, value, on_delivery=self._delivered, **options)
            except BufferError:
                with producer_errors():
                    self.producer.poll(0.05)
            except KafkaException as error:
                raise KafkaTrouble(cause_of(error)) from error

    def flush(self) -> None:
        """Returns once all that was sent is durable."""
        with producer_errors():
            while self.producer.flush(1):  # in short waits, so that Ctrl-C is heard
                pass
        if failure := self._failure:
            self._failure = None
            raise KafkaTrouble(failure)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failure = f"Kafka did not take a message for {message.topic()}: {error.str()}"
        else:
            topic, (partition, offset) = message.topic() or "", place_of(message)
            self.ends[topic][partition], self.last_delivered[topic] = offset + 1, message
