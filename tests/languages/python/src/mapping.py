"""Functions that give keys and index values, updates, a single instance and a role."""

import itertools
import os

import berth
from probe import CONFIG_MAPS, PROBES, SECRETS, Context, Object

calls = itertools.count(1)


def plugin() -> berth.Plugin:
    capitals = berth.Index("to", values=lambda it: [it["data"]["to"].upper()])
    maps = berth.Map(
        berth.Watch(CONFIG_MAPS, indexes=[capitals]),
        lambda it: [(it["metadata"]["namespace"], it["data"]["to"])],
    )
    controller = berth.Controller(
        "mapping",
        PROBES,
        reconcile,
        maps=[maps],
        access=[berth.Access(CONFIG_MAPS, ["update", "deletecollection"])],
        wakes_on_own_writes=True,
        writes_status=True,
    )
    role = [berth.Rule(api_groups=[""], resources=["secrets"], verbs=["list", "watch"])]
    return berth.Plugin(controllers=[controller], single=True, role=role)


def reconcile(cx: Context, probe: Object) -> None:
    match probe["spec"]["do"]:
        case "move":
            move(cx, probe["spec"]["note"])
        case "wait" if "dependency" in cx.causes:
            cx.set_status({"woken": True})
        case "count":
            cx.set_status({"calls": min(next(calls), 3)})
        case "start":
            secret = berth.cache(SECRETS, cx.namespace).get(probe["spec"]["note"]) or {}
            cx.set_status({"data": secret.get("data"), "greeting": os.getenv("GREETING", "")})


def move(cx: Context, name: str) -> None:
    cache, api = berth.cache(CONFIG_MAPS, cx.namespace), berth.api(CONFIG_MAPS, cx.namespace)
    found = cache.get(name)
    if found and found["data"]["to"] != "b":
        api.update({**found, "data": {"to": "b"}})
        api.delete_collection(label_selector="old")
        held = {to: cache.by_index("to", to.upper()) for to in ("a", "b")}
        cx.set_status({to: [it["metadata"]["name"] for it in maps] for to, maps in held.items()})
