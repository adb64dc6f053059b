"""What the fusion knows of a candidate, and which part of the model tells it so. docs/model.md defines them."""

from enum import IntFlag

(
    OWN_SHARE,
    OWN_COUNT,
    COUNT_SHARE,
    REVERSE_SHARE,
    LIFT,
    VIEW_COUNT,
    VIEW_SHARE,
    AFTER_VIEW_SHARE,
    CART_SHARE,
    BORROWED,
    INHERITED,
    LIKENESS,
    WORDS,
    PHRASES,
    FIRST_WORD,
    BRAND,
    CATEGORY,
    SAME_TYPE,
    UNBOUGHT_COPY,
    ID_GAP,
    PRICE_GAP,
    DUAL,
    COMPANY_DUAL,
    TYPE_DISTANCE,
    ITEM_DISTANCE,
    TARGET_STANDING,
) = range(26)

# A product's standing. The candidate's follows the features above, and the start of the query's follows that.
SALES, COMPANY, UNSOLD, VIEWS, UNSOLD_NEARBY, SMALL_BASKETS, CARTS, PRICE, TREND_NEARBY, TRENDS = range(10)
PURCHASE_TRENDS, VIEW_TRENDS, CART_TRENDS = 4, 3, 1
STANDING, OF_QUERY = TRENDS + PURCHASE_TRENDS + VIEW_TRENDS + CART_TRENDS, CARTS
QUERY_STANDING = TARGET_STANDING + STANDING
FEATURES = QUERY_STANDING + OF_QUERY


class Part(IntFlag):
    """A source of candidates and of features."""

    COUNTS = 1
    BROWSING = 2
    PRODUCT2VEC = 4
    TITLES = 8
    IDS_AND_PRICES = 16
    DUAL_EMBEDDINGS = 32
    TYPE_TRANSITION = 64
    PROJECTION = 128
    TRENDS = 256
    BEST_SELLERS = 512


NO_PART = Part(0)


def _standing(*fields: int) -> list[int]:
    return [TARGET_STANDING + one for one in fields] + [QUERY_STANDING + one for one in fields if one < OF_QUERY]


_FEATURES_OF = {
    Part.COUNTS: [OWN_SHARE, OWN_COUNT, COUNT_SHARE, REVERSE_SHARE, LIFT],
    Part.BROWSING: [
        *(VIEW_COUNT, VIEW_SHARE, AFTER_VIEW_SHARE, CART_SHARE),
        *_standing(VIEWS, CARTS, *range(TRENDS + PURCHASE_TRENDS, STANDING)),
    ],
    Part.PRODUCT2VEC: [BORROWED, INHERITED, LIKENESS],
    Part.TITLES: [WORDS, PHRASES, FIRST_WORD, BRAND, CATEGORY, UNBOUGHT_COPY],
    Part.IDS_AND_PRICES: [ID_GAP, PRICE_GAP, *_standing(PRICE, UNSOLD_NEARBY, TREND_NEARBY)],
    Part.DUAL_EMBEDDINGS: [DUAL, COMPANY_DUAL],
    Part.TYPE_TRANSITION: [TYPE_DISTANCE],
    Part.PROJECTION: [ITEM_DISTANCE],
    Part.TRENDS: _standing(TREND_NEARBY, *range(TRENDS, STANDING)),
}


def features_of(parts: Part) -> list[int]:
    return [feature for part in parts for feature in _FEATURES_OF.get(part, ())]
