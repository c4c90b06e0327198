"""What `berth build` hands to componentize-py: a class for each interface that is exported."""

import importlib
import sys
from typing import Any

from berth import _host, _log, _plugin

# A module holds only what is imported while it is being built.
_describe = importlib.import_module("plugin").describe
# Not before: there is no host to log to during a build.
_log.install()
if "urllib.request" in sys.modules:
    importlib.import_module("berth._urllib").install()


class Plugin:
    def describe(self, config: str) -> str:
        try:
            return _plugin.describe(_describe, config)
        except Exception as error:  # noqa: BLE001 - the host reports it
            raise _host.Err(_plugin.explain(error)) from None


class Reconciler:
    def reconcile(self, request: str) -> str:
        return _plugin.reconcile(_describe, request)


class Handler:
    def handle(self, request: Any) -> Any:
        return _host.message(*_plugin.handle(_describe, request.head, request.body))


class Admission:
    def admit(self, request: str) -> str:
        return _plugin.admit(_describe, request)


class Conversion:
    def convert(self, request: str) -> str:
        return _plugin.convert(_describe, request)


class Mapper:
    def map_events(self, request: str, objects: list[str]) -> str:
        return _plugin.map_events(_describe, request, objects)
