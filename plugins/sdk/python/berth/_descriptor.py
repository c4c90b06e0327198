"""Derives the watches and writes that a plugin needs, in the form that the host takes."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from ._admission import Mutator, Validator
from ._controller import Controller, Map, Singleton, milliseconds
from ._host import given
from ._watch import Access, Index, Kind, Watch, as_watch


class Needs:
    def __init__(self, prefix: str = "") -> None:
        # Keeps a declaration's watch names apart from the descriptor's and from each other's.
        self._prefix = prefix
        self.watches: list[dict[str, Any]] = []
        self.controllers: list[dict[str, Any]] = []
        self.writes: list[dict[str, Any]] = []
        # For each of `watches`, the watch as it was given.
        self._given: list[Watch[Any]] = []
        # Each with the names of its watch and its controller.
        self.maps: list[tuple[str, str, Map[Any]]] = []

    def add_controller(self, controller: Controller[Any] | Singleton) -> None:
        entry: dict[str, Any] = {"name": controller.name}
        if isinstance(controller, Controller):
            primary = as_watch(controller.primary)
            entry |= {"primary": self.add_watch(primary), "previous": controller.keeps_previous}
            if controller.finalize:
                entry["finalizer"] = "controller" if controller.own_finalizer else "plugin"
            if controller.writes_status:
                where = primary.namespaces
                status = Access(primary.kind, ["patch"], subresource="status", namespaces=where)
                self.add_access(status)
        if debounce := controller.debounce:
            quiet, longest = milliseconds(debounce.quiet), milliseconds(debounce.longest)
            entry["debounce"] = {"quietMs": quiet, "longestMs": longest}
        entry["owns"] = []
        for watch in map(as_watch, controller.owns):
            entry["owns"].append(self.add_watch(watch))
            access = Access(
                watch.kind,
                ["create", "patch", "delete"],
                namespaces=watch.namespaces,
                members=watch.members,
            )
            self.add_access(access)
        for watch in map(as_watch, controller.reads):
            self.add_watch(watch)
        for each in controller.maps if isinstance(controller, Controller) else ():
            watch = as_watch(each.watch)
            self.maps.append((self.add_watch(watch), controller.name, each))
            self.watches[self._given.index(watch)]["mapped"] = True
        if controller.wakes_on_own_writes:
            entry["wakeOnOwnWrites"] = True
        for access in controller.access:
            self.add_access(access)
        self.controllers.append(entry)

    def add_webhook(self, webhook: Validator[Any] | Mutator[Any]) -> dict[str, Any]:
        """Gives the webhook's entry."""
        conditions = [
            {"name": name, "expression": expression}
            for name, expression in webhook.match_conditions.items()
        ]
        reads = [self.add_watch(as_watch(watched)) for watched in webhook.reads]
        entry = {
            "name": webhook.name,
            "type": "validating",
            **_kind(webhook.kind),
            "subresource": webhook.subresource,
            "operations": webhook.operations,
            "namespaces": webhook.namespaces,
            "namespaceSelector": webhook.namespace_selector,
            "objectSelector": webhook.object_selector,
            "matchConditions": conditions or None,
            "failurePolicy": webhook.failure_policy,
            "reads": list(dict.fromkeys(reads)),
        }
        if webhook.timeout is not None:
            entry["timeoutSeconds"] = max(0, -(-webhook.timeout // timedelta(seconds=1)))
        if isinstance(webhook, Mutator):
            entry |= {"type": "mutating", "reinvocationPolicy": webhook.reinvocation_policy}
        return given(entry)

    def entries(self) -> dict[str, Any]:
        return {"watches": self.watches, "controllers": self.controllers, "writes": self.writes}

    def add_watch(self, watch: Watch[Any]) -> str:
        """Gives the watch's name. Equal watches are one."""
        if watch not in self._given:
            entry = {
                "name": watch.name or self._free_name(watch),
                **_kind(watch.kind),
                "namespaces": watch.namespaces,
                "labelSelector": watch.label_selector,
                "fieldSelector": watch.field_selector,
                "metadataOnly": watch.metadata_only,
                "projection": watch.projection,
                "optional": watch.optional,
                "members": watch.members or None,
                "changes": watch.changes and asdict(watch.changes),
                "indexes": [_index(index) for index in watch.indexes],
                "mapped": any(index.values for index in watch.indexes) or None,
            }
            self._given.append(watch)
            self.watches.append(given(entry))
        return str(self.watches[self._given.index(watch)]["name"])

    def indexes(self) -> list[tuple[dict[str, Any], Index]]:
        """Each index, with the entry of its watch."""
        pairs = zip(self.watches, self._given, strict=True)
        return [(entry, index) for entry, watch in pairs for index in watch.indexes]

    def _free_name(self, watch: Watch[Any]) -> str:
        group = watch.kind.api_version.rpartition("/")[0]
        parts = [self._prefix, watch.kind.kind.lower(), group, "members" if watch.members else ""]
        base = ".".join(filter(None, parts))
        name, number = base, 1
        while any(other["name"] == name for other in self.watches):
            number += 1
            name = f"{base}-{number}"
        return name

    def add_access(self, access: Access) -> None:
        """Joins the entry that covers the same objects, if there is one."""
        place = {
            "subresource": access.subresource,
            "namespaces": access.namespaces,
            "members": access.members or None,
        }
        entry = given({**_kind(access.kind), **place, "verbs": []})
        same = next((other for other in self.writes if {**other, "verbs": []} == entry), None)
        if same is None:
            self.writes.append(same := entry)
        same["verbs"] = list(dict.fromkeys([*same["verbs"], *access.verbs]))


def _index(index: Index) -> dict[str, Any]:
    entry = {"name": index.name, "field": index.field, "label": index.label, "owner": index.owner}
    return given({**entry, "mapped": index.values is not None or None})


def _kind(kind: Kind[Any]) -> dict[str, Any]:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "resource": kind.resource,
        "clusterScoped": kind.cluster_scoped or None,
    }
