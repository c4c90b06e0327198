"""Reads of the declared watches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, cast

from . import _host
from ._watch import Kind, T, Watch, as_watch


class Cache(Generic[T]):
    """A view of one watch's objects. `cache` makes one.

    Every read is a subscription, a miss too: the key is called again when the answer may have
    changed. A watch that is undeclared or not synced raises, and never gives an empty answer.
    """

    def __init__(self, query: dict[str, str | None]) -> None:
        self._query = query

    def get(self, name: str) -> T | None:
        """The object with this name, if there is one."""
        query = _host.encode(_host.given({**self._query, "name": name}))
        return cast("T | None", _host.fetch("cache", "get", query))

    def list(self, *, label_selector: str | None = None) -> Iterator[T]:
        """The objects as of one moment, sorted by namespace and name."""
        return _host.items("cache", "list", {**self._query, "labelSelector": label_selector})

    def by_index(self, index: str, value: str, *, label_selector: str | None = None) -> Iterator[T]:
        """As `list`, for the objects that one of the watch's indexes holds under `value`."""
        query = {**self._query, "index": index, "value": value, "labelSelector": label_selector}
        return _host.items("cache", "by_index", query)


def cache(
    watched: Kind[T] | Watch[T], namespace: str | None = None, *, member: str | None = None
) -> Cache[T]:
    """Reads a named watch, or else the plugin's only watch of the kind.

    Without a namespace, or with an empty one, lists cover all that are watched. A watch with
    `members` is read in one `member`.
    """
    watch = as_watch(watched)
    kind = {"apiVersion": watch.kind.api_version, "kind": watch.kind.kind}
    return Cache(
        {
            **({"watch": watch.name} if watch.name else kind),
            "namespace": namespace or None,
            "member": member,
        }
    )


@dataclass(frozen=True, kw_only=True)
class Member:
    """A member cluster."""

    name: str
    ready: bool
    """All the caller's required member watches are synced there."""
    reason: str | None
    """Why it is not ready."""


def members() -> list[Member]:
    """The member clusters. Like any read, this is a subscription. It needs `allow.members`."""
    return [
        Member(name=each["name"], ready=each["ready"], reason=each["reason"])
        for each in _host.fetch("cache", "members")
    ]
