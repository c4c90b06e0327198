"""Reads of the declared watches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, cast

from . import _host, _mapper
from ._descriptor import Needs
from ._watch import Index, Kind, T, Watch, as_watch

# Gives what the plugin of this call declares.
declared: Callable[[], Needs] = Needs


class Cache(Generic[T]):
    """A view of one watch's objects. `cache` makes one.

    Every read is a subscription, a miss too: the key is called again when the answer may have
    changed. A watch that is not synced raises, and never gives an empty answer. So does one that
    is undeclared, unless the plugin's `role` lets it start.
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
        items = _host.items("cache", "by_index", query)
        if (computed := self._computed(index)) is None:
            return items
        # Berth gives all that may have the value.
        return (item for item in items if value in _mapper.values(computed, item))

    def _computed(self, name: str) -> Index | None:
        query = self._query
        for watch, index in declared().indexes():
            is_of_kind = all(query.get(it) == watch.get(it) for it in ("apiVersion", "kind"))
            is_read = query.get("watch") == watch["name"] or (is_of_kind and not query["member"])
            if is_read and index.name == name and index.values:
                return index
        return None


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
