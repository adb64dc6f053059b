"""Checks of a stored model's tensors. The Numba kernels check no bounds, so a wrong shape must never reach them."""

from collections.abc import Mapping

import numpy as np
from xxhash import xxh3_64

from pcompanion.model.features import FEATURES
from pcompanion.model.text import DIMENSIONS

CHECKSUM = "checksum"

# Each tensor's type and shape. An axis with a name has the same size wherever the name occurs.
SCHEMA: dict[str, tuple[type[np.number], tuple[int | str, ...]]] = {
    "product2vec.words": (np.uint64, ("words",)),
    "product2vec.word_vectors": (np.floating, ("words", DIMENSIONS)),
    "product2vec.matrices": (np.floating, (3, DIMENSIONS, DIMENSIONS)),
    "product2vec.biases": (np.floating, (3, DIMENSIONS)),
    "dual.words": (np.uint64, ("dual words",)),
    "dual.word_vectors": (np.floating, ("dual words", 2, "dual dimensions")),
    "dual.ids": (np.uint64, ("ids",)),
    "dual.id_vectors": (np.floating, ("ids", 2, "dual dimensions")),
    "companion.types": (np.uint64, ("types",)),
    "companion.centres": (np.floating, ("types", DIMENSIONS)),
    "companion.as_query": (np.floating, ("types", "type dimensions")),
    "companion.as_complement": (np.floating, ("types", "type dimensions")),
    "companion.encoder": (np.floating, ("type dimensions", "encoder units")),
    "companion.encoder_bias": (np.floating, ("encoder units",)),
    "companion.decoder": (np.floating, ("encoder units", "type dimensions")),
    "companion.decoder_bias": (np.floating, ("type dimensions",)),
    "companion.projection": (np.floating, ("type dimensions", DIMENSIONS)),
    "companion.projection_bias": (np.floating, (DIMENSIONS,)),
    "companion.backward": (np.uint64, ("type pairs", 2)),
    "fusion.ranges": (np.float32, (2, FEATURES)),
    "fusion.linear": (np.float32, (FEATURES,)),
    "fusion.hidden": (np.float32, (FEATURES, "hidden units")),
    "fusion.hidden_bias": (np.float32, ("hidden units",)),
    "fusion.output": (np.float32, ("hidden units",)),
    "fusion.level": (np.float32, (1,)),
}
NONEMPTY_AXES = ("types", "type dimensions", "dual dimensions")


def compute_checksum(tensors: Mapping[str, np.ndarray]) -> np.ndarray:
    """XXH3 of the other tensors' names and bytes, in the order of the names. `format` selects the reader instead."""
    digest = xxh3_64()
    for name in sorted(tensors.keys() - {CHECKSUM, "format"}):
        digest.update(name.encode())
        digest.update(tensors[name].tobytes())
    return np.array([digest.intdigest()], np.uint64)


def verify_checksum(tensors: Mapping[str, np.ndarray]) -> None:
    """Raises ValueError on a mismatch. The models of release 0.1.0 have no checksum."""
    if CHECKSUM in tensors and not np.array_equal(tensors[CHECKSUM], compute_checksum(tensors)):
        raise ValueError("its tensors do not match its checksum")


def verify_tensors(tensors: Mapping[str, np.ndarray]) -> None:
    """Raises KeyError for a missing tensor, and ValueError for one that contradicts `SCHEMA` or is not finite."""
    axis_sizes: dict[str, int] = {}
    for name, (expected_type, axes) in SCHEMA.items():
        tensor = tensors[name]
        if not np.issubdtype(tensor.dtype, expected_type):
            raise ValueError(f"the tensor {name!r} has type {tensor.dtype}, expected {expected_type.__name__}")
        if tensor.ndim != len(axes):
            raise ValueError(f"the tensor {name!r} has shape {tensor.shape}, expected {len(axes)} axes")
        expected_shape = tuple(
            axis_sizes.setdefault(axis, size) if isinstance(axis, str) else axis
            for axis, size in zip(axes, tensor.shape, strict=True)
        )
        if tensor.shape != expected_shape:
            raise ValueError(f"the tensor {name!r} has shape {tensor.shape}, expected {expected_shape}")
        if not np.isfinite(tensor).all():
            raise ValueError(f"the tensor {name!r} has values that are not finite")
    for axis in NONEMPTY_AXES:
        if not axis_sizes[axis]:
            raise ValueError(f"its tensors have no {axis}")
