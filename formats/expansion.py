"""The limit on how far a compressed file may expand, which keeps a small file from exhausting memory or time."""

from pcompanion.core.errors import PCompanionError

MAX_EXPANSION_RATIO = 250  # deflate reaches about 1,000 on constant input; shops' files reach 5 to 50
EXEMPT_BYTES = 50_000_000  # up to this size any ratio is accepted


def check_expansion(
    file: str, compressed_bytes: int, expanded_bytes: int, remedy: str, max_ratio: int = MAX_EXPANSION_RATIO
) -> None:
    if expanded_bytes > max(EXEMPT_BYTES, max_ratio * compressed_bytes):
        raise PCompanionError(
            f"{file} expands to over {EXEMPT_BYTES // 10**6} MB and over {max_ratio} times its size. {remedy}"
        )
