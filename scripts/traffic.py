"""A seeded shop that keeps publishing: visits, refunds and every kind of catalog change, without keys on the clicks."""

import json
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from confluent_kafka import KafkaError, Message, Producer
from reference import DAY, Event

TYPES, PRODUCTS_A_TYPE = 20, 12
WORDS = ("red", "slim", "pro", "mini", "soft", "grand", "light", "classic", "urban", "alpine")
TICK_SECONDS, VISITS_A_TICK, SHOP_SECONDS_A_TICK = 0.05, 2, 150
START = 1_700_000_000


class Traffic:
    def __init__(self, address: str, seed: int) -> None:
        self._random, self._serial, self._now = random.Random(seed), count(), START
        self._producer = Producer(
            {"bootstrap.servers": address, "enable.idempotence": True, "message.timeout.ms": 0, "log_level": 0}
        )
        self._turn = threading.RLock()
        self._held_back: list[Event] = []
        self._orders: list[list[Event]] = []
        self._failures: list[KafkaError] = []
        self.events: list[Event] = []
        self.updates: list[dict[str, Any]] = []
        self._items: list[list[str]] = [[] for _ in range(TYPES)]
        for type_ in list(range(TYPES)) * PRODUCTS_A_TYPE:
            self._add_product(type_)

    @property
    def groups(self) -> dict[str, str | None]:
        return {update["item_id"]: update["group_id"] for update in self.updates if "group_id" in update}

    @contextmanager
    def flowing(self) -> Iterator[None]:
        """On leaving, the broker has everything."""
        stop = threading.Event()
        thread = threading.Thread(target=self._flow, args=(stop,))
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
        self.release()
        if self._producer.flush(120) or self._failures:
            raise ConnectionError(f"The broker did not take all messages: {self._failures}")

    def tick(self) -> None:
        with self._turn:
            self._now += SHOP_SECONDS_A_TICK
            events = [event for _ in range(VISITS_A_TICK) for event in self._visit()]
            if self._orders and self._random.random() < 0.1:
                events.append(self._refund())
            if self._random.random() < 0.1:
                self._change_catalog()
            self.events += events
            for event in events:
                if self._random.random() < 0.05:
                    self._held_back.append(event)
                else:
                    self._send("clicks", event)
            self._producer.poll(0)

    def repeat(self) -> None:
        """Sends some earlier events again, from long ago and from just now."""
        with self._turn:
            for event in self._random.sample(self.events, min(2000, len(self.events))) + self.events[-500:] * 2:
                self._send("clicks", event)

    def release(self) -> None:
        """Sends the events that were held back, last first."""
        with self._turn:
            while self._held_back:
                self._send("clicks", self._held_back.pop())

    def _flow(self, stop: threading.Event) -> None:
        while not stop.wait(TICK_SECONDS):
            self.tick()

    def _visit(self) -> list[Event]:
        choose, number, type_ = self._random, next(self._serial), self._random.randrange(TYPES)
        is_crawler = choose.random() < 0.01
        viewed = [self._item(choose.randrange(TYPES) if is_crawler else type_) for _ in range(40 if is_crawler else 3)]
        viewed += [f"stray{number}"] if choose.random() < 0.2 else []
        bought = [choose.choice(viewed), self._item(type_ ^ 1), self._item(choose.randrange(TYPES))]
        session = {"session_id": f"s{number}"} if choose.random() < 0.8 else {"user_id": f"u{number}"}
        order = [
            {"event": "purchase", "item_id": item, "order_id": f"o{number}", "quantity": choose.randint(1, 2)}
            for item in bought[: choose.randrange(4)]
        ]
        self._orders += [order] if order else []
        steps = [{"event": "view", "item_id": item} for item in viewed] + order
        return [session | step | {"timestamp": self._now + choose.randrange(DAY // 8)} for step in steps]

    def _refund(self) -> Event:
        line = self._random.choice(self._random.choice(self._orders[-3000:]))
        item = {"item_id": line["item_id"], "quantity": 1} if self._random.random() < 0.5 else {}
        return {"event": "refund", "timestamp": self._now, "order_id": line["order_id"], **item}

    def _item(self, type_: int) -> str:
        items = self._items[type_]
        return items[int(len(items) * self._random.random() ** 2)]

    def _add_product(self, type_: int) -> None:
        item = f"p{next(self._serial)}"
        self._items[type_].append(item)
        self._update({"item_id": item, "title": self._title(type_), "type": f"kind{type_}"})

    def _title(self, type_: int) -> str:
        return " ".join([*self._random.sample(WORDS, 2), f"kind{type_}"])

    def _change_catalog(self) -> None:
        choose, type_ = self._random, self._random.randrange(TYPES)
        changes: list[dict[str, Any]] = [
            {"in_stock": choose.random() < 0.6},
            {"deleted": True},
            {"title": self._title(type_)},
            {"group_id": choose.choice([f"group{type_}a", f"group{type_}b", None, None])},
        ]
        if choose.random() < 0.1:
            self._add_product(type_)
        else:
            self._update({"item_id": choose.choice(self._items[type_]), **choose.choice(changes)})

    def _update(self, update: dict[str, Any]) -> None:
        self.updates.append(update)
        self._send("catalog", update, update["item_id"])

    def _send(self, topic: str, record: dict[str, Any], key: str | None = None) -> None:
        self._producer.produce(f"pcompanion.{topic}", json.dumps(record), key, on_delivery=self._delivered)

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        self._failures += [error] if error else []
