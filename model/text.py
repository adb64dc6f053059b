"""A product's catalog text as features. They need no download and no training."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pcompanion.core.hashing import stable_hashes
from pcompanion.core.items import once_each

DIMENSIONS = 128
# Scripts without spaces give a word for each character.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\w--[_\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]+"


def words_of(text: pl.Expr) -> pl.Expr:
    """Lower-case words, with a plural's s dropped so that `rackets` meets `racket`."""
    plain = text.str.replace_all("[™℠]", " ").str.normalize("NFKC").str.to_lowercase()  # NFKC makes letters of them
    singular = plain.str.replace_all(r"(\p{L}{2}[\p{L}--s])s\b", "${1}")
    return singular.str.extract_all(_WORD)


def word_rows(texts: pl.DataFrame) -> pl.DataFrame:
    """`row` and `word`, once for each distinct word in any column of `texts`."""
    words = texts.select(word=words_of(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).list.unique())
    return words.with_row_index("row").explode("word").drop_nulls()


@dataclass(frozen=True)
class Bags:
    words: np.ndarray  # sorted hashes
    matrix: csr_array  # a row for each product and a column for each word

    def word_vectors(self) -> np.ndarray:
        """Fixed directions, the longer the rarer the word. One that a single product has would be of length 1."""
        products = self.matrix.shape[0]
        return (
            word_directions(self.words) * (np.log1p(products / self.matrix.sum(axis=0)) / np.log1p(products))[:, None]
        )

    def text_vectors(self) -> np.ndarray:
        vectors = self.matrix.astype(np.float32) @ self.word_vectors().astype(np.float32)
        vectors /= np.maximum(np.sqrt(np.einsum("pd,pd->p", vectors, vectors)), 1e-9)[:, None]
        return vectors

    def evened(self) -> csr_array:
        """With rows of length 1, so that a long title weighs no more than a short one."""
        return csr_array(self.matrix * np.maximum(self.matrix.sum(axis=1), 1)[:, None] ** -0.5)


def bags_of_words(texts: pl.DataFrame) -> Bags:
    found = word_rows(texts)
    words, columns = np.unique(once_each(found["word"], stable_hashes, 0), return_inverse=True)
    matrix = csr_array((np.ones(len(found)), (found["row"].to_numpy(), columns)), shape=(len(texts), len(words)))
    return Bags(words, matrix)


def word_directions(words: np.ndarray) -> np.ndarray:
    """A fixed unit vector for each word, from the bits of two hashes: different words are nearly orthogonal."""
    bits = np.column_stack([words, stable_hashes(map(str, words.tolist()))]).astype("<u8").view(np.uint8)
    return (np.unpackbits(bits, axis=1) * 2.0 - 1) / np.sqrt(DIMENSIONS)
