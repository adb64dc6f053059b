"""Gives a share of a list's places to promising products that have not sold yet, so that they can."""

import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.compiled import compiled
from pcompanion.indexer.picks import Picks, Scored

# The least share of the score of the entry whose place it takes. Where all entries are often bought with the query, no
# newcomer comes near them, so little is asked of one that is much like them.
PROMISING, PROMISING_HEIR = 0.25, 0.002


def places_for(hashes: np.ndarray, share: float, length: int) -> np.ndarray:
    """For each query. A fraction of a place goes to that fraction of the lists, drawn by the query's hash."""
    return np.floor(share * length + (hashes % 1024) / 1024).astype(np.int64)


@compiled
def make_room(picks: Picks, scored: Scored, is_unsold: np.ndarray, is_heir: np.ndarray, places: np.ndarray) -> None:
    """Each newcomer that a full list lacks goes to its end, and the last entry that has sold makes way."""
    length = picks.rows.shape[1]
    for query in range(len(places)):
        rows, scores = picks.rows[query], picks.scores[query]
        while rows[-1] != NONE and is_unsold[rows].sum() < min(places[query], length - 1):
            last, best = length - 1, -1
            while is_unsold[rows[last]]:
                last -= 1
            for row in range(scored.starts[query], scored.starts[query + 1]):
                least = (PROMISING_HEIR if is_heir[row] else PROMISING) * scores[last]
                if is_unsold[row] and scored.scores[row] >= least and not (rows == row).any():
                    gain = 1.0 if best < 0 else scored.scores[row] - scored.scores[best]
                    if gain > 0 or (gain == 0 and scored.hashes[row] < scored.hashes[best]):
                        best = row
            if best < 0 or last == 0:
                break
            for place in range(last, length - 1):
                rows[place], scores[place] = rows[place + 1], scores[place + 1]
            rows[-1], scores[-1] = best, min(scored.scores[best], scores[-2])
