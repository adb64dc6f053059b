"""What an order line or a tracker's event says about its item, beside the id."""

import msgspec


class Sighting(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    item_id: str  # as the events have it
    title: str | None = None
    type: str | None = None
    category: str | None = None
    brand: str | None = None
    other_ids: tuple[str, ...] = ()  # that a catalog may have for it, the surest first
    group_id: str | None = None  # its product, unless a catalog knows better
    is_known_by_name: bool = False  # its source gives one product several ids, or none
    was_viewed: bool = False  # so its id is the one that the shop's pages have


def fuller(one: Sighting, other: Sighting) -> Sighting:
    """Of two sightings of an item, the one to keep. The order of arrival must not matter."""
    return one if one == other else max(one, other, key=_fullness)


def _fullness(seen: Sighting) -> tuple[bool, bool, int, int, bytes]:
    # The longer name, because tills put short notes such as "damaged" in its place.
    return bool(seen.title), seen.was_viewed, len(seen.other_ids), len(seen.title or ""), msgspec.json.encode(seen)
