"""Removes e-mail addresses and misplaced shopper ids from text that is stored, logged or shown in an error."""

import re
from collections.abc import Mapping
from typing import Any

ELLIPSIS = "…"  # ends every value that is not verbatim
REDACTED_EMAIL = f"<e-mail>{ELLIPSIS}"

_AT_SIGN = r"(?:[@\uFF20]|%(?:25)?40|&#0*64;)"  # also full-width, URL-encoded and as an HTML reference
_EMAIL_MARKER = re.compile(rf"\S{_AT_SIGN}\S")
_WORD = re.compile(r"[^\s/\\,;<>()\[\]]+")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ](?:\d\d|\d{{4}})"
    rf"|{_MONTH} \d\d?\w{{0,2}},? \d{{4}}"
)
_TIME = r"(?:,? |t)\d\d?:\d\d[\d:.,]{0,13}(?: ?[ap]m)?(?: ?[a-z]{1,4})?(?: ?[+-]\d\d:?\d{0,2})?"
_DATETIME = re.compile(rf"(?:{_DATE})(?:{_TIME})?", re.IGNORECASE)
_UNIX_TIME = re.compile(r"1\d{9}(?:\d{3}){0,3}(?:\.\d+)?")  # 2001 to 2033
_EVENT_KIND = re.compile("view|cart|purchase|refund", re.IGNORECASE)  # core.events imports this module
_NULL_MARKER = re.compile(r"#?n/?a|nan|null|none|undefined|true|false", re.IGNORECASE)
# Any other value of these fields may be a shopper's id from a swapped column.
_EXPECTED_PATTERNS = {
    "timestamp": (_DATETIME, _UNIX_TIME, _NULL_MARKER),
    "event": (_EVENT_KIND, _NULL_MARKER),
    "quantity": (re.compile(r"[+-]?\d{1,3}(?:[.,]\d{1,3})?"), _NULL_MARKER),
}
_SHOPPER_FIELDS = ("user_id", "session_id")


def redact_emails(text: str) -> str:
    """Replaces each e-mail address in a message or a path."""
    return _WORD.sub(lambda word: REDACTED_EMAIL if _EMAIL_MARKER.search(word[0]) else word[0], text)


def mask_text(text: str) -> str:
    """Keeps only the shape of `text`: `cust-81` becomes `xxxx-99…`."""
    if text == REDACTED_EMAIL or _EMAIL_MARKER.search(text):
        return REDACTED_EMAIL
    return re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "x", text)).removesuffix(ELLIPSIS) + ELLIPSIS


def is_data_value(text: str) -> bool:
    """Whether `text` is an e-mail address, a time or an event kind, none of which is a column heading."""
    patterns = (_DATETIME, _UNIX_TIME, _EVENT_KIND)
    return bool(_EMAIL_MARKER.search(text)) or any(pattern.fullmatch(text) for pattern in patterns)


def redact_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the scalar fields of a product or an event, without `user_id` and `session_id`."""
    texts = {name: str(value).strip() for name, value in record.items()}
    masked_fields = {name for name, text in texts.items() if _EMAIL_MARKER.search(text)}
    if not texts.keys().isdisjoint([*_EXPECTED_PATTERNS, *_SHOPPER_FIELDS, "order_id"]):
        masked_fields |= _find_suspect_event_fields(texts)
    return {
        name: mask_text(texts[name]) if name in masked_fields else value
        for name, value in record.items()
        if name not in _SHOPPER_FIELDS
    }


def _find_suspect_event_fields(texts: Mapping[str, str]) -> set[str]:
    """Returns the fields that may hold a shopper's id."""
    shopper_ids = [texts[name] for name in _SHOPPER_FIELDS if texts.get(name)]
    are_columns_shifted = any(
        (name != "timestamp" and _DATETIME.fullmatch(text)) or (name != "event" and _EVENT_KIND.fullmatch(text))
        for name, text in texts.items()
    )
    suspect_fields = set()
    for name, text in texts.items():
        if name in _EXPECTED_PATTERNS:
            is_suspect = not any(pattern.fullmatch(text) for pattern in _EXPECTED_PATTERNS[name])
        else:
            is_truncated = text.endswith(ELLIPSIS)  # perhaps before the @ of an address
            is_suspect = are_columns_shifted or is_truncated or any(_contains_id(text, one) for one in shopper_ids)
        if is_suspect and any(map(str.isalnum, text)):
            suspect_fields.add(name)
    return suspect_fields


def _contains_id(text: str, shopper_id: str) -> bool:
    """Whether `shopper_id` occurs in `text` other than inside a longer word or number."""
    return shopper_id in text and bool(re.search(rf"(?<![^\W_]){re.escape(shopper_id)}(?![^\W_])", text))
