"""How hot loops are compiled: once, into a cache, and so that other threads run meanwhile."""

from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

from numba import config, njit
from numba.core.caching import FunctionCache

from pcompanion.core.cache_directory import find_cache_directory

_numba_config: Any = config
_CACHE_DIRECTORY = find_cache_directory()
_CONFIG_LOCK = Lock()


class _BestEffortCache(FunctionCache):
    """Numba's own cache fails the call that compiled a function if it cannot be saved, as on a full disk."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def _compile(function: Callable[..., Any], cache: bool = True, **options: Any) -> Any:
    # NumPy's error model has no checks for division by zero, which would keep loops from being vectorised.
    dispatcher: Any = njit(nogil=True, error_model="numpy", **options)(function)
    if not cache or _CACHE_DIRECTORY is None:
        return dispatcher
    # A cache reads CACHE_DIR when it is created. It is global, so it is restored for other users of Numba.
    with _CONFIG_LOCK:
        previous_directory = _numba_config.CACHE_DIR
        _numba_config.CACHE_DIR = str(_CACHE_DIRECTORY)
        try:
            dispatcher._cache = _BestEffortCache(function)  # what `cache=True` does, with a subclass
        finally:
            _numba_config.CACHE_DIR = previous_directory
    return dispatcher


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile(function)


def loop[Function: Callable[..., Any]](function: Function) -> Function:
    """For one that makes no array. It counts no references, which in an inner loop would cost more than its work."""
    return _compile(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A `loop` that only compiled code calls."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, cache=False)


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """It may multiply and add in one step, and must be given no NaN."""
    return _compile(function, fastmath={"contract", "nnan", "nsz"})


def summing[Function: Callable[..., Any]](function: Function) -> Function:
    """A `loop` that may add up in any order, though always in the same."""
    return _compile(function, _nrt=False, fastmath=True)
