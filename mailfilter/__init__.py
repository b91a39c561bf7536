"""mailfilter junks spam, files the rest, and learns from your moves. These names are its whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mailfilter.engine.explain import Explanation
    from mailfilter.engine.filter import Filter
    from mailfilter.engine.values import Decision, Status
    from mailfilter.errors import MailfilterError

__all__ = ["Decision", "Explanation", "Filter", "MailfilterError", "Status"]

_HOMES = dict(
    zip(__all__, ("engine.values", "engine.explain", "engine.filter", "errors", "engine.values"), strict=True)
)


def __getattr__(name: str) -> object:
    """Imported on first use, so that a command loads only what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
