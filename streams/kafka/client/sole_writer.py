"""A writer in transactions, which fences all earlier writers of its name.

Kafka 4.3 and 4.4.0 lose the end of a transaction if a partition has no leader at that moment (KAFKA-20734), and readers
then stop there for good. The next transaction of the same name in that partition ends both. So a writer checks that
readers can see its messages, and a new one ends what it finds hanging.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pcompanion.streams.kafka.client.clients import NOTHING, Clients, Offsets
from pcompanion.streams.kafka.client.connection import CONNECT_SECONDS
from pcompanion.streams.kafka.client.senders import Sender, producer_errors
from pcompanion.streams.kafka.client.trouble import KafkaTrouble

log = logging.getLogger(__name__)

# Readers wait this long for a writer that died in a transaction, unless a successor fences it first.
TRANSACTION_SECONDS = 30
LOOK_SECONDS, CONFIRM_SECONDS, HANGING_SECONDS = 4, 10, 2
HELD_UP = "An open transaction holds up the readers of {}."


class SoleWriter(Sender):
    """Once it exists, its predecessors' last transaction is over, so what is then read is all that they wrote.

    After any failure, make a new one and read again.
    """

    def __init__(self, clients: Clients, name: str, seconds: int = TRANSACTION_SECONDS, **settings: Any) -> None:
        settings |= {"transactional_id": name, "transaction_timeout_ms": 1000 * seconds, "retry_backoff_ms": 10}
        super().__init__(clients.producer(**settings))
        self.producer.init_transactions(CONNECT_SECONDS)
        self._clients, self._seconds = clients, seconds
        self._watched: dict[str, Offsets] = {}
        self._looked_at = self._watched_since = time.monotonic()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if time.monotonic() > self._looked_at + LOOK_SECONDS:
            self._look_back()
        self.producer.begin_transaction()
        yield
        self._end(keep=True)

    def confirm(self) -> None:
        """Waits until readers can see all that has been committed."""
        if held_up := [topic for topic, ends in self.ends.items() if self._hidden(topic, ends, CONFIRM_SECONDS)]:
            raise KafkaTrouble(HELD_UP.format(held_up[0]))
        self.ends.clear()

    def end_hanging(self, topic: str, partition: int | None = None, keep: bool = True) -> None:
        """It takes a message, which `keep` commits along with whatever was hanging."""
        ends = {number: end for number, end in self._clients.ends(topic).items() if partition in (None, number)}
        if hidden := self._hidden(topic, ends, HANGING_SECONDS):
            log.warning("Ending a transaction that the broker may have left open in %s.", topic)
            self.producer.begin_transaction()
            for number in hidden:
                self.send(topic, None, key=NOTHING, partition=number)
            self.flush()
            self._end(keep)

    def _end(self, keep: bool) -> None:
        """Without a timeout, librdkafka would wait for ever for a coordinator that is away."""
        with producer_errors():
            (self.producer.commit_transaction if keep else self.producer.abort_transaction)(self._seconds)

    def _look_back(self) -> None:
        """It does not wait: the cause may be a dead worker, which this one has yet to fence."""
        self._looked_at = time.monotonic()
        if not (held_up := [topic for topic, ends in self._watched.items() if self._hidden(topic, ends, 0)]):
            self._watched, self._watched_since = dict(self.ends), self._looked_at
            self.ends.clear()
        elif self._looked_at > self._watched_since + self._clients.session_seconds + CONFIRM_SECONDS:
            raise KafkaTrouble(HELD_UP.format(held_up[0]))

    def _hidden(self, topic: str, ends: Offsets, seconds: float) -> list[int]:
        """The partitions in which readers still cannot reach `ends` after this long."""
        deadline, pause = time.monotonic() + seconds, 0.005
        while True:
            visible = self._clients.ends(topic, committed=True)
            hidden = [partition for partition, end in ends.items() if visible[partition] < end]
            if not hidden or time.monotonic() >= deadline:
                return hidden
            time.sleep(pause := min(2 * pause, 0.5))
