"""Models with valid shapes and random weights, which need no training."""

import numpy as np

from pcompanion.model.card import UNTRAINED, Card
from pcompanion.model.fusion import untrained_fusion
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import CompanionWeights, DualWeights, Model, Product2vecWeights


def make_model(byte_count, name, parent=UNTRAINED):
    """Its word vectors take about `byte_count` bytes."""
    random = np.random.default_rng(byte_count)

    def draw_weights(*shape):
        return random.normal(0, 0.1, shape).astype(np.float32)

    words = np.arange(max(byte_count // (4 * DIMENSIONS), 1), dtype=np.uint64)
    hashes = np.arange(2, dtype=np.uint64)
    product2vec = Product2vecWeights(
        words,
        draw_weights(len(words), DIMENSIONS),
        draw_weights(3, DIMENSIONS, DIMENSIONS),
        draw_weights(3, DIMENSIONS),
    )
    dual = DualWeights(
        hashes, draw_weights(2, 2, 8).astype(np.float16), hashes, draw_weights(2, 2, 8).astype(np.float16)
    )
    companion = CompanionWeights(
        types=hashes,
        centres=draw_weights(2, DIMENSIONS),
        as_query=draw_weights(2, 64),
        as_complement=draw_weights(2, 64),
        encoder=draw_weights(64, 32),
        encoder_bias=draw_weights(32),
        decoder=draw_weights(32, 64),
        decoder_bias=draw_weights(64),
        projection=draw_weights(64, DIMENSIONS),
        projection_bias=draw_weights(DIMENSIONS),
        backward=np.empty((0, 2), np.uint64),
    )
    return Model(Card(name, parent, embedding=name), product2vec, dual, companion, untrained_fusion())
