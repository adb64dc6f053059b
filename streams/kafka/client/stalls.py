"""After brokers restart, a consumer can stop fetching for good, without an error. A new one fetches again."""

import time
from collections.abc import Mapping

STALLED_SECONDS = 8


class Stalls:
    def __init__(self, extra_seconds: float = 0) -> None:
        self._patience = STALLED_SECONDS + extra_seconds
        self._since: dict[tuple[int, int], float] = {}  # by partition and offset

    def found(self, offsets: Mapping[int, int], ends: Mapping[int, int]) -> bool:
        """Call it when the consumer has nothing. `ends` are where the committed messages were last seen to end."""
        now = time.monotonic()
        behind = [(partition, offset) for partition, offset in offsets.items() if offset < ends.get(partition, 0)]
        self._since = {place: self._since.get(place, now) for place in behind}
        return now > min(self._since.values(), default=now) + self._patience
