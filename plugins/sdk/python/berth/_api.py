"""Requests to an API server."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, cast

from . import _host
from ._watch import Kind, T


class Api(Generic[T]):
    """Writes and live reads of one kind. `api` and `Context.children` make one.

    A body may leave out `apiVersion` and `kind`. Writes give the object as it is afterwards.
    With `uid` or `resource_version`, a write fails unless the object has that value.
    """

    def __init__(self, kind: Kind[T], place: dict[str, Any], parentage: dict[str, Any]) -> None:
        self._kind = {"apiVersion": kind.api_version, "kind": kind.kind}
        self._place = place
        self._parentage = parentage

    def apply(
        self,
        body: Mapping[str, Any],
        *,
        force: bool = True,
        adopt: bool = False,
        replace_if_immutable: bool = False,
        uid: str | None = None,
        resource_version: str | None = None,
    ) -> T:
        """Creates or updates an object by server-side apply.

        Berth sends nothing if the object is still as the same apply left it. Without `force`,
        taking a field from another manager fails with `Conflict`. With `adopt`, a child may take
        over an object that is not this key's.

        With `replace_if_immutable`, a child is deleted and made anew if an immutable field would
        change and the API server would accept the new object. Whatever the old child held is lost.
        While finalizers hold it, the apply fails with `Conflict`, and its going wakes the key.
        """
        target = self._target(
            **self._parentage,
            force=None if force else False,
            adopt=(adopt and "child" in self._parentage) or None,
            replace=(replace_if_immutable and "child" in self._parentage) or None,
            uid=uid,
            resourceVersion=resource_version,
        )
        return self._write("apply", target, {**self._kind, **body})

    def create(self, body: Mapping[str, Any]) -> T:
        """Creates an object, or fails with `AlreadyExists`."""
        return self._write("create", self._target(**self._parentage), {**self._kind, **body})

    def update(self, body: Mapping[str, Any]) -> T:
        """Replaces an object that was read, or fails with `Conflict` if it has changed since."""
        return self._write("update", self._target(), {**self._kind, **body})

    def patch(
        self,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        type: Literal["merge", "json", "strategic"] = "merge",
        uid: str | None = None,
        resource_version: str | None = None,
    ) -> T:
        """Changes an object. In a merge patch, `None` removes a field."""
        target = self._target(name=name, type=type, uid=uid, resourceVersion=resource_version)
        return self._write("patch", target, patch)

    def delete(
        self,
        name: str,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] | None = None,
        uid: str | None = None,
        resource_version: str | None = None,
    ) -> None:
        """Deletes an object, and by default its dependants after it. It need not exist."""
        target = self._target(
            name=name, propagation=propagation, uid=uid, resourceVersion=resource_version
        )
        _host.call("api", "delete", _host.encode(target))

    def delete_collection(
        self,
        *,
        label_selector: str | None = None,
        field_selector: str | None = None,
        propagation: Literal["Background", "Foreground", "Orphan"] | None = None,
    ) -> None:
        """Deletes all objects in the namespace that match, children or not. It needs a selector."""
        target = self._target(
            labelSelector=label_selector, fieldSelector=field_selector, propagation=propagation
        )
        _host.call("api", "delete_collection", _host.encode(target))

    def live_get(self, name: str) -> T | None:
        """Asks the API server for an object. Unlike a cache read, this subscribes to nothing."""
        return cast("T | None", _host.fetch("api", "get", _host.encode(self._target(name=name))))

    def live_list(
        self, *, label_selector: str | None = None, field_selector: str | None = None
    ) -> Iterator[T]:
        """Asks the API server for a list. Unlike a cache read, this subscribes to nothing."""
        target = self._target(labelSelector=label_selector, fieldSelector=field_selector)
        return _host.items("api", "list", target)

    def _target(self, **options: object) -> dict[str, Any]:
        return _host.given({**self._kind, **self._place, **options})

    def _write(self, function: str, target: dict[str, Any], body: object) -> T:
        return cast(T, _host.fetch("api", function, _host.encode(target), _host.encode(body)))


class Children(Api[T]):
    """Writes of one kind of a key's children. `Context.children` makes one."""

    def create_once(self, body: Mapping[str, Any]) -> T:
        """Creates a child if there is none with its name, or else gives the existing one unchanged.

        Either way this call does not prune it. Use it for what must be made only once, such as a
        password. The body must have a name.
        """
        target = self._target(**self._parentage, once=True)
        return self._write("create", target, {**self._kind, **body})

    def keep(self, name: str) -> None:
        """Spares a child from this call's pruning, and sends no request. It need not exist."""
        _host.call("api", "keep", _host.encode(self._target(name=name)))


def api(
    kind: Kind[T],
    namespace: str | None = None,
    *,
    subresource: str | None = None,
    member: str | None = None,
) -> Api[T]:
    """Makes requests about a kind. A controller must have declared the `Access`.

    Without a namespace, or with an empty one, an apply, a create or an update takes the body's,
    and a list covers all.
    """
    return Api(
        kind, {"namespace": namespace or None, "subresource": subresource, "member": member}, {}
    )
