"""The clock and the window go by UTC days, numbered from 1970."""

from datetime import date, timedelta

BEFORE_ALL_DAYS = -(2**30)  # the clock before the first event
UNDATED_DAY = 0  # that of a file's events that have no time


def date_of(day: int) -> date | None:
    return None if day == BEFORE_ALL_DAYS else date(1970, 1, 1) + timedelta(day)
