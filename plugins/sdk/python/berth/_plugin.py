"""The plugin as a whole, and what its exports do."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from wsgiref.types import WSGIApplication

from . import _cache, _host, _log, _mapper, _serve
from ._admission import Mutator, Validator, judge
from ._context import Context
from ._controller import Controller, Result, Singleton, milliseconds, run
from ._conversion import Conversion, api_versions, converted
from ._descriptor import Needs
from ._errors import ApiError, TerminalError
from ._watch import Access, Kind, Rule, Watch, as_watch

# The config that is being described, which need not be the one in force.
_described: list[str] = []


@dataclass(kw_only=True)
class Plugin:
    """All that a module does and needs. `berth inspect` shows the version and the description."""

    controllers: Sequence[Controller[Any] | Singleton] = ()
    version: str | None = None
    description: str | None = None
    crds: Sequence[str] = ()
    """Manifests in YAML that the module carries. Read their files when the module is imported."""
    handler: WSGIApplication | None = None
    """Serves HTTP under `/PLUGIN/`, while all watches are synced. `PATH_INFO` is what follows that
    name. The environ also has `REMOTE_USER`, `berth.user` and `berth.stale`."""
    watches: Sequence[Kind[Any] | Watch[Any]] = ()
    access: Sequence[Access] = ()
    """These two are those that no controller declares, such as the handler's."""
    rules: Sequence[Rule] = ()
    """What the API server will demand beyond the requests, such as `bind` on a role."""
    role: Sequence[Rule] = ()
    """Lets the first `cache` read of a kind that has no watch start one, and wait for its list.
    That takes the verbs `list` and `watch`."""
    single: bool = False
    """Has one instance serve all calls but those of webhooks, in turn, so that globals last. A
    trap, a reload or a change of leader loses them, and every key is then called again."""
    templates: Mapping[str, Callable[[Any], Controller[Any] | Singleton]] = field(
        default_factory=dict
    )
    """Each makes a controller of the parameters of `Context.declare`, which also gives its name."""
    webhooks: Sequence[Validator[Any] | Mutator[Any]] = ()
    conversions: Sequence[Conversion[Any]] = ()
    """These two need `allow.webhooks`."""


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
    needs, webhooks = _needs(plugin)
    descriptor = {
        "version": plugin.version,
        "description": plugin.description,
        "crds": list(plugin.crds) or None,
        **needs.entries(),
        "webhooks": webhooks or None,
        "conversions": [_conversion(each) for each in plugin.conversions] or None,
        "rules": [_rule(rule) for rule in plugin.rules] or None,
        "role": [_rule(rule) for rule in plugin.role] or None,
        "mapper": any("mapped" in watch for watch in needs.watches) or None,
        "single": plugin.single or None,
        "handler": plugin.handler is not None or None,
        # A fresh interpreter costs far more than a call.
        "reuse": True,
    }
    return _host.encode(_host.given(descriptor))


def _needs(plugin: Plugin) -> tuple[Needs, list[dict[str, Any]]]:
    """With the entries of the webhooks."""
    needs = Needs()
    for controller in plugin.controllers:
        needs.add_controller(controller)
    for watched in plugin.watches:
        needs.add_watch(as_watch(watched))
    for access in plugin.access:
        needs.add_access(access)
    return needs, [needs.add_webhook(webhook) for webhook in plugin.webhooks]


def _for_call(make: Callable[[], Plugin]) -> Plugin:
    """The plugin, for a call that may read caches."""
    plugin = make()
    _cache.declared = cache(lambda: _needs(plugin)[0])
    return plugin


def _conversion(conversion: Conversion[Any]) -> dict[str, Any]:
    entry = {
        "apiVersions": api_versions(conversion),
        "kind": conversion.hub.kind,
        "resource": conversion.hub.resource,
        "optional": conversion.optional,
    }
    return _host.given(entry)


def _rule(rule: Rule) -> dict[str, Sequence[str]]:
    return {
        "apiGroups": rule.api_groups,
        "resources": rule.resources,
        "verbs": rule.verbs,
        "resourceNames": rule.resource_names,
    }


def _made(plugin: Plugin, name: str, template: str, value: object) -> Controller[Any] | Singleton:
    if template not in plugin.templates:
        raise TerminalError(f"no template is named {template}; add it to the plugin's templates")
    return replace(plugin.templates[template](value), name=name)


def _declaration(plugin: Plugin, name: str, template: str, value: object) -> dict[str, Any]:
    needs = Needs(name)
    # Its later calls get the parameters back as JSON.
    needs.add_controller(_made(plugin, name, template, json.loads(_host.encode(value))))
    return {"name": name, **needs.entries(), "parameters": {"template": template, "value": value}}


def handle(make: Callable[[], Plugin], head: str, body: bytes) -> tuple[object, bytes]:
    try:
        if (handler := _for_call(make).handler) is None:
            raise TerminalError("the plugin has no handler")
        return _serve.call(handler, json.loads(head), body)
    except Exception as error:  # noqa: BLE001 - the caller is told nothing of it
        _log.logger.error("the handler failed: %s", explain(error))
        return {"status": 500}, b""


def admit(make: Callable[[], Plugin], text: str) -> str:
    try:
        request = json.loads(text)
        webhook = {each.name: each for each in _for_call(make).webhooks}[request["webhook"]]
        return _host.encode(judge(webhook, request))
    except Exception as error:  # noqa: BLE001 - the failure policy decides
        return _host.encode({"result": "error", "message": explain(error)})


def convert(make: Callable[[], Plugin], text: str) -> str:
    about = ""
    try:
        request = json.loads(text)
        wanted = request["apiVersion"]
        conversion = {
            (each.hub.kind, version): each
            for each in make().conversions
            for version in api_versions(each)
        }[request["kind"], wanted]
        objects = []
        for source in request["objects"]:
            about = _about(source.get("metadata") or {})
            objects.append(_host.encode(converted(conversion, source, wanted)))
        return '{"objects":[' + ",".join(objects) + "]}"
    except Exception as error:  # noqa: BLE001 - every failure belongs to the request
        return _host.encode({"error": about + explain(error)})


def map_events(make: Callable[[], Plugin], text: str, objects: list[str]) -> str:
    _for_call(make)
    return _host.encode(_mapper.answer(_cache.declared(), json.loads(text), objects, explain))


def _about(metadata: dict[str, Any]) -> str:
    """Begins a message, so that it says which object of a list has failed."""
    key = "/".join(filter(None, [metadata.get("namespace"), metadata.get("name")]))
    return key and f"{key}: "


def reconcile(make: Callable[[], Plugin], text: str) -> str:
    try:
        request, plugin = json.loads(text), _for_call(make)
        name = request["controller"]
        if made_of := request.get("parameters"):
            controller = _made(plugin, name, made_of["template"], made_of["value"])
        else:
            controller = {each.name: each for each in plugin.controllers}[name]
        answer = _success(run(controller, Context(request, partial(_declaration, plugin)), request))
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
    return _host.valid(f"{type(error).__name__}: {error}{_what_is_missing(error)}")


def _what_is_missing(error: Exception) -> str:
    """Says so if the sandbox is the cause."""
    if isinstance(error, OSError) and error.errno is not None:
        return " (a plugin has no files, sockets or programs; for HTTP, use urllib.request.urlopen)"
    if isinstance(error, ModuleNotFoundError):
        return " (a plugin has only pure Python that was imported while it was built)"
    if isinstance(error, RuntimeError) and "new thread" in str(error):
        return " (a plugin has no threads)"
    return ""
