"""The calls that the sample controller does not make."""

import logging
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import berth

Object = dict[str, Any]
Context = berth.Context[Object]

PROBES = berth.Kind[Object]("languages.berth.dev/v1", "Probe")
CONFIG_MAPS = berth.Kind[Object]("v1", "ConfigMap")
SECRETS = berth.Kind[Object]("v1", "Secret")
PALETTE = berth.Watch(
    CONFIG_MAPS,
    name="palette",
    label_selector="set",
    changes=berth.Changes(labels=True, fields=["data"]),
    indexes=[berth.Index("colour", field="data.colour")],
)
# Half of a surrogate pair, which is not Unicode.
HALF = chr(0xD83E)

log = logging.getLogger(__name__)


def plugin(namespace: str) -> berth.Plugin:
    def count(cx: berth.Context[None]) -> None:
        probes = len(list(berth.cache(PROBES).list()))
        berth.api(CONFIG_MAPS, namespace).apply(config_map("census", probes=str(probes)))

    probe = berth.Controller(
        "probe",
        PROBES,
        reconcile,
        finalize=finalize,
        gone=gone,
        owns=[SECRETS],
        reads=[PALETTE],
        access=[berth.Access(CONFIG_MAPS, ["create", "patch", "delete", "get", "list"])],
        writes_status=True,
        keeps_previous=True,
    )
    debounce = berth.Debounce(timedelta(milliseconds=10), timedelta(milliseconds=100))
    census = berth.Singleton("census", count, reads=[PROBES], debounce=debounce)
    return berth.Plugin(controllers=[probe, census])


def reconcile(cx: Context, probe: Object) -> berth.Result | None:
    note = probe["spec"]["note"]
    match probe["spec"]["do"]:
        case "read":
            read(cx)
        case "write":
            write(cx, note)
        case "once" | "keep" | "apply" | "replace" as action:
            return child(cx, action, note)
        case "text":
            applied = berth.api(CONFIG_MAPS, cx.namespace).apply(config_map("text", note=note))
            cx.set_status({"text": applied["data"]})
        case "previous":
            if cx.previous and cx.previous["spec"]["note"] != note:
                cx.set_status({"previous": cx.previous["spec"]["note"]})
        case "requeue":
            if "requeue" not in cx.causes:
                return berth.Result(requeue_after=timedelta(milliseconds=50))
            cx.set_status({"requeued": cx.uid})
        case "error":
            raise RuntimeError(note)
        case "terminal":
            cx.warning("Failed", note + HALF)
            raise berth.TerminalError(note + HALF)
        case _:
            probe.pop(note)
    return None


def read(cx: Context) -> None:
    palette = berth.cache(PALETTE, cx.namespace)
    one = palette.get("one")
    cx.set_status(
        {
            "one": one and one["data"],
            "listed": names(palette.list(label_selector="set=a")),
            "indexed": names(palette.by_index("colour", "red")),
            "filler": sum(len(each["data"].get("filler", "")) for each in palette.list()),
        }
    )


def write(cx: Context, note: str) -> None:
    api = berth.api(CONFIG_MAPS, cx.namespace)
    try:
        api.create(config_map("made", note=note))
    except berth.ApiError as error:
        if error.reason != "AlreadyExists":
            raise
    refusal = None
    try:
        api.delete("made", resource_version="1")
    except berth.ApiError as error:
        refusal = f"{error.code} {error.reason}"
    api.apply(config_map("applied", a="1"))
    api.patch("applied", {"data": {"b": "2"}})
    api.patch("applied", [{"op": "add", "path": "/data/c", "value": "3"}], type="json")
    api.delete("doomed", propagation="Background")
    patched = api.patch("applied", {"data": {"d": "4"}}, type="strategic")
    made = api.live_get("made")
    log.warning("wrote it all", extra={"note": note})
    cx.event("Wrote", note)
    cx.set_status(
        {
            "patched": patched["data"],
            "made": made and made["data"],
            "deleted": api.live_get("doomed") is None,
            "listed": names(api.live_list(field_selector="metadata.name=applied")),
            "refusal": refusal,
        }
    )


def child(cx: Context, action: str, note: str) -> berth.Result:
    secrets = cx.children(SECRETS)
    secret = {"metadata": {"name": cx.name}, "immutable": True, "data": {"note": note}}
    data = None
    try:
        match action:
            case "once":
                data = secrets.create_once(secret)["data"]
            case "keep":
                secrets.keep(note)
            case "apply":
                data = secrets.apply(secret)["data"]
            case _:
                data = secrets.apply(secret, replace_if_immutable=True)["data"]
    except berth.ApiError as error:
        causes = [[cause.reason, cause.field, cause.message] for cause in error.causes]
        refusal = {"reason": error.reason, "message": str(error), "causes": causes}
        cx.set_status({"child": None, "refusal": refusal})
        return berth.Result()
    cx.set_status({"child": data, "refusal": None})
    return berth.Result(prune=True)


def finalize(cx: Context, probe: Object) -> berth.Result | None:
    if probe["spec"]["note"] != "hold":
        return None
    cx.set_status({"held": True})
    return berth.Result(requeue_after=timedelta(hours=1))


def gone(cx: Context, last: Object | None) -> None:
    if last:
        farewell = config_map(f"{cx.name}-gone", note=last["spec"]["note"])
        berth.api(CONFIG_MAPS, cx.namespace).apply(farewell)


def config_map(name: str, **data: str) -> Object:
    return {"metadata": {"name": name}, "data": data}


def names(objects: Iterable[Object]) -> list[str]:
    return [each["metadata"]["name"] for each in objects]
