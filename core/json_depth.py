"""The limit on JSON nesting. Decoders stop only when the C stack runs out, which depends on platform and thread."""

import numpy as np

MAX_JSON_DEPTH = 1_000  # the outermost object or array is level 1
TOO_DEEP = "the record is nested too deeply"

_NON_STRUCTURAL_BYTES = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_DEPTH_CHANGES = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def is_too_deep(payload: bytes) -> bool:
    """Whether `payload` nests beyond MAX_JSON_DEPTH. If it is invalid JSON, this holds up to its first error."""
    if len(payload) <= MAX_JSON_DEPTH or payload.count(b"[") + payload.count(b"{") <= MAX_JSON_DEPTH:
        return False
    unescaped = payload.replace(b"\\\\", b"").replace(b'\\"', b"")
    tokens = np.frombuffer(unescaped.translate(None, _NON_STRUCTURAL_BYTES), np.uint8)
    is_in_string = np.logical_xor.accumulate(tokens == ord('"'))
    depths = np.cumsum(_DEPTH_CHANGES[tokens[~is_in_string]], dtype=np.int32)
    return bool(depths.max(initial=0) > MAX_JSON_DEPTH)
