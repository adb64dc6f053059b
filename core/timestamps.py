"""Timestamps as microseconds since 1970, from ISO 8601 or from Unix time in any of four units."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from pcompanion.core.checks import NUMBER, Fault, spelling

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
# The size tells the unit: 10^11 is the year 5138 in seconds and 1973 in milliseconds, and so on up.
_SECONDS_BELOW, _MILLISECONDS_BELOW, _MICROSECONDS_BELOW = 10**11, 10**14, 10**17
_FAR = 2**62  # outside every accepted range, and inside an Int64
_BASIC_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
# On its own, `fromisoformat` takes any character for the T, and so reads 2026-03-01+05:00 as five in the morning.
_ISO = re.compile(
    r"(?P<date>\d{4}-?(\d\d-?\d\d|W\d\d-?\d))([T ](?P<time>\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?))?"
    r" ?(Z|(UTC|GMT)?(?P<offset>[+-]\d\d(:?\d\d)?)?)"
)
_DATE_AND_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"


def read_timestamp(value: Any) -> int | None:
    text = spelling(value).upper()
    if not text:
        return None
    if NUMBER.fullmatch(text) and not _BASIC_DATE.fullmatch(text):
        return _from_unix(Decimal(text))
    if not (parts := _ISO.fullmatch(text)):
        raise Fault("is neither an ISO 8601 time nor a Unix time")
    try:
        moment = datetime.fromisoformat(f"{parts['date']}T{parts['time'] or '00'}{parts['offset'] or 'Z'}")
    except ValueError:
        raise Fault("is a date or a time that does not exist") from None
    return (moment - _EPOCH) // _MICROSECOND


def _from_unix(number: Decimal) -> int:
    units = (_SECONDS_BELOW, 6), (_MILLISECONDS_BELOW, 3), (_MICROSECONDS_BELOW, 0)
    shift = next((shift for limit, shift in units if abs(number) < limit), -3)
    return max(-_FAR, min(_FAR, math.floor(number.scaleb(shift))))


def usual_iso_times(text: pl.Expr) -> pl.Expr:
    """`read_timestamp` for a whole column of full dates and times; null for any other spelling."""
    zoned = (
        pl.when(text.str.contains(_DATE_AND_TIME + "(?:Z|[+-][0-9]{2}:[0-9]{2})$"))
        .then(text)
        .when(text.str.contains(_DATE_AND_TIME + "$"))
        .then(text + "Z")
    )
    return zoned.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False, cache=False).dt.epoch("us")


def usual_unix_times(text: pl.Expr) -> pl.Expr:
    """`read_timestamp` for a whole column of whole numbers; null for anything else, or what may be a date."""
    number = text.cast(pl.Int64, strict=False)
    return (
        pl.when(number >= _MICROSECONDS_BELOW)
        .then(number // 1_000)
        .when(number >= _MILLISECONDS_BELOW)
        .then(number)
        .when(number >= _SECONDS_BELOW)
        .then(number * 1_000)
        .when(number >= 10**8)
        .then(number * 1_000_000)
    )
