"""What a user can say about files that do not say it themselves."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from pcompanion.core.errors import UsageError

CATALOG_FORMATS = (
    "products",
    "product-table",
    "shopify-products",
    "shopify-webhooks",
    "woocommerce",
    "google-merchant",
    "debezium",
)
EVENT_FORMATS = ("events", "order-lines", "shopify-orders", "shopify-webhooks", "ga4", "segment", "snowplow")
FORMATS = tuple(dict.fromkeys(CATALOG_FORMATS + EVENT_FORMATS))
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class Options:
    formats: Sequence[str] = ()
    columns: Sequence[tuple[str, str]] = ()  # a field and its heading; an empty heading leaves the field out
    encoding: str | None = None
    date_order: str | None = None

    def format_among(self, names: Sequence[str]) -> str | None:
        return next((name for name in self.formats if name in names), None)


def checked_options(
    formats: Sequence[str], columns: Sequence[str], encoding: str | None, date_order: str | None
) -> Options:
    for flag, values, allowed in (("--format", formats, FORMATS), ("--date-order", [date_order], (*DATE_ORDERS, None))):
        if wrong := [value for value in values if value not in allowed]:
            raise UsageError(f"{flag} is {wrong[0]!r}, and must be one of {', '.join(filter(None, allowed))}.")
    if wrong := [column for column in columns if "=" not in column]:
        raise UsageError(f"--column is {wrong[0]!r}, and must be FIELD=HEADING, such as item_id=Artikel.")
    try:
        "".encode(encoding or "utf-8")  # unlike a lookup, this refuses codecs such as hex
        encoding = encoding and codecs.lookup(encoding).name
    except LookupError, ValueError:
        raise UsageError(f"--encoding {encoding} is not known. Usual ones are windows-1252 and utf-16.") from None
    pairs = [column.partition("=") for column in columns]
    return Options(formats, [(field.strip(), heading.strip()) for field, _, heading in pairs], encoding, date_order)
