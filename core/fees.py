"""Names of order lines that are no goods: shipping, fees, tips, discounts and gift cards.

The whole name must fit, so that a shipping box, a tip jar and a gift card holder stay products.
"""

import re
from functools import lru_cache

_SPEED = "standard|express|expedited|priority|economy|free|flat|rate|next|same|day|overnight|local|home|international"
_SPEED += "|domestic|extra|additional|return|ground|online|web|dotcom"
_SHIPPING = "shipping|postage|delivery|carriage|freight|handling|p ?& ?p|s ?& ?h"
_COST = "fees?|charges?|costs?|protection|insurance|upgrade"
_CHARGED_FOR = "bank|service|packing|packaging|package|card|handling|cover|credit card|cod|order|small order"
_ALONE = (
    "tip|gratuity|trinkgeld|pourboire|propina|discount|coupon|rabatt|remise|descuento|sconto|korting|adjustment|"
    "rounding|tax|sales tax|vat|manual|ship|custom amount|pfand|porto|livraison|env[ií]o|frete|spedizione"
)
_GIFT_CARD = (
    "e?-?gift ?(?:card|voucher|certificate)s?|(?:geschenk)?gutschein|carte[- ]cadeau|tarjeta (?:de )?regalo|cadeaubon"
)
_POSTAGE = (
    rf"(?:(?:{_SPEED})[ -]){{0,3}}(?:shipping|postage|(?:{_SHIPPING}) (?:{_COST}))"
    r"|versand(?:kosten)?|frais de (?:port|livraison)|gastos de env[ií]o|spese di spedizione|verzendkosten"
)
# Unlike the words that must stand alone, these may go on, as with a carrier or a value.
_OPENING = (
    rf"{_POSTAGE}|(?:{_CHARGED_FOR}) (?:charges?|protection)"
    rf"|(?:\S+ ){{0,3}}(?:fees?|surcharge|(?:package|shipping) protection)|(?:\S+ ){{0,4}}(?:{_GIFT_CARD})"
)
_AMOUNT = r"(?:[$€£¥] ?\d[\d.,]*|\d[\d.,]* ?(?:[$€£¥%]|usd|eur|gbp))"
_BEFORE, _AFTER = f"(?:{_AMOUNT} )?", rf"(?: (?:- |\()?{_AMOUNT}\)?)?"
_FEE = re.compile(
    rf"{_BEFORE}(?:(?:{_OPENING})(?: ?[-:] .*| ?\(.*\)| \d+)?|{_ALONE}"
    rf"|(?:(?:{_SPEED})[ -]){{0,3}}(?:{_SHIPPING})(?: (?:and|&) (?:handling|packing|packaging))?){_AFTER}"
)
_NEVER_GOODS = re.compile(rf"{_BEFORE}(?:{_POSTAGE}|{_GIFT_CARD}){_AFTER}")
# Words of the types and categories under which shops file their fees, or anything at all.
_NO_GOODS = re.compile(
    rf"(?:{_SHIPPING}|{_COST}|{_ALONE}|{_GIFT_CARD}|gift|card|certificate|voucher|surcharge|gratuities|payment|deposit"
    "|promotion|logistics|service|expense|other|misc|miscellaneous|general|default|extra|all|none|uncategori[sz]ed"
    "|non|stock|inventory|item|product|simple|virtual|consu|consumable|saleable|pos|and"
    "|sonstiges?|gebühr(?:en)?|dienstleistung(?:en)?|divers|frais|autre|otro|vario|servicio|altro|outro|overig)(?:e?s)?"
)
_LONGEST = 120


@lru_cache(131_072)
def is_fee(name: str, kind: str | None = None, is_shipped: bool = False) -> bool:
    """`kind` is its type, or else its category. One such as `cue tips` shows that a `Tip` is goods after all."""
    if len(name) > _LONGEST or not _FEE.fullmatch(name := " ".join(name.lower().split())):
        return False
    return bool(_NEVER_GOODS.fullmatch(name)) or not (is_shipped or (kind and _names_goods(kind)))


def _names_goods(kind: str) -> bool:
    leaf = kind.rpartition(">")[2].strip()
    return not (is_fee(leaf) or all(map(_NO_GOODS.fullmatch, re.findall(r"[^\W\d_]+", leaf.lower()))))
