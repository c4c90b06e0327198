"""Admission webhooks and a conversion."""

from datetime import timedelta
from typing import TypedDict

import berth
from probe import CONFIG_MAPS, HALF


class Part(TypedDict):
    name: str
    count: int


class GadgetSpec(TypedDict, total=False):
    do: str
    note: str
    size: int
    parts: list[Part]


class Gadget(TypedDict):
    spec: GadgetSpec


Request = berth.AdmissionRequest[Gadget]
Verdict = berth.Allow | berth.Deny | None


def admission(group: str, namespace: str) -> berth.Plugin:
    gadgets = berth.Kind[Gadget](f"{group}/v1", "Gadget")
    return berth.Plugin(
        webhooks=[
            berth.Validator(
                "check",
                gadgets,
                check,
                operations=["CREATE", "UPDATE", "DELETE"],
                reads=[CONFIG_MAPS],
            ),
            berth.Mutator("fill", gadgets, fill, reads=[CONFIG_MAPS]),
            berth.Validator(
                "options",
                gadgets,
                lambda _: berth.Deny("options"),
                subresource="status",
                operations=["UPDATE"],
                namespaces=[namespace],
                namespace_selector="!skip",
                object_selector="guarded=yes",
                match_conditions={"has-status": "has(object.status)"},
                failure_policy="Ignore",
                timeout=timedelta(seconds=7),
            ),
            berth.Mutator(
                "again",
                gadgets,
                lambda _: None,
                object_selector="again",
                reinvocation_policy="IfNeeded",
            ),
        ]
    )


def check(request: Request) -> Verdict:
    spec = request.object["spec"]
    note = spec.get("note", "")
    if request.operation == "DELETE":
        return berth.Deny("held") if note == "hold" else show(request, "-")
    match spec.get("do"):
        case "show":
            return show(request, note)
        case "read":
            if found := berth.cache(CONFIG_MAPS, request.namespace).get(note):
                return berth.Allow(warnings=[found["data"]["note"]])
            return berth.Deny(f"no ConfigMap {note}")
        case "causes":
            causes = [
                berth.StatusCause(field="spec.size", message="too large"),
                berth.StatusCause(field="spec.parts", message=note, reason="FieldValueRequired"),
            ]
            return berth.Deny("bad gadget", causes=causes, warnings=["think again"])
        case "error":
            raise berth.TerminalError(note)
        case "panic":
            raise RuntimeError(note)
    return None


def show(request: Request, new: str) -> berth.Allow:
    user, old = request.user, request.old_object
    seen = {
        "new": new,
        "old": old["spec"].get("note", "") if old else "-",
        "user": user.name,
        "uid": user.uid,
        "groups": ",".join(user.groups),
        "extra": ",".join(user.extra.get("scope", [])),
        "dryRun": str(request.dry_run).lower(),
    }
    words = " ".join(f"{name}={value}" for name, value in seen.items())
    return berth.Allow(warnings=[f"{request.operation} {request.namespace}/{request.name} {words}"])


def fill(request: Request) -> Verdict:
    spec = request.object["spec"]
    if spec.get("do") == "refuse":
        return berth.Deny(spec["note"] + HALF)
    if spec.get("do") != "fill":
        return None
    spec["size"] = spec.get("size") or 3
    spec["parts"] = [part for part in spec.get("parts", []) if part["name"] != "drop"]
    if all(part["name"] != "first" for part in spec["parts"]):
        spec["parts"].insert(0, {"name": "first", "count": 1})
    if defaults := berth.cache(CONFIG_MAPS, request.namespace).get("defaults"):
        spec["note"] = defaults["data"]["note"]
    return berth.Allow(warnings=[f"filled on {request.operation}"])


class SpecV1(TypedDict):
    address: str
    bytes: int


class SpecV2(TypedDict):
    host: str
    port: int
    bytes: int


class Endpoint(TypedDict):
    host: str
    port: int


class SpecV3(TypedDict):
    endpoint: Endpoint
    limit: int


class V1(TypedDict):
    spec: SpecV1


class V2(TypedDict):
    spec: SpecV2


class V3(TypedDict):
    spec: SpecV3


def conversion(group: str, optional: bool) -> berth.Plugin:
    v1 = berth.Spoke(berth.Kind[V1](f"{group}/v1", "Gizmo"), from_v1, to_v1)
    v3 = berth.Spoke(berth.Kind[V3](f"{group}/v3", "Gizmo"), from_v3, to_v3)
    hub = berth.Kind[V2](f"{group}/v2", "Gizmo")
    return berth.Plugin(conversions=[berth.Conversion(hub, [v1, v3], optional=optional)])


def from_v1(gizmo: V1) -> V2:
    spec = gizmo["spec"]
    host, colon, port = spec["address"].rpartition(":")
    if not colon:
        raise berth.TerminalError(f"no port in {spec['address']}")
    return {"spec": {"host": host, "port": int(port), "bytes": spec["bytes"]}}


def to_v1(gizmo: V2) -> V1:
    spec = gizmo["spec"]
    return {"spec": {"address": f"{spec['host']}:{spec['port']}", "bytes": spec["bytes"]}}


def from_v3(gizmo: V3) -> V2:
    spec = gizmo["spec"]
    return {"spec": {**spec["endpoint"], "bytes": spec["limit"]}}


def to_v3(gizmo: V2) -> V3:
    spec = gizmo["spec"]
    endpoint: Endpoint = {"host": spec["host"], "port": spec["port"]}
    return {"spec": {"endpoint": endpoint, "limit": spec["bytes"]}}
