"""The sample controller. ../../README.md describes the probes."""

from typing import Any, NotRequired, TypedDict

import berth
import hooks
import mapping
import probe
import projecting
import reach


class FooSpec(TypedDict):
    deploymentName: str
    replicas: NotRequired[int]


class Foo(TypedDict):
    spec: FooSpec


FOOS = berth.Kind[Foo]("samplecontroller.k8s.io/v1alpha1", "Foo")
DEPLOYMENTS = berth.Kind[dict[str, Any]]("apps/v1", "Deployment")


def describe() -> berth.Plugin:
    if group := berth.config().get("admission"):
        return hooks.admission(group, berth.config()["namespace"])
    if group := berth.config().get("conversion"):
        return hooks.conversion(group, berth.config().get("optional", False))
    if "mapping" in berth.config():
        return mapping.plugin()
    if "projecting" in berth.config():
        return projecting.plugin()
    if "reach" in berth.config():
        return reach.plugin(berth.config()["reach"])
    match berth.config().get("probes"):
        case None:
            foo = berth.Controller("foo", FOOS, reconcile, owns=[DEPLOYMENTS], writes_status=True)
            return berth.Plugin(controllers=[foo])
        case str(namespace):
            return probe.plugin(namespace)
        case _:
            raise ValueError("probes must name a namespace")


def reconcile(cx: berth.Context[Foo], foo: Foo) -> berth.Result:
    name = foo["spec"]["deploymentName"]
    # The read subscribes to this name, whoever holds it now.
    current = berth.cache(DEPLOYMENTS, cx.namespace).get(name) or {}

    try:
        cx.children(DEPLOYMENTS).apply(deployment(cx.name, foo["spec"]))
    except berth.ApiError as error:
        if error.reason != "NotOwned":
            raise
        message = f"the Deployment {name} exists and does not belong to this Foo"
        cx.warning("ErrResourceExists", message)
        raise berth.TerminalError(message) from error

    cx.set_status({"availableReplicas": current.get("status", {}).get("availableReplicas", 0)})
    # Pruning removes the old Deployment when `deploymentName` changes.
    return berth.Result(prune=True)


def deployment(owner: str, spec: FooSpec) -> dict[str, Any]:
    labels = {"app": "nginx", "controller": owner}
    return {
        "metadata": {"name": spec["deploymentName"]},
        "spec": {
            "replicas": spec.get("replicas", 1),
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "nginx", "image": "nginx:latest"}]},
            },
        },
    }
