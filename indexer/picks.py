"""From scored candidates to a list that is varied: by a discount on repeats, or by taking types in turn."""

from typing import NamedTuple

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE
from pcompanion.core.compiled import compiled, inlined
from pcompanion.indexer.lookalikes import MARKS, NEAR_COPY, PHRASES, SLOTS, WORDS, Terms, are_near_copies, mark, overlap

# An entry crowds later ones of its kind: its near-copies by 1, the others by less. Four tenths of a list may be so
# crowded for nothing, since shoppers do buy several colours. Each further tenth leaves this much of a score.
SAME_KIND, FREE_SHARE, LEFT_BY_CROWD = 0.5, 0.4, 0.5
SIBLING = 0.5  # times as much, for products of the query's own kind that shoppers do buy with it
FULL_SHARE, LEFT_WHEN_FULL = 0.9, 0.1  # even those should not be all of a list


class Scored(NamedTuple):
    """A row for each candidate. One with the score 0 is never picked."""

    starts: np.ndarray  # query q has the rows from starts[q] to starts[q + 1]
    targets: np.ndarray
    scores: np.ndarray
    hashes: np.ndarray
    types: np.ndarray
    is_inferred: np.ndarray  # its type


class Picks(NamedTuple):
    """A row for each query, best first."""

    rows: np.ndarray  # of the candidates, padded with NONE
    scores: np.ndarray


def varied(scored: Scored, is_sibling: np.ndarray, terms: Terms, length: int) -> Picks:
    picks = _no_picks(scored, length)
    _pick(picks, scored, np.where(is_sibling, SIBLING, 1), terms)
    return picks


def interleaved(scored: Scored, may_lead: np.ndarray, count: int, length: int) -> Picks:
    """The best of each of the `count` best types that `may_lead`, then the second of each, and so on.

    Where those types run out, others fill the list.
    """
    queries, place = np.repeat(np.arange(len(scored.starts) - 1), np.diff(scored.starts)), pl.int_range(pl.len())
    columns = {"score": scored.scores, "hash": scored.hashes, "type": scored.types, "may_lead": may_lead}
    chosen = (
        pl.DataFrame({"query": queries, **columns})
        .with_row_index("row")
        .filter(pl.col("score") > 0)
        .sort("query", "may_lead", "score", "hash", descending=[False, True, True, False])
        .with_columns(rank=place.over("query"), round=place.over("query", "type"))
        .with_columns(turn=pl.col("rank").min().over("query", "type"))
        .with_columns(pl.col("turn").rank("dense").over("query"))
        .with_columns(round=pl.when(pl.col("may_lead") & (pl.col("turn") <= count)).then("round"))
        .sort("query", "round", pl.when(pl.col("round").is_null()).then("rank").otherwise("turn"), nulls_last=True)
        .with_columns(place=place.over("query"), score=pl.col("score").cum_min().over("query"))
        .filter(pl.col("place") < length)
    )
    picks, cells = _no_picks(scored, length), (chosen["query"].to_numpy(), chosen["place"].to_numpy())
    picks.rows[cells], picks.scores[cells] = chosen["row"].to_numpy(), chosen["score"].to_numpy()
    return picks


def _no_picks(scored: Scored, length: int) -> Picks:
    shape = len(scored.starts) - 1, length
    return Picks(np.full(shape, NONE, np.int32), np.zeros(shape))


@compiled
def _pick(picks: Picks, scored: Scored, bulks: np.ndarray, terms: Terms) -> None:
    """Discounts only grow, so a candidate is compared with the entries so far only when it seems to be the best."""
    starts, _, scores, hashes, _, _ = scored
    left, compared, length = scores.copy(), np.zeros(len(scores), np.int64), picks.rows.shape[1]
    marks = np.zeros(MARKS, np.bool_)
    for query in range(len(starts) - 1):
        place, start, end = 0, starts[query], starts[query + 1]
        while place < min(length, end - start):
            best = start + _best(left[start:end], hashes[start:end])
            if left[best] <= 0:
                break
            if compared[best] < place:
                share = _left_by(picks.rows[query, :place], best, bulks[best], max(length, 10), scored, terms, marks)
                is_unchanged = scores[best] * share == left[best]
                left[best], compared[best] = scores[best] * share, place
                if not is_unchanged:
                    continue
            picks.rows[query, place], picks.scores[query, place], left[best] = best, left[best], 0
            place += 1


@inlined
def _best(scores: np.ndarray, hashes: np.ndarray) -> int:
    best, highest = 0, scores[0]
    for row in range(len(scores)):
        if scores[row] >= highest and (scores[row] > highest or hashes[row] < hashes[best]):
            best, highest = row, scores[row]
    return best


@inlined
def _left_by(
    entries: np.ndarray, row: int, bulk: float, length: int, scored: Scored, terms: Terms, marks: np.ndarray
) -> float:
    """The share of its score that a candidate keeps after these entries."""
    if len(entries) <= FREE_SHARE * length:
        return 1.0
    numbers, item, crowd, kin = terms.numbers, scored.targets[row], 0.0, 0
    mark(terms, marks, item, True)
    for entry in entries:
        other = scored.targets[entry]
        words = overlap(terms, marks, item, other, WORDS, PHRASES)
        is_copy = words >= NEAR_COPY and are_near_copies(words, overlap(terms, marks, item, other, PHRASES, SLOTS))
        # An inferred type is the title's last noun, but "Wall art, …" names its kind first.
        starts_alike = scored.is_inferred[row] and numbers[item, PHRASES] == numbers[other, PHRASES] != NONE
        if scored.types[entry] == scored.types[row] or is_copy or starts_alike:
            crowd += bulk * (SAME_KIND + (1 - SAME_KIND) * min(words / NEAR_COPY, 1) ** 2)
            kin += 1
    mark(terms, marks, item, False)
    share = LEFT_BY_CROWD ** (10 * max(crowd / length - FREE_SHARE, 0))
    return share * LEFT_WHEN_FULL if kin >= FULL_SHARE * length else share
