"""What a reconcile knows about its call, and what it can do for its key."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, Literal, TypeVar

from . import _host, _report
from ._api import Children
from ._errors import ApiError, TerminalError
from ._watch import Kind, T

Child = TypeVar("Child")


@dataclass(frozen=True)
class Condition:
    """An entry of `status.conditions`.

    Berth adds its `observedGeneration`, and moves its `lastTransitionTime` when its status changes.
    """

    type: str
    status: Literal["True", "False", "Unknown", "Absent"]
    """`Absent` removes the condition."""
    reason: str = ""
    """One word in UpperCamelCase."""
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Gate:
    """The state of a run-time controller's watches."""

    ready: bool
    """They are synced, so that it runs."""
    reason: str | None
    """What it waits for."""


class Context(Generic[T]):
    """One call for one key, whose object has the type `T`."""

    def __init__(
        self, request: dict[str, Any], declaration: Callable[[str, str, Any], object]
    ) -> None:
        self.controller: str = request["controller"]
        """The name of the one that is called."""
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
        self._declaration = declaration

    def children(
        self,
        kind: Kind[Child],
        namespace: str | None = None,
        *,
        member: str | None = None,
        owner_reference: bool = True,
    ) -> Children[Child]:
        """Writes children of this key, by default in its namespace. The controller must own them.

        Children are labelled with the key, wake it when they change, and can be pruned. Where
        Kubernetes allows it, they also get an owner reference. An existing object that is not
        this key's child is left alone, with an `ApiError` whose reason is `NotOwned`. So is a
        copy of a child, though it has the labels.
        """
        if namespace is None and not kind.cluster_scoped:
            namespace = self.namespace
        parentage = {"child": True, "ownerReferenceIfPossible": owner_reference}
        return Children(kind, {"namespace": namespace or None, "member": member}, parentage)

    def set_status(self, status: Mapping[str, Any], conditions: Sequence[Condition] = ()) -> None:
        """Sets fields and conditions of the object's status, unless they are so already.

        Each field replaces the field with its name, and one that is `None` removes it. Fields and
        conditions that are left out stay as they are. The controller must have `writes_status`.
        """
        update = {"fields": dict(status), "conditions": [asdict(each) for each in conditions]}
        try:
            _host.call("api", "set_status", _host.encode(update))
        except ApiError as error:
            if error.reason == "InvalidStatus":
                raise TerminalError(str(error)) from None
            raise

    def declare(self, name: str, template: str, parameters: object) -> Gate:
        """Starts a controller that one of the plugin's `templates` makes, or keeps it running.

        It runs until a successful call for this key leaves it out, and this key is called again
        when its gate opens or closes. The name is a DNS label, unique in the plugin. The settings'
        `allow.rules` must cover all that the controller needs.
        """
        declaration = _host.encode(self._declaration(name, template, parameters))
        gate = _host.fetch("runtime", "declare", declaration)
        return Gate(ready=gate["ready"], reason=gate["reason"])

    def event(self, reason: str, message: str) -> None:
        """Records a Normal event on the object. The reason is one word in UpperCamelCase.

        Berth merges repeats and limits the rate. An event is never worth failing for, so a
        refusal is only logged.
        """
        _report.record("Normal", reason, message)

    def warning(self, reason: str, message: str) -> None:
        """As `event`, for something that needs attention."""
        _report.record("Warning", reason, message)
