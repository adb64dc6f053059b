"""Live complementary-product recommendations. `Shop` is the way in from Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcompanion.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The API is loaded when first used, so that the command line need not wait for it."""
    if name[0].isupper() and name in (api := import_module("pcompanion.api")).__all__:
        return getattr(api, name)
    raise AttributeError(name)
