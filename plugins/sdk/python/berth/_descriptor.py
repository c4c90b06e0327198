"""Derives the watches and writes that controllers need, in the form that the host takes."""

from dataclasses import asdict
from typing import Any

from ._controller import Controller, Singleton, milliseconds
from ._host import given
from ._watch import Access, Kind, Watch, as_watch


class Needs:
    def __init__(self) -> None:
        self.watches: list[dict[str, Any]] = []
        self.controllers: list[dict[str, Any]] = []
        self.writes: list[dict[str, Any]] = []
        # For each of `watches`, the watch as it was given.
        self._given: list[Watch[Any]] = []

    def add_controller(self, controller: Controller[Any] | Singleton) -> None:
        entry: dict[str, Any] = {"name": controller.name}
        if isinstance(controller, Controller):
            primary = as_watch(controller.primary)
            entry |= {"primary": self._add_watch(primary), "previous": controller.keeps_previous}
            if controller.finalize:
                entry["finalizer"] = "controller" if controller.own_finalizer else "plugin"
            if controller.writes_status:
                where = primary.namespaces
                status = Access(primary.kind, ["patch"], subresource="status", namespaces=where)
                self._add_access(status)
        if debounce := controller.debounce:
            quiet, longest = milliseconds(debounce.quiet), milliseconds(debounce.longest)
            entry["debounce"] = {"quietMs": quiet, "longestMs": longest}
        entry["owns"] = []
        for watch in map(as_watch, controller.owns):
            entry["owns"].append(self._add_watch(watch))
            access = Access(watch.kind, ["create", "patch", "delete"], namespaces=watch.namespaces)
            self._add_access(access)
        for watch in map(as_watch, controller.reads):
            self._add_watch(watch)
        for access in controller.access:
            self._add_access(access)
        self.controllers.append(entry)

    def _add_watch(self, watch: Watch[Any]) -> str:
        """Gives the watch's name. Equal watches are one."""
        if watch not in self._given:
            entry = {
                "name": watch.name or self._free_name(watch.kind),
                **_kind(watch.kind),
                "namespaces": watch.namespaces,
                "labelSelector": watch.label_selector,
                "fieldSelector": watch.field_selector,
                "metadataOnly": watch.metadata_only,
                "optional": watch.optional,
                "changes": watch.changes and asdict(watch.changes),
                "indexes": [given(asdict(index)) for index in watch.indexes],
            }
            self._given.append(watch)
            self.watches.append(given(entry))
        return str(self.watches[self._given.index(watch)]["name"])

    def _free_name(self, kind: Kind[Any]) -> str:
        group = kind.api_version.rpartition("/")[0]
        base = f"{kind.kind.lower()}.{group}".rstrip(".")
        name, number = base, 1
        while any(other["name"] == name for other in self.watches):
            number += 1
            name = f"{base}-{number}"
        return name

    def _add_access(self, access: Access) -> None:
        """Joins the entry that covers the same objects, if there is one."""
        place = {"subresource": access.subresource, "namespaces": access.namespaces}
        entry = given({**_kind(access.kind), **place, "verbs": []})
        same = next((other for other in self.writes if {**other, "verbs": []} == entry), None)
        if same is None:
            self.writes.append(same := entry)
        same["verbs"] = list(dict.fromkeys([*same["verbs"], *access.verbs]))


def _kind(kind: Kind[Any]) -> dict[str, Any]:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "resource": kind.resource,
        "clusterScoped": kind.cluster_scoped or None,
    }
