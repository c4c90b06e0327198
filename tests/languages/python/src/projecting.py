"""A watch that takes its fields from a type."""

from typing import TypedDict

import berth
from probe import PROBES, Context, Object


class Spec(TypedDict):
    do: str


class Deed(TypedDict):
    spec: Spec


def plugin() -> berth.Plugin:
    deeds = berth.Watch(PROBES, projection=berth.fields_of(Deed))
    controller = berth.Controller("projecting", deeds, reconcile, writes_status=True)
    return berth.Plugin(controllers=[controller])


def reconcile(cx: Context, probe: Object) -> None:
    cx.set_status({"spec": probe["spec"]})
