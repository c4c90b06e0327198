"""Kinds, and what a plugin watches and writes of them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")


@dataclass
class Kind(Generic[T]):
    """A kind of Kubernetes object, whose dicts have the type `T`.

    Wherever a `Watch` is wanted, a kind stands for the watch of all its objects.
    """

    api_version: str
    kind: str
    _: KW_ONLY
    resource: str | None = None
    """The plural in URLs and RBAC. The default is the English plural, in lower case."""
    cluster_scoped: bool = False


@dataclass(kw_only=True)
class Changes:
    """The changes that wake keys. Creation, the start of a deletion and its end always do."""

    generation: bool = False
    labels: bool = False
    annotations: bool = False
    fields: Sequence[str] = ()
    """Paths, such as `spec.replicas`."""


@dataclass
class Index:
    """For `Cache.by_index`. It has a name, and one of the other fields."""

    name: str
    _: KW_ONLY
    field: str | None = None
    """A path. It passes through arrays: `spec.containers.image` gives every image."""
    label: str | None = None
    """The name of a label."""
    owner: bool = False
    """Indexes objects by the UIDs of their owners."""
    values: Callable[[Any], Sequence[str]] | None = dataclasses.field(default=None, compare=False)
    """Gives an object's values, from the object alone. It costs more than a field: a look-up
    subscribes as a list does. The watch can have no `changes`, and be neither `optional`, nor for
    `members`, nor a template's."""


@dataclass
class Watch(Generic[T]):
    """A set of objects that Berth keeps cached. The plugin is called only while it is complete."""

    kind: Kind[T]
    _: KW_ONLY
    name: str | None = None
    """For `cache`. Only a plugin that reads one of several watches of a kind needs it."""
    namespaces: Sequence[str] | None = None
    """By default, all that the settings allow. Berth refuses an empty list."""
    label_selector: str | None = None
    field_selector: str | None = None
    metadata_only: bool = False
    projection: Sequence[str] | None = None
    """The paths of the only fields that the plugin gets, such as `spec.containers.image`. A change
    to any other wakes no key. Objects always have `apiVersion`, `kind` and metadata's `name`,
    `namespace`, `uid`, `resourceVersion`, `generation` and `deletionTimestamp`. Berth takes 1 to
    256 paths, and none with `metadata_only`. `fields_of` derives them from a type."""
    optional: bool = False
    """Lets the plugin run while this is not synced. Reading it then fails with `NotSynced`."""
    changes: Changes | None = None
    """By default, every change wakes keys. Berth refuses `Changes` that name nothing."""
    indexes: Sequence[Index] = ()
    members: bool = False
    """Watches in every member cluster, and not in Berth's own."""


@dataclass
class Access:
    """The requests that a plugin will make about a kind through `api`. Berth refuses all others."""

    kind: Kind[Any]
    verbs: Sequence[
        Literal["create", "update", "patch", "delete", "deletecollection", "get", "list"]
    ]
    """An apply takes `create` and `patch`."""
    _: KW_ONLY
    subresource: str | None = None
    """Makes the entry cover that subresource alone."""
    namespaces: Sequence[str] | None = None
    """By default, all that the settings allow. Berth refuses an empty list."""
    members: bool = False
    """Covers the member clusters, and not Berth's own."""


@dataclass(kw_only=True)
class Rule:
    """A right in RBAC, for a plugin's `rules` or its `role`."""

    api_groups: Sequence[str]
    resources: Sequence[str]
    verbs: Sequence[str]
    resource_names: Sequence[str] = ()


def as_watch(watched: Kind[T] | Watch[T]) -> Watch[T]:
    return watched if isinstance(watched, Watch) else Watch(watched)
