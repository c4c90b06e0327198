"""The plugin as a whole, and what its exports do."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _host, _log
from ._controller import Controller, Result, Singleton, milliseconds, run
from ._descriptor import Needs
from ._errors import ApiError, TerminalError

# The config that is being described, which need not be the one in force.
_described: list[str] = []


@dataclass(kw_only=True)
class Plugin:
    """All that a module does and needs. `berth inspect` shows the version and the description."""

    controllers: Sequence[Controller[Any] | Singleton]
    version: str | None = None
    description: str | None = None
    crds: Sequence[str] = ()
    """Manifests in YAML that the module carries. Read their files when the module is imported."""


def config() -> dict[str, Any]:
    """The `config` and `configFrom` of the plugin's settings.

    Check it in `describe`: if that raises, the plugin is refused at loading with the message.
    """
    text = _described[-1] if _described else _host.call("runtime", "config")
    return json.loads(text) or {}


def describe(make: Callable[[], Plugin], text: str) -> str:
    _described.append(text)
    try:
        plugin = make()
    finally:
        _described.pop()
    needs = Needs()
    for controller in plugin.controllers:
        needs.add_controller(controller)
    descriptor = {
        "version": plugin.version,
        "description": plugin.description,
        "crds": list(plugin.crds) or None,
        "watches": needs.watches,
        "controllers": needs.controllers,
        "writes": needs.writes,
        # A fresh interpreter costs far more than a call.
        "reuse": True,
    }
    return _host.encode(_host.given(descriptor))


def reconcile(make: Callable[[], Plugin], text: str) -> str:
    try:
        request = json.loads(text)
        controllers = {controller.name: controller for controller in make().controllers}
        answer = _success(run(controllers[request["controller"]], request))
    except Exception as error:  # noqa: BLE001 - every failure belongs to the key
        verdict = "terminal" if isinstance(error, TerminalError) else "error"
        answer = {"result": verdict, "message": explain(error)}
    return _host.encode(answer)


def _success(result: Result | None) -> dict[str, Any]:
    result = Result() if result is None else result
    if not isinstance(result, Result):
        raise TypeError(f"a reconcile returns a Result or None, not {type(result).__name__}")
    if result.requeue_after is None:
        return {"result": "done", "prune": result.prune}
    after = milliseconds(result.requeue_after)
    return {"result": "requeue", "afterMs": after, "prune": result.prune}


def explain(error: Exception) -> str:
    """The message for an exception. One that is not the SDK's also has its traceback logged."""
    if isinstance(error, ApiError | TerminalError):
        return _host.valid(str(error))
    _log.traceback(error)
    return _host.valid(f"{type(error).__name__}: {error}")
