"""The one ranker over all sources' candidates: a linear model plus a small network, as arrays."""

from dataclasses import dataclass

import numpy as np

from pcompanion.core.compiled import fused
from pcompanion.model import features as f

HIDDEN = 32
BLOCK = 128  # candidates that are scored side by side

assert f.FEATURES % 4 == 0  # `_logarithms` takes four at a time, and checks no bounds

# Before training, a pair's own purchases come first, by significance, and best sellers only fill what is left.
# Training starts here, and stays near where baskets are few.
PRIOR = np.zeros(f.FEATURES, np.float32)
PRIOR[[f.OWN_SHARE, f.OWN_COUNT, f.REVERSE_SHARE, f.CART_SHARE]] = 0.3, 0.5, 0.05, 0.05
PRIOR[[f.BORROWED, f.INHERITED, f.VIEW_COUNT, f.DUAL, f.TYPE_DISTANCE]] = 0.15, 0.1, 0.05, 0.3, -0.2
PRIOR[[f.WORDS, f.PHRASES, f.BRAND, f.ID_GAP, f.SAME_TYPE, f.UNBOUGHT_COPY]] = 1.0, 0.5, 0.08, -0.03, -0.3, -1.0
PRIOR[[f.TARGET_STANDING + f.SALES, f.TARGET_STANDING + f.TRENDS, f.TARGET_STANDING + f.TRENDS + 2]] = 0.15, 0.2, 0.2
PRIOR_LEVEL = -7.0


@dataclass(frozen=True)
class FusionWeights:
    ranges: np.ndarray  # the least and the greatest value of each feature in training; beyond them it knows nothing
    linear: np.ndarray
    hidden: np.ndarray  # a row for each feature
    hidden_bias: np.ndarray
    output: np.ndarray
    level: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        """The worth that each candidate is expected to bring in one basket of its query."""
        columns, weights = np.ascontiguousarray(features.T), (self.linear, self.hidden, self.hidden_bias, self.output)
        return np.exp(_logarithms(columns, self.ranges, *weights, self.level[0]).clip(-50, 20), dtype=np.float64)


def untrained_fusion(linear: np.ndarray = PRIOR) -> FusionWeights:
    ranges = np.repeat(np.array([[-1e30], [1e30]], np.float32), f.FEATURES, axis=1)
    hidden, nothing = np.zeros((f.FEATURES, 0), np.float32), np.zeros(0, np.float32)
    return FusionWeights(ranges, linear.copy(), hidden, nothing, nothing, np.array([PRIOR_LEVEL], np.float32))


@fused
def _logarithms(
    columns: np.ndarray,
    ranges: np.ndarray,
    linear: np.ndarray,
    hidden: np.ndarray,
    hidden_bias: np.ndarray,
    output: np.ndarray,
    level: np.float32,
) -> np.ndarray:
    """Always in whole blocks: a matrix product would round a candidate differently in another batch."""
    found, block = np.empty(columns.shape[1], np.float32), np.zeros((f.FEATURES, BLOCK), np.float32)
    totals, sums = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    for start in range(0, len(found), BLOCK):
        size, totals[:] = min(BLOCK, len(found) - start), level
        for feature in range(f.FEATURES):
            least, greatest, weight = ranges[0, feature], ranges[1, feature], linear[feature]
            column = columns[feature, start:]
            for row in range(size):
                block[feature, row] = min(max(column[row], least), greatest)
            for row in range(BLOCK):
                totals[row] += block[feature, row] * weight
        for unit in range(len(output)):
            sums[:], weight = hidden_bias[unit], output[unit]
            for n in range(0, f.FEATURES, 4):  # four at a time, since storing the sums costs more than multiplying
                a, b, c, d = hidden[n, unit], hidden[n + 1, unit], hidden[n + 2, unit], hidden[n + 3, unit]
                for row in range(BLOCK):
                    two = sums[row] + a * block[n, row] + b * block[n + 1, row]
                    sums[row] = two + c * block[n + 2, row] + d * block[n + 3, row]
            for row in range(BLOCK):
                totals[row] += max(sums[row], np.float32(0)) * weight
        for row in range(size):
            found[start + row] = totals[row]
    return found
