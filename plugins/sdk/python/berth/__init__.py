"""Write Berth plugins: Kubernetes reconcilers that run as WebAssembly.

A plugin is a module `plugin` with a function `describe() -> Plugin`. The function runs when Berth
loads the plugin or its config changes, and at the start of every call. It must be quick, give the
same answer for the same `config()`, and read nothing from the cluster.

Objects are plain dicts; give a `Kind` a TypedDict to have them type-checked. Log through
`logging`, and call out through `urllib.request.urlopen`. During a call, `os.environ` has the
settings' `env`. An exception fails the key with its message. Unless the plugin is `single`, Berth
may give later calls to the same instance or to another, so keep nothing in globals that matters.
"""

from ._admission import AdmissionRequest, Allow, Deny, Mutator, User, Validator
from ._api import Api, Children, api
from ._cache import Cache, Member, cache, members
from ._context import Condition, Context, Gate
from ._controller import Controller, Debounce, Map, Result, Singleton
from ._conversion import Conversion, Spoke
from ._errors import ApiError, StatusCause, TerminalError
from ._fields import fields_of
from ._plugin import Plugin, config
from ._report import Counter, Gauge, Histogram, Readiness, event, readiness, warning
from ._watch import Access, Changes, Index, Kind, Rule, Watch

__all__ = [
    "Access",
    "AdmissionRequest",
    "Allow",
    "Api",
    "ApiError",
    "Cache",
    "Changes",
    "Children",
    "Condition",
    "Context",
    "Controller",
    "Conversion",
    "Counter",
    "Debounce",
    "Deny",
    "Gate",
    "Gauge",
    "Histogram",
    "Index",
    "Kind",
    "Map",
    "Member",
    "Mutator",
    "Plugin",
    "Readiness",
    "Result",
    "Rule",
    "Singleton",
    "Spoke",
    "StatusCause",
    "TerminalError",
    "User",
    "Validator",
    "Watch",
    "api",
    "cache",
    "config",
    "event",
    "fields_of",
    "members",
    "readiness",
    "warning",
]
