"""A model as plain arrays: all that serving needs, without torch. Equations are those of the P-Companion paper."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

import msgspec
import numpy as np
import safetensors.numpy

from pcompanion.core.arrays import NONE, rows_in
from pcompanion.core.errors import DamagedModelError
from pcompanion.core.migrations import StoredFormat
from pcompanion.model.card import UNTRAINED, Card
from pcompanion.model.fusion import FusionWeights, untrained_fusion
from pcompanion.model.tensor_checks import CHECKSUM, compute_checksum, verify_checksum, verify_tensors
from pcompanion.model.text import Bags, word_directions

Tensors = dict[str, np.ndarray]

MODEL_FORMAT = StoredFormat[Callable[[Tensors], Tensors]]("model", 2)
GRID = 256
BOUNDARY, MARGIN = 1.0, 1.0  # the paper's λ and ε: within λ of each other, two things go together


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def on_grid(vectors: np.ndarray) -> np.ndarray:
    """Multiples of 1/256, whose distances are exact in float32: a search then gives the same answer in any batch."""
    return (np.rint(vectors * GRID) / GRID).astype(np.float32)


def in_steps(vectors: np.ndarray, kind: type[np.signedinteger]) -> np.ndarray:
    """Vectors on the grid as whole numbers, which take less memory, and so less time to fetch."""
    return (vectors * GRID).clip(-np.iinfo(kind).max, np.iinfo(kind).max).astype(kind)


def as_floats(steps: np.ndarray) -> np.ndarray:
    return np.multiply(steps, 1 / GRID, dtype=np.float32)


@dataclass(frozen=True)
class Product2vecWeights:
    words: np.ndarray  # sorted hashes
    word_vectors: np.ndarray
    matrices: np.ndarray  # W1 to W3 of equation 1, with the batch normalisation folded in
    biases: np.ndarray

    def forward(self, features: np.ndarray) -> np.ndarray:
        """Equation 1, added to its input so that words unseen in training still tell products apart."""
        hidden = np.tanh(np.tanh(features @ self.matrices[0] + self.biases[0]) @ self.matrices[1] + self.biases[1])
        return unit(features + hidden @ self.matrices[2] + self.biases[2])


def embed(bags: Bags, weights: Product2vecWeights | None) -> np.ndarray:
    """Products' vectors from their text alone. Without weights it is a fixed projection of the words."""
    vectors = word_directions(bags.words)
    if weights is None:
        return on_grid(unit(bags.matrix @ vectors))
    rows = rows_in(weights.words, bags.words)
    vectors[rows != NONE] = weights.word_vectors[rows[rows != NONE]]
    return on_grid(weights.forward(unit(bags.matrix @ vectors)))


@dataclass(frozen=True)
class DualWeights:
    """Each word and each product that sold enough has two vectors: IN, as a query, and OUT, as a complement."""

    words: np.ndarray  # sorted hashes
    word_vectors: np.ndarray
    ids: np.ndarray  # sorted hashes
    id_vectors: np.ndarray

    def embed(self, bags: Bags, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These products' two vectors, and whether training saw them. One that it did not see has only its words."""
        shape = self.word_vectors.shape[1:]
        words, own = rows_in(self.words, bags.words), rows_in(self.ids, ids)
        known = self.word_vectors[words[words != NONE]].astype(np.float64).reshape(-1, np.prod(shape))
        vectors = (bags.evened()[:, np.flatnonzero(words != NONE)] @ known).reshape(-1, *shape)
        vectors[own != NONE] += self.id_vectors[own[own != NONE]]
        return on_grid(vectors), own != NONE


@dataclass(frozen=True)
class CompanionWeights:
    """Type transition and item projection. Both act on the query, so new ones need no new index."""

    types: np.ndarray  # the sorted hashes of their names; the next three have a row for each
    centres: np.ndarray  # each type's mean product vector, by which an unknown type finds its nearest known one
    as_query: np.ndarray  # φ
    as_complement: np.ndarray  # φᶜ
    encoder: np.ndarray  # W4
    encoder_bias: np.ndarray
    decoder: np.ndarray  # W5
    decoder_bias: np.ndarray
    projection: np.ndarray  # W6
    projection_bias: np.ndarray
    backward: np.ndarray  # rows of two types' hashes: the first goes with the second, but not the second with it

    def complementary_bases(self) -> np.ndarray:
        """Equations 4 and 5: for each type, the point near which its complementary types lie."""
        return np.maximum(self.as_query @ self.encoder + self.encoder_bias, 0) @ self.decoder + self.decoder_bias

    def projectors(self) -> np.ndarray:
        """Equation 7: for each type, what a query's vector is multiplied by to land among that type's products."""
        return self.as_complement @ self.projection + self.projection_bias


_PARTS = {
    "product2vec": Product2vecWeights,
    "dual": DualWeights,
    "companion": CompanionWeights,
    "fusion": FusionWeights,
}


@dataclass(frozen=True)
class Model:
    card: Card = field(default_factory=Card)
    product2vec: Product2vecWeights | None = None
    dual: DualWeights | None = None
    companion: CompanionWeights | None = None
    fusion: FusionWeights = field(default_factory=untrained_fusion)

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {name: part for name in _PARTS if (part := getattr(self, name))}
        return {f"{name}.{one.name}": getattr(part, one.name) for name, part in parts.items() for one in fields(part)}

    def to_bytes(self) -> bytes:
        card = np.frombuffer(msgspec.json.encode(self.card), np.uint8)
        arrays = self.arrays() | {"format": np.array([MODEL_FORMAT.version]), "card": card}
        arrays[CHECKSUM] = compute_checksum(arrays)
        return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes, model_name: str = "from training") -> Model:
        """Raises DamagedModelError, naming `model_name`, unless `data` is a whole model that is safe to score with."""
        try:
            tensors = _load_tensors(data, model_name)
            card = msgspec.json.decode(tensors["card"].tobytes(), type=Card)
            if card.name == UNTRAINED:
                return cls()
            verify_tensors(tensors)
        except KeyError as error:
            raise DamagedModelError(model_name, f"the tensor {error} is missing") from error
        except msgspec.DecodeError as error:
            raise DamagedModelError(model_name, f"its card is invalid: {error}") from error
        except (safetensors.SafetensorError, ValueError) as error:
            raise DamagedModelError(model_name, str(error)) from error
        parts = {name: kind(*(tensors[f"{name}.{one.name}"] for one in fields(kind))) for name, kind in _PARTS.items()}
        return cls(card, **parts)


def _load_tensors(data: bytes, model_name: str) -> Tensors:
    """Return the tensors of `data`, migrated to the current format."""
    tensors = {name: array.copy() for name, array in safetensors.numpy.load(data).items()}
    verify_checksum(tensors)
    if tensors["format"].shape != (1,) or tensors["format"].dtype.kind != "i":
        raise ValueError("the tensor 'format' is not one integer")
    for migrate, _ in MODEL_FORMAT.plan_migration(int(tensors["format"][0]), f"The model {model_name}"):
        tensors = migrate(tensors)
    return tensors
