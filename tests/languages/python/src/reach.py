"""The calls that reach beyond a key's own objects."""

from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen
from wsgiref.types import StartResponse, WSGIEnvironment

import berth
from probe import CONFIG_MAPS, PROBES, SECRETS, Context, Object

MAPS = berth.Watch(CONFIG_MAPS, name="maps")


def plugin(namespace: str) -> berth.Plugin:
    def echo(environ: WSGIEnvironment, start: StartResponse) -> list[bytes]:
        found = berth.cache(MAPS, namespace).get(environ["PATH_INFO"].removeprefix("/maps/"))
        if found is None:
            raise RuntimeError("a secret")
        seen = [environ[name] for name in ("QUERY_STRING", "HTTP_X_SENT", "REMOTE_USER")]
        start("201 Created", [("X-Seen", " ".join([found["data"]["note"], *seen]))])
        return [environ["wsgi.input"].read()]

    owns = [berth.Watch(SECRETS), berth.Watch(SECRETS, members=True)]
    return berth.Plugin(
        controllers=[berth.Controller("reach", PROBES, reconcile, owns=owns, writes_status=True)],
        handler=echo,
        watches=[MAPS],
        access=[berth.Access(CONFIG_MAPS, ["patch"])],
        rules=[
            berth.Rule(
                api_groups=[""],
                resources=["serviceaccounts"],
                verbs=["impersonate"],
                resource_names=["one"],
            )
        ],
        templates={"stamper": stamper},
    )


def stamper(stamp: str) -> berth.Controller[Object]:
    def put(cx: Context, _: Object) -> None:
        berth.api(CONFIG_MAPS, cx.namespace).patch(cx.name, {"data": {"stamp": stamp}})

    return berth.Controller("any", berth.Watch(CONFIG_MAPS, label_selector="stamp"), put)


def reconcile(cx: Context, probe: Object) -> None:
    note = probe["spec"]["note"]
    match probe["spec"]["do"]:
        case "call":
            cx.set_status({"called": call(note)})
        case "report":
            report(cx, note)
        case "spread":
            spread(cx, note)
        case "declare":
            cx.set_status({"ready": cx.declare("stamps", "stamper", note).ready})
        case "absent":
            try:
                berth.api(CONFIG_MAPS, cx.namespace).patch(note, {})
            except berth.ApiError as error:
                cx.set_status({"absent": error.reason == "NotFound"})
        case _:
            Path(note).read_bytes()


def call(url: str) -> str:
    try:
        with urlopen(Request(url, "sent 🦀".encode(), {"X-Sent": "yes"}), timeout=25) as response:
            length = response.getheader("Content-Length")
            return f"{response.status} {length} {response.read().decode()}"
    except URLError as error:
        return error.reason.reason if isinstance(error.reason, berth.ApiError) else str(error)


def report(cx: Context, name: str) -> None:
    found = berth.cache(MAPS, cx.namespace).get(name)
    if found is None:
        missing = berth.Condition("Found", "False", "Missing", name)
        cx.set_status({}, [missing, berth.Condition("Waiting", "Unknown")])
        return
    berth.warning(found, "Seen", cx.name)
    berth.Counter("reports_total").inc(2)
    berth.Gauge("level", "A level.").set(3, probe=cx.name)
    berth.Histogram("delay_seconds").observe(0.5)
    seen = [berth.Condition("Found", "True", "Seen", name), berth.Condition("Waiting", "Absent")]
    cx.set_status({"verdict": berth.readiness(found).status}, seen)


def spread(cx: Context, note: str) -> None:
    def secret(name: str) -> Object:
        return {"metadata": {"name": name}, "data": {"note": note}}

    cx.children(SECRETS, owner_reference=False).apply(secret("lone"))
    seen = {}
    for name in (member.name for member in berth.members() if member.ready):
        cx.children(SECRETS, member=name).apply(secret(name))
        copy = berth.cache(SECRETS, cx.namespace, member=name).get(name)
        seen[name] = copy and copy["data"]["note"]
    cx.set_status({"members": seen})
