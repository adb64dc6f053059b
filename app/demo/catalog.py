"""The demo shop's range: kits of types that go together, in lines of invented brands."""

import re
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple


class Shelf(NamedTuple):
    type: str
    usual_price: float
    models: tuple[str, ...]  # each line has one product of each


class Line(NamedTuple):
    brand: str
    name: str


@dataclass(frozen=True)
class Kit:
    """A main product's shelf, then those of its accessories. Each complements all the others."""

    category: str
    lines_of_brand: dict[str, tuple[str, ...]]
    loyalty: float  # the chance that a shopper insists on the line that they began with
    shelves: tuple[Shelf, ...]

    @property
    def lines(self) -> list[Line]:
        return [Line(brand, name) for brand, names in self.lines_of_brand.items() for name in names]


KITS = (
    Kit(
        "sports",
        {"Voltara": ("Strike", "Aero"), "Kestrow": ("Tour", "Rally"), "Halden": ("Spin", "Court")},
        0.5,
        (
            Shelf("tennis rackets", 140, ("Tennis Racket 300 g", "Tennis Racket 270 g")),
            Shelf("tennis balls", 9, ("Tennis Balls, Can of 4", "Clay Tennis Balls, Can of 3")),
            Shelf("overgrips", 8, ("Tacky Overgrip", "Dry Overgrip")),
            Shelf("racket bags", 55, ("Racket Bag", "Racket Backpack")),
        ),
    ),
    Kit(
        "sports",
        {"Ridgefen": ("Summit", "Metro"), "Corvane": ("Sprint", "Drift"), "Tarnby": ("Fjord", "Relay")},
        0.4,
        (
            Shelf("bikes", 850, ("Road Bike", "Gravel Bike")),
            Shelf("bike helmets", 65, ("Bike Helmet", "Vented Bike Helmet")),
            Shelf("bike lights", 28, ("Front Bike Light", "Bike Light Set")),
            Shelf("bike locks", 38, ("Folding Bike Lock", "Chain Bike Lock")),
        ),
    ),
    Kit(
        "kitchen",
        {"Brevanti": ("Crema", "Classico"), "Moravello": ("Barista", "Piccolo"), "Ostrella": ("Aroma", "Mattina")},
        0.5,
        (
            Shelf("espresso machines", 420, ("Espresso Machine", "Dual Boiler Espresso Machine")),
            Shelf("coffee beans", 16, ("Dark Roast Coffee Beans", "Medium Roast Coffee Beans")),
            Shelf("coffee grinders", 110, ("Burr Coffee Grinder", "Hand Coffee Grinder")),
            Shelf("milk jugs", 18, ("Milk Jug 350 ml", "Milk Jug 600 ml")),
        ),
    ),
    Kit(
        "kitchen",
        {"Eisenau": ("Forge", "Edge"), "Kirohana": ("Kumo", "Sora"), "Oakmere": ("Harvest", "Bistro")},
        0.5,
        (
            Shelf("kitchen knives", 75, ("Chef's Knife", "Santoku Knife")),
            Shelf("cutting boards", 32, ("Walnut Cutting Board", "Bamboo Cutting Board")),
            Shelf("knife sharpeners", 26, ("Whetstone Knife Sharpener", "Ceramic Knife Sharpener")),
        ),
    ),
    Kit(
        "electronics",
        {"Lumetra": ("Nova 12", "Nova 11"), "Zenvik": ("Pulse 8", "Pulse 7"), "Orbeo": ("Halo 5", "Halo 4")},
        0.9,
        (
            Shelf("phones", 640, ("Phone 128 GB", "Phone 256 GB")),
            Shelf("phone cases", 24, ("Clear Case", "Leather Case")),
            Shelf("screen protectors", 12, ("Glass Screen Protector", "Matte Screen Protector")),
            Shelf("chargers", 29, ("Fast Charger", "Wireless Charger")),
        ),
    ),
    Kit(
        "electronics",
        {"Optiven": ("Vista", "Prism"), "Kallix": ("Frame", "Scout"), "Sorelux": ("Dawn", "Zenith")},
        0.6,
        (
            Shelf("cameras", 780, ("Mirrorless Camera", "Compact Camera")),
            Shelf("memory cards", 22, ("Memory Card 64 GB", "Memory Card 256 GB")),
            Shelf("tripods", 70, ("Travel Tripod", "Carbon Tripod")),
        ),
    ),
)

NEW_PRODUCT = {
    "item_id": "voltara-strike-junior-tennis-balls-can-of-4",
    "title": "Voltara Strike Junior Tennis Balls, Can of 4",
    "type": "tennis balls",
    "category": "sports",
    "brand": "Voltara",
    "price": 8.99,
}


def product_record(kit: Kit, shelf: Shelf, line: Line, model: str, random: Random) -> dict[str, Any]:
    title = f"{line.brand} {line.name} {model}"
    return {
        "item_id": "-".join(re.findall(r"[a-z0-9]+", title.lower().replace("'", ""))),
        "title": title,
        "type": shelf.type,
        "category": kit.category,
        "brand": line.brand,
        "price": round(round(shelf.usual_price * random.uniform(0.7, 1.4)) - 0.01, 2),
    }


def complement_types() -> dict[str, set[str]]:
    return {shelf.type: {other.type for other in kit.shelves} - {shelf.type} for kit in KITS for shelf in kit.shelves}
