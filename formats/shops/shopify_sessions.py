"""The sessions of a Shopify order, chosen so that all copies of the order count once.

A copy may lack the id, name or time, have another e-mail address, or have its time in UTC, and it is read without the
others. So its purchases go to the most specific session that its fields give, and it refunds its lines in every less
specific one, where another copy may have put them.
"""

import re
from contextlib import suppress
from typing import Any

from pcompanion.core.checks import Fault
from pcompanion.core.days import date_of
from pcompanion.core.events import MICROSECONDS_A_DAY
from pcompanion.core.timestamps import read_timestamp

# A session has the order's id modulo this, which separates two shops' orders of one name and date. With the whole id,
# a refunded copy that has lost its id could not enumerate the sessions. A prime, since ids may share their low bits.
ID_MODULUS = 17
_TRAILING_NUMBER = re.compile(r"[0-9]{1,30}$")  # also of gid://shopify/Order/1


def list_sessions(
    name: str | None, order_id: str | None, timestamp: Any, user_id: str | None, is_reversal: bool
) -> list[str]:
    """Return the session of a copy, followed by those in which it refunds its lines.

    `is_reversal` is true for a copy that is refunded, cancelled or failed. It must reach more specific sessions too.
    """
    number = int(match[0]) if (match := _TRAILING_NUMBER.search(order_id or "")) else None
    unnamed_sessions = [] if number is None else [f"shopify order {number}"]
    if name is None or (timestamp is None and unnamed_sessions):
        return unnamed_sessions
    unknown_remainders = range(ID_MODULUS if is_reversal else 0)
    remainders = unknown_remainders if number is None else [number % ID_MODULUS]
    dates = _list_dates(timestamp)
    return [
        *(f"shopify {date} id {remainder} {name}" for date in dates for remainder in remainders),
        *(f"shopify {date}  {name}" for date in dates),  # also release 0.1.0's, for an order without an e-mail address
        *unnamed_sessions,
        *([f"shopify {dates[0][:4]} {user_id} {name}"] if user_id else []),  # stored by release 0.1.0
    ]


def _list_dates(timestamp: Any) -> list[str]:
    """Return the date as written, which a spreadsheet keeps when it drops the zone, and the UTC date if it differs."""
    local_date = str(timestamp)[:10]
    with suppress(Fault, OverflowError):  # the event checks reject such a timestamp
        utc_date = str(date_of((read_timestamp(timestamp) or 0) // MICROSECONDS_A_DAY))
        return list(dict.fromkeys([local_date, utc_date]))
    return [local_date]
