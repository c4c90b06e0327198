"""Write Berth plugins: Kubernetes reconcilers that run as WebAssembly.

A plugin is a module `plugin` with a function `describe() -> Plugin`. The function runs when Berth
loads the plugin or its config changes, and at the start of every call. It must be quick, give the
same answer for the same `config()`, and read nothing from the cluster.

Objects are plain dicts; give a `Kind` a TypedDict to have them type-checked. Log through
`logging`. An exception fails the key with its message. Berth may give later calls to the same
instance or to another, so keep nothing in globals that matters.
"""

from ._api import Api, Children, api
from ._cache import Cache, cache
from ._context import Context
from ._controller import Controller, Debounce, Result, Singleton
from ._errors import ApiError, StatusCause, TerminalError
from ._plugin import Plugin, config
from ._watch import Access, Changes, Index, Kind, Watch

__all__ = [
    "Access",
    "Api",
    "ApiError",
    "Cache",
    "Changes",
    "Children",
    "Context",
    "Controller",
    "Debounce",
    "Index",
    "Kind",
    "Plugin",
    "Result",
    "Singleton",
    "StatusCause",
    "TerminalError",
    "Watch",
    "api",
    "cache",
    "config",
]
