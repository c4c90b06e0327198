"""What a reconcile knows about its call, and what it can do for its key."""

import json
import logging
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from . import _host, _status
from ._api import Children, api
from ._errors import ApiError, TerminalError
from ._watch import Kind, T

Child = TypeVar("Child")


def is_gone(request: dict[str, Any]) -> bool:
    """Whether the key has no live object. A singleton never has one."""
    return bool(request["gone"] and not request["finalizing"]) or request["object"] is None


class Context(Generic[T]):
    """One call for one key, whose object has the type `T`."""

    def __init__(self, request: dict[str, Any], primary: Kind[T] | None) -> None:
        self.namespace: str = request["key"]["namespace"]
        """Empty for a cluster-scoped object and for a singleton."""
        self.name: str = request["key"]["name"]
        """Empty for a singleton."""
        self.uid: str | None = request["uid"]
        """The object's, if the key has or had one."""
        self.causes: list[str] = request["causes"]
        """A hint: a correct reconcile does the same work whatever woke it."""
        self.failures: int = request["failures"]
        """How many calls for this key have failed in a row."""
        self.cache_behind: bool = request["cacheBehind"]
        """The caches may not yet show this key's last writes."""
        self.previous: T | None = request["previous"]
        """With `keeps_previous`, the object as of the key's last success since Berth started."""
        self._primary = None if is_gone(request) else primary
        # As text, so that a reconcile may change the object's own status and hand it back.
        self._status = _host.encode((request["object"] or {}).get("status"))

    def children(self, kind: Kind[Child], namespace: str | None = None) -> Children[Child]:
        """Writes children of this key, by default in its namespace. The controller must own them.

        Children are labelled with the key, wake it when they change, and can be pruned. Where
        Kubernetes allows it, they also get an owner reference. An existing object that is not
        this key's child is left alone, with an `ApiError` whose reason is `NotOwned`. So is a
        copy of a child, though it has the labels.
        """
        if namespace is None and not kind.cluster_scoped:
            namespace = self.namespace
        # The garbage collector deletes an object whose owner it cannot find, and it looks only in
        # the object's own namespace and among cluster-scoped objects.
        beside = not kind.cluster_scoped and namespace == self.namespace
        owned = self._primary is not None and (not self.namespace or beside)
        parentage = {"child": True, "ownerReference": owned or None}
        return Children(kind, {"namespace": namespace or None}, parentage)

    def set_status(self, status: Mapping[str, Any]) -> None:
        """Sets fields of the object's status, unless they already have these values.

        Each field replaces the field with its name, and one that is `None` removes it. Fields that
        are left out stay as they are. The controller must have `writes_status`.
        """
        if self._primary is None:
            raise TerminalError("cannot set a status: this key has no object")
        current, wanted = json.loads(self._status) or {}, json.loads(_host.encode(dict(status)))
        if _status.is_met(current, wanted) and not self.cache_behind:
            return
        target = api(self._primary, self.namespace, subresource="status")
        written: Any = target.patch(self.name, {"status": _status.patch(current, wanted)})
        self._status = _host.encode(written.get("status"))

    def event(self, reason: str, message: str) -> None:
        """Records a Normal event on the object. The reason is one word in UpperCamelCase.

        Berth merges repeats and limits the rate. An event is never worth failing for, so a
        refusal is only logged.
        """
        _record("Normal", reason, message)

    def warning(self, reason: str, message: str) -> None:
        """As `event`, for something that needs attention."""
        _record("Warning", reason, message)


def _record(severity: str, reason: str, message: str) -> None:
    event = {"type": severity, "reason": reason, "message": _host.valid(message)}
    try:
        _host.call("runtime", "event", _host.encode(event))
    except ApiError as error:
        logging.getLogger("berth").warning("cannot record the event %s: %s", reason, error)
