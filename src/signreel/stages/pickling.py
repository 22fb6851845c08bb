"""Let cloudpickle serialise the caches of `functools`, so that a stage in a script or a notebook may use them."""

import functools
from collections.abc import Callable
from typing import Any

import cloudpickle


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached_function(cached: Any) -> Any:
    """Pickle a cached function by its code if a worker could not look it up by name, as in a script or a closure."""
    if cached.__module__ == "__main__" or "<locals>" in cached.__qualname__:
        return _cached, (cached.__wrapped__, cached.cache_parameters())
    return cached.__qualname__


def _reduce_cached_property(cached: "functools.cached_property[Any]") -> Any:
    """Pickle a cached property without the lock that it holds in Python 3.11."""
    return functools.cached_property, (cached.func,), {"attrname": cached.attrname}


def register_caches() -> None:
    """Let cloudpickle send a cached function or property. The cached results are not sent."""
    cloudpickle.Pickler.dispatch_table[type(functools.cache(len))] = _reduce_cached_function
    cloudpickle.Pickler.dispatch_table[functools.cached_property] = _reduce_cached_property
