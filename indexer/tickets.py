"""The products whose lists wait to be ranked. Each holds one ticket at most."""

import numpy as np

from pcompanion.core.arrays import distinct
from pcompanion.core.items import Column, Names

NO_TICKET = np.iinfo(np.int64).max


class Tickets:
    def __init__(self, items: Names) -> None:
        self._tickets = Column(items, np.int64, NO_TICKET)
        self._is_pressing = Column(items, np.bool_)
        self.waiting = np.empty(0, np.int32)

    @property
    def lowest(self) -> int:
        return int(self._tickets.values[self.waiting].min(initial=NO_TICKET))

    @property
    def pressing(self) -> int:
        return int(np.count_nonzero(self._is_pressing.values[self.waiting]))

    def give(self, items: np.ndarray, ticket: int, is_pressing: bool) -> None:
        tickets = self._tickets.values
        new = distinct(items[tickets[items] == NO_TICKET])
        self._is_pressing.values[new] = False
        self._is_pressing.values[items] |= is_pressing
        tickets[items] = np.minimum(tickets[items], ticket)
        self.waiting = np.concatenate([self.waiting, new], dtype=np.int32)

    def first(self, most: int, kinds: np.ndarray) -> np.ndarray:
        """The pressing ones, by the lowest ticket, and then the others. Of equal tickets, a kind goes together."""
        order = self._tickets.values[self.waiting] << 24 | kinds[self.waiting] & (2**24 - 1)
        order[~self._is_pressing.values[self.waiting]] += 2**62
        places = np.argpartition(order, most)[:most] if most < len(order) else slice(None)
        return self.waiting[places]

    def take_back(self, items: np.ndarray) -> None:
        tickets = self._tickets.values
        if (tickets[items] != NO_TICKET).any():
            tickets[items] = NO_TICKET
            self.waiting = self.waiting[tickets[self.waiting] != NO_TICKET]
