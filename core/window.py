"""The rolling window: which days count, given the days that have events."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, pairwise

from pcompanion.core.days import BEFORE_ALL_DAYS

GAP_DIVISOR = 10  # a gap between two event days ages earlier days by at most this fraction of the window

DayRuns = list[tuple[int, int]]  # (first day, day count) of each run of consecutive days


@dataclass(frozen=True)
class Window:
    """An immutable function of the set of event days. Adding a day never lowers an age, so order does not matter.

    `event_days` is ascending, and omits expired days: they affect no later day's age.
    """

    length_days: int
    event_days: tuple[int, ...] = ()

    @property
    def clock(self) -> int:
        """The latest event day, or BEFORE_ALL_DAYS."""
        return self.event_days[-1] if self.event_days else BEFORE_ALL_DAYS

    @cached_property
    def last_expired_day(self) -> int:
        """The latest day whose sessions do not count, or BEFORE_ALL_DAYS if a session of any day would count."""
        for day, age in zip(self.event_days, self._ages, strict=True):
            if (remaining_days := self.length_days - age) > 0:
                return day - remaining_days if remaining_days <= self._max_gap_days else BEFORE_ALL_DAYS
        return BEFORE_ALL_DAYS

    def add_days(self, days: Iterable[int]) -> Window:
        """Return the window after events on `days`. It is this object if they change nothing."""
        new_days = {day for day in set(days).difference(self.event_days) if day > self.last_expired_day}
        if not new_days:
            return self
        merged = Window(self.length_days, tuple(sorted(new_days.union(self.event_days))))
        return Window(self.length_days, tuple(day for day in merged.event_days if day > merged.last_expired_day))

    def add_runs(self, runs: Iterable[tuple[int, int]]) -> Window:
        """Like `add_days`, for the result of `to_runs`."""
        return self.add_days(day for first_day, day_count in runs for day in range(first_day, first_day + day_count))

    def get_age(self, day: int) -> int:
        """Return the distance in days from `day` to the clock, with capped gaps. It is 0 after the clock."""
        index = bisect_left(self.event_days, day)
        if index == len(self.event_days):
            return 0
        return self._ages[index] + min(self.event_days[index] - day, self._max_gap_days)

    def to_runs(self) -> DayRuns:
        """Return `event_days` in the run-length form that is stored and sent."""
        runs = (list(run) for _, run in groupby(enumerate(self.event_days), key=lambda pair: pair[1] - pair[0]))
        return [(run[0][1], len(run)) for run in runs]

    @property
    def _max_gap_days(self) -> int:
        return max(self.length_days // GAP_DIVISOR, 1)

    @cached_property
    def _ages(self) -> list[int]:
        """The age of each of `event_days`."""
        gaps = [min(later - earlier, self._max_gap_days) for earlier, later in pairwise(self.event_days)]
        return list(accumulate(reversed(gaps), initial=0))[::-1] if self.event_days else []
