"""A small garden shop, as Shopify exports it and sends it."""

from reading import table

OLD_HEADER = (
    "Handle|Title|Body (HTML)|Vendor|Product Category|Type|Tags|Published|Option1 Value|Variant SKU|"
    "Variant Inventory Tracker|Variant Inventory Qty|Variant Inventory Policy|Variant Price|Image Src|Gift Card|Status"
)
NEW_HEADER = (
    "URL handle|Title|Description|Vendor|Product category|Type|Tags|Published on online store|Option1 value|SKU|"
    "Inventory tracker|Inventory quantity|Continue selling when out of stock|Price|Product image URL|Gift card|Status"
)
PRODUCTS = [
    'hose|Hose|<p>Long,\n"green"</p>|Fern|Garden > Watering > Hoses|||true|10 m|'
    "H10|shopify|0|deny|19.50|a.jpg|false|active",
    "hose||||||||20 m|H20|shopify|4|deny|29.50|||",
    "hose||||||||||||||b.jpg||",
    "nozzle|Fern - Nozzle - Brass||Fern|Garden > Watering||new, Type_Nozzles|true|"
    "Default Title|'007|shopify|0|continue|6.00||false|active",
    "old-seeds|Seed mix||Fern||Seeds||false|Default Title|SEED||0|deny|2.00||false|draft",
    "seeds|Herb seeds||Fern||Seeds||true|Default Title|SEED||0|deny|3.00||false|active",
    "gloves|Gloves||Fern|Garden|||true|S||shopify|3|deny|8.00||false|active",
    "gloves||||||||M||shopify|0|deny|8.00|||",
    "rake|Rake||Fern||Rakes||true|Default Title|R1|shopify|0|deny|12.00||false|active",
    "present|Fern present||Fern||||true|10|G10||0|deny|10.00||true|active",
]
ORDER_HEADER = (
    "Name|Email|Financial Status|Created at|Lineitem quantity|Lineitem name|Lineitem sku|"
    "Lineitem requires shipping|Cancelled at|Vendor|Id"
)
AT = "2026-03-14 10:00:00 -0400"
ORDERS = [
    f"#1|a@example.com|paid|{AT}|1|Hose - 10 m|H10|true||Fern|501",
    f"#1|||{AT}|1|Fern - Nozzle - Brass|007|true||Fern|",
    f"#1|||{AT}|1|Tip||false|||",
    f"#2|b@example.com|partially_refunded|{AT}|2|Hose - 50 m|H50|true||Fern|502",
    f"#2|b@example.com||{AT}|1|Fern - Nozzle - Brass||true||Fern|",
    f"#2|b@example.com||{AT}|1|Gloves - M||true||Fern|",
    f"#3||paid|{AT}|1|Seed mix|SEED|true||Fern|503",
    f"#3|||{AT}|1|Herb seeds|SEED|true||Fern|",
    f"#3|||{AT}|1|Engraving||false|||",
    f"#4|c@example.com|refunded|{AT}|1|Rake|R1|true||Fern|504",
    f"#4|c@example.com||{AT}|1|Gloves - S||true||Fern|",
    f"#5|d@example.com|paid|{AT}|1|Rake|R1|true|{AT}|Fern|505",
    f"#5|d@example.com||{AT}|1|Hose - 20 m|H20|true||Fern|",
]
PAIRS = {("hose", "nozzle"): 2, ("gloves", "hose"): 1, ("gloves", "nozzle"): 1, ("old-seeds", "seeds"): 1}
ON_SALE = {"hose", "nozzle", "seeds", "gloves"}

HOSE = {"name": "Hose - 10 m", "title": "Hose", "sku": "H10", "product_id": 2**53 + 1, "variant_id": 11, "quantity": 1}
NOZZLE = {
    "name": "Fern - Nozzle - Brass",
    "title": "Fern - Nozzle - Brass",
    "sku": "007",
    "product_id": 20,
    "quantity": 1,
}
FIRST_ORDER = {
    "id": 501,
    "name": "#1",
    "email": "A@example.com",
    "created_at": "2026-03-14T10:00:00-04:00",
    "financial_status": "paid",
    "line_items": [HOSE, NOZZLE, {"name": "Fern present - 10", "product_id": 30, "gift_card": True}],
}


def refund(*lines):
    items = [{"quantity": 1, "line_item": line} for line in lines]
    return {"id": 9, "order_id": 501, "user_id": 77, "created_at": "2026-03-20T09:00:00Z", "refund_line_items": items}


def exports(folder, header=OLD_HEADER):
    return table(folder / "products.csv", header, *PRODUCTS), table(folder / "orders.csv", ORDER_HEADER, *ORDERS)
