"""Keeps a ConfigMap with a message for each Greeting."""

from typing import Any, TypedDict

import berth


# A type needs only the fields that the plugin reads.
class GreetingSpec(TypedDict):
    name: str


class Greeting(TypedDict):
    spec: GreetingSpec


GREETINGS = berth.Kind[Greeting]("example.com/v1", "Greeting")
CONFIG_MAPS = berth.Kind[Any]("v1", "ConfigMap")


def describe() -> berth.Plugin:
    """Says what the plugin watches and writes. Berth refuses everything else."""
    controller = berth.Controller(
        "greeting", GREETINGS, reconcile, owns=[CONFIG_MAPS], writes_status=True
    )
    return berth.Plugin(version="0.1.0", controllers=[controller])


def reconcile(cx: berth.Context[Greeting], greeting: Greeting) -> None:
    """Runs when a Greeting or its ConfigMap changes."""
    message = f"Hello, {greeting['spec']['name']}!"
    config_map = {"metadata": {"name": cx.name}, "data": {"message": message}}
    cx.children(CONFIG_MAPS).apply(config_map)
    cx.set_status({"message": message})
