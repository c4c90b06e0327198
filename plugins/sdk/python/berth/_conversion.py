"""Conversions between the versions of a custom kind, by way of one of them: the hub."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from ._host import given
from ._watch import Kind, T

Hub = TypeVar("Hub")
Object = dict[str, Any]

_MAPS = ("labels", "annotations")


@dataclass
class Spoke(Generic[T, Hub]):
    """A version other than the hub, and the functions between the two.

    A top-level field that a function leaves out, such as `status`, is carried over, and `None`
    removes it. The same goes for each label and annotation. Berth sets `apiVersion`, and keeps the
    rest of `metadata`.
    """

    kind: Kind[T]
    to_hub: Callable[[T], Hub]
    from_hub: Callable[[Hub], T]


@dataclass
class Conversion(Generic[Hub]):
    """Converts the objects of one CRD. Its functions can read nothing from the cluster."""

    hub: Kind[Hub]
    spokes: Sequence[Spoke[Any, Hub]]
    _: KW_ONLY
    optional: bool = False
    """Lets the plugin run, without this, where webhooks are not granted or not served."""


def api_versions(conversion: Conversion[Any]) -> list[str]:
    hub = conversion.hub
    for spoke in conversion.spokes:
        if spoke.kind.kind != hub.kind:
            raise ValueError(f"the conversion of {hub.kind} has a spoke of {spoke.kind.kind}")
    return [hub.api_version, *(spoke.kind.api_version for spoke in conversion.spokes)]


def converted(conversion: Conversion[Any], source: Object, wanted: str) -> Object:
    hub = conversion.hub.api_version
    spokes = {spoke.kind.api_version: spoke for spoke in conversion.spokes}
    if source["apiVersion"] == hub:
        return _call(spokes[wanted].from_hub, source)
    to_hub = spokes[source["apiVersion"]].to_hub
    if wanted == hub:
        return _call(to_hub, source)
    # The host never sees the hub's form, so it cannot carry fields into it or out of it.
    middle = _overlaid(source, _call(to_hub, deepcopy(source))) | {"apiVersion": hub}
    return _overlaid(middle, _call(spokes[wanted].from_hub, _without_removed(middle)))


def _call(function: Callable[[Any], Any], source: Object) -> Object:
    result = function(source)
    if not isinstance(result, dict):
        raise TypeError(f"a conversion returns a dict, not {type(result).__name__}")
    return result


def _overlaid(under: Object, over: Object) -> Object:
    below, above = under.get("metadata") or {}, over.get("metadata") or {}
    maps = {name: (below.get(name) or {}) | (above.get(name) or {}) for name in _MAPS}
    return under | over | {"metadata": below | above | maps}


def _without_removed(overlaid: Object) -> Object:
    """A copy as the API server would send it."""
    copy = given(deepcopy(overlaid))
    metadata = copy["metadata"]
    copy["metadata"] = given(metadata | {name: given(metadata[name]) or None for name in _MAPS})
    return copy
