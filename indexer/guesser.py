"""A type for a product that has none, from the words of the catalog."""

import polars as pl

from pcompanion.model.text import word_rows, words_of

NO_CLUE = "other"
HEAD_VOTES = 3
ENOUGH = 150  # thousandths of a product's votes


def _head(title: pl.Expr) -> pl.Expr:
    """The word that says what the thing is: the last real one before `with`, `for` or a comma."""
    named = title.str.replace(r"(?is)(,|\(| - | with | for ).*", "")
    return words_of(named).list.filter(pl.element().str.contains(r"^\p{L}{3,}$|^\p{Han}$")).list.last()


def _words(texts: pl.DataFrame, *columns: str) -> pl.DataFrame:
    heads = texts.select(head=_head(pl.col("title"))).with_row_index("row")
    words = word_rows(texts.select(columns)).join(heads, on="row")
    return words.select("row", "word", is_head=pl.col("word").eq_missing(pl.col("head")))


class TypeGuesser:
    """Takes the given type that a product's words point to; failing that, a word of its title names a new one.

    All sums are of whole numbers, so a guess does not depend on the catalog's order.
    """

    def __init__(self, texts: pl.DataFrame) -> None:
        """`texts` is the whole catalog, with a null type wherever it is to be inferred."""
        typed = texts.drop_nulls("type")
        self._pointers = (
            _words(typed, "title", "type", "category")
            .join(typed.select("type").with_row_index("row"), on="row")
            .group_by("word", "type")
            .len()
            .with_columns(share=1000 * pl.col("len").cast(pl.Int64) // (pl.col("len").sum().over("word") + 1))
            .filter(pl.col("share") >= ENOUGH // 2)
        )
        # A word makes a good type if many titles end in it, and few have it elsewhere.
        heads = pl.col("is_head").sum().cast(pl.Int64)
        self._nouns = _words(texts, "title").group_by("word").agg(merit=1000 * heads * heads // pl.len())

    def guess(self, texts: pl.DataFrame) -> pl.Series:
        votes = pl.when("is_head").then(HEAD_VOTES).otherwise(1)
        given = (
            _words(texts, "title", "category")
            .with_columns(votes=votes, all_votes=votes.sum().over("row"))
            .join(self._pointers, on="word")
            .group_by("row", "type")
            .agg(merit=(pl.col("votes") * pl.col("share")).sum() // pl.col("all_votes").first())
            .filter(pl.col("merit") >= ENOUGH)
        )
        nouns = (
            _words(texts, "title")
            .join(self._nouns, on="word", how="left")
            .select("row", type="word", merit=pl.col("merit").fill_null(0) + pl.col("is_head"))
            .filter(pl.col("merit") > 0)
        )
        guesses = pl.repeat(NO_CLUE, len(texts), eager=True)
        for options in (nouns, given):
            best = options.sort("row", -pl.col("merit"), "type").unique("row", keep="first", maintain_order=True)
            guesses = guesses.scatter(best["row"], best["type"])
        return guesses
