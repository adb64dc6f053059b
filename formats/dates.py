"""Dates and times as spreadsheets spell them. What one date leaves open, the others in its file may settle."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache

import polars as pl

from pcompanion.core.checks import Fault
from pcompanion.core.timestamps import read_timestamp
from pcompanion.formats.options import DATE_ORDERS

IN_DOUBT = "could have the day or the month first; give --date-order dmy or mdy"
_YEAR_IN_DOUBT = "could have the year first or last; give --date-order dmy, mdy or ymd"
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])
}
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}([-/. ]) ?{_PART}[-/., ] ?(\d{{1,4}})")
_TIME = re.compile(r"(\d\d?)(:\d\d)(:\d\d(?:[.,]\d+)?)?\s?(?:([ap])\.?m\.?)?\s?(?:z|utc|gmt)?(?:([+-]\d\d):?(\d\d)?)?")
_ZONES = {
    "pst": "-08",
    "pdt": "-07",
    "mst": "-07",
    "mdt": "-06",
    "est": "-05",
    "edt": "-04",
    "cet": "+01",
    "cest": "+02",
}
_DATE_AND_TIME = r"(?is)^(.*?)(?:(?:,?\s+at\s|,?\s+|t)(\d\d?:\d\d.*))?$"
_NEEDS_NOTHING = r"^(?:\d+|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?)$"
_DAY_COUNT = re.compile(r"[3-5]\d{4}([.,]\d+)?")  # 1982 to 2064 in a spreadsheet; the first day of 1970 in Unix time


class Dates:
    def __init__(self, order: str | None, whole_file: Callable[[], Iterable[pl.Series]]) -> None:
        self._given, self._whole_file, self._has_looked_ahead = order, whole_file, False
        self._orders: set[frozenset[str]] = set()  # those that some date of the file allows
        self._dates_met = 0

    def in_iso(self, texts: pl.Series) -> pl.Series:
        """A column in ISO 8601. What cannot be put so stays, for `read` to name the fault."""
        if texts.str.contains(_NEEDS_NOTHING).all():
            return texts
        days, times = _split(texts)
        distinct = days.drop_nulls().unique().to_list()
        self._learn(distinct)
        if not self._has_looked_ahead and any(map(self._is_in_doubt, distinct)):
            self._look_ahead(distinct)
        iso_days = {day: dates.pop().isoformat() for day in distinct if len(dates := self._dates(day)) == 1}
        iso_times = {time: _iso_time(time) for time in times.unique().to_list()}
        days, times = (
            column.replace_strict(iso, default=None, return_dtype=pl.String)
            for column, iso in ((days, iso_days), (times, iso_times))
        )
        return (days + "T" + times).fill_null(texts)

    def most_are_in_doubt(self, texts: pl.Series) -> int | None:
        """If that is so of the dates so far, the first such row among those that `in_iso` gave."""
        self._dates_met += len(texts) - texts.null_count()
        unread = ~texts.str.contains(_NEEDS_NOTHING)
        if not unread.any() or len(self._orders) > 1 or any(len(orders) == 1 for orders in self._orders):
            return None
        days = _split(texts)[0]
        doubted = days.is_in(list(filter(self._is_in_doubt, days.drop_nulls().unique().to_list())))
        return doubted.arg_true()[0] if 2 * doubted.sum() > self._dates_met else None

    def read(self, value: object) -> int | None:
        if isinstance(value, str):
            if _DAY_COUNT.fullmatch(value):
                raise Fault("is a spreadsheet's count of days; format the column as YYYY-MM-DD HH:MM:SS")
            day = parts[1] if (parts := re.match(_DATE_AND_TIME, value)) else value
            if self._is_in_doubt(day):
                raise Fault(_YEAR_IN_DOUBT if "ymd" in _readings(day) else IN_DOUBT)
            if _DATE.fullmatch(day.lower()) and not self._dates(day):
                raise Fault("is a date or a time that does not exist")
        return read_timestamp(value)

    def _learn(self, days: Iterable[str]) -> None:
        for day in days:
            if re.fullmatch(r"\d\d?[-/]\d\d?[-/]\d+", day) and (readings := _readings(day)):
                self._orders.add(frozenset(readings))

    def _look_ahead(self, days: list[str]) -> None:
        self._has_looked_ahead = True
        for texts in self._whole_file():
            self._learn(_split(texts)[0].drop_nulls().unique().to_list())
            if not any(map(self._is_in_doubt, days)):
                return

    def _is_in_doubt(self, day: str) -> bool:
        return len(self._dates(day)) > 1

    def _dates(self, day: str) -> set[date]:
        readings = _readings(day, self._given)
        agreed = set(readings).intersection(*self._orders)
        return {readings[order] for order in agreed or readings}


def _split(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    days, times = texts.str.extract_groups(_DATE_AND_TIME).struct.unnest()
    return days, times.fill_null("0:00")


@lru_cache(16_384)
def _readings(day: str, given: str | None = None) -> dict[str, date]:
    """The date in each order that makes one of it."""
    if not (found := _DATE.fullmatch(day.lower())):
        return {}
    first, mark, second, third = found.groups()
    if len(first) == 4 and first.isdigit():
        orders = ["ymd"]
    elif first.isalpha():
        orders = ["mdy"]
    elif second.isalpha() or (mark == "." and not given):
        orders = ["dmy"]
    else:
        orders = [given] if given else list(DATE_ORDERS)
    readings = {}
    for order in orders:
        parts = dict(zip(order, (first, second, third), strict=True))
        with suppress(ValueError):
            year, month = int(parts["y"]), _MONTHS.get(parts["m"]) or int(parts["m"])
            if len(parts["y"]) == 4:
                readings[order] = date(year, month, int(parts["d"]))
            elif len(parts["y"]) == 2 and (one := date(2000 + year, month, int(parts["d"]))) <= _tomorrow():
                readings[order] = one
    return readings


@lru_cache(131_072)
def _iso_time(text: str) -> str | None:
    if not (found := _TIME.fullmatch(re.sub("[a-z]{3,4}$", lambda name: _ZONES.get(name[0], name[0]), text.lower()))):
        return None
    hours, minutes, seconds, half, zone_hours, zone_minutes = found.groups()
    hour = int(hours) % 12 + 12 * (half == "p") if half and int(hours) <= 12 else int(hours)
    zone = f"{zone_hours}:{zone_minutes or '00'}" if zone_hours else "Z"
    return f"{hour:02}{minutes}{(seconds or ':00').replace(',', '.')}{zone}"


def _tomorrow() -> date:
    return date.today() + timedelta(1)
