"""A shop of orders and a few views, whose complements, substitutes and one-way pairs are known."""

from random import Random

from shops import NOON, event

# What shoppers add to a product of each type. Nobody adds a phone to a case, or a printer to ink.
ADDED = {
    "phones": ["cases"],
    "cases": ["straps"],
    "straps": ["cases"],
    "printers": ["inks"],
    "inks": ["papers"],
    "papers": ["inks"],
    "teas": ["biscuits"],
    "coffees": ["biscuits"],
    "biscuits": ["teas", "coffees"],
    "pastas": ["sauces"],
    "sauces": ["pastas"],
}
MAIN_OF = {"cases": "phones", "inks": "printers"}
RIVAL = {"teas": "coffees", "coffees": "teas"}  # viewed together, and never bought together
BRANDS = ["Alder", "Birch", "Cedar", "Dogwood"]


def planted_shop(has_times, has_prices, seed=0):
    random = Random(seed)
    shelves = {
        type_: [
            {
                "item_id": f"{random.getrandbits(32):08x}",
                "title": f"{brand} {type_[:-1]} {random.getrandbits(16):x}",
                "type": type_,
                "price": (300.0 if type_ in MAIN_OF.values() else 10.0) if has_prices else None,
            }
            for brand in BRANDS * 3
        ]
        for type_ in ADDED
    }
    events = []
    for number in range(4000):
        [type_] = random.choices(list(ADDED), [0.4 if type_ in MAIN_OF.values() else 1 for type_ in ADDED])
        basket, at = [random.choice(shelves[type_])], NOON + 600 * number
        compared = [*basket, random.choice(shelves[RIVAL.get(type_, type_)])]
        if random.random() < 0.8:
            basket.append(random.choice(shelves[random.choice(ADDED[type_])]))
        if random.random() < 0.05:
            basket.append(random.choice(shelves[random.choice(["pastas", "papers", "straps"])]))
        events += [event("view", one["item_id"], str(number), at) for one in compared]
        events += [
            event("purchase", one["item_id"], str(number), at + 9 + n * has_times) for n, one in enumerate(basket)
        ]
    return [product for shelf in shelves.values() for product in shelf], events
