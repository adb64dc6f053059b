"""What a list that is asked for may hold, checked once for HTTP and for Python."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from pcompanion.core.errors import UsageError
from pcompanion.core.rules import as_name

LONGEST_LIST, MOST_IN_A_FILTER = 100, 1000
_Names = Annotated[tuple[str, ...], msgspec.Meta(max_length=MOST_IN_A_FILTER)]
_Price = Annotated[float, msgspec.Meta(ge=0)]


class Filters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Types and brands match in any letter case."""

    length: Annotated[int, msgspec.Meta(ge=1, le=LONGEST_LIST)] | None = None
    types: _Names = ()
    brands: _Names = ()
    min_price: _Price | None = None  # with either bound, a product without a price is left out
    max_price: _Price | None = None
    exclude: _Names = ()
    exclude_types: _Names = ()


_LISTED = {field.name for field in msgspec.structs.fields(Filters) if field.default == ()}


def checked_filters(given: Mapping[str, Any]) -> Filters:
    """One name may stand for a list of it, an empty one is none, and numbers may be NumPy's."""
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in given.items()}
    for name in _LISTED & plain.keys():
        names = value if isinstance(value := plain[name], Iterable) and not isinstance(value, str) else [value]
        plain[name] = [as_name(one) for one in names if one not in ("", None)]
    try:
        filters = msgspec.convert(plain, Filters)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UsageError(f"{place.rstrip('`') or 'filters'}: {problem}") from None
    if math.inf in (filters.min_price, filters.max_price):
        raise UsageError("A price must be a finite number.")
    if filters.max_price is not None and (filters.min_price or 0) > filters.max_price:
        raise UsageError("min_price is above max_price.")
    return filters
