"""The parts of the SDK that need no host."""

import json
import unittest
from datetime import timedelta
from typing import Any
from wsgiref.validate import validator

import berth
from berth import _plugin

WIDGETS = berth.Kind[Any]("example.com/v1", "Widget")
PODS = berth.Kind[Any]("v1", "Pod")


def later(cx: berth.Context[Any], widget: Any) -> berth.Result:
    return berth.Result(requeue_after=timedelta(microseconds=1))


def refuse(cx: berth.Context[Any], widget: Any) -> None:
    raise berth.TerminalError("in use")


def describe() -> berth.Plugin:
    controller = berth.Controller(
        "a",
        WIDGETS,
        later,
        finalize=refuse,
        owns=[PODS],
        reads=[PODS, berth.Watch(PODS, label_selector="a=b")],
        access=[berth.Access(PODS, ["get", "patch"])],
    )
    return berth.Plugin(controllers=[controller])


def answer(**fields: object) -> Any:
    request: dict[str, object] = {
        **dict.fromkeys(["uid", "object", "previous"]),
        "cacheBehind": False,
        "controller": "a",
        "key": {"namespace": "n", "name": "w"},
        "causes": [],
        "failures": 0,
    }
    return json.loads(_plugin.reconcile(describe, json.dumps(request | fields)))


class Sdk(unittest.TestCase):
    def test_equal_watches_and_overlapping_access_are_merged(self) -> None:
        descriptor = json.loads(_plugin.describe(describe, "{}"))
        names = [watch["name"] for watch in descriptor["watches"]]
        self.assertEqual(names, ["widget.example.com", "pod", "pod-2"])
        verbs = [write["verbs"] for write in descriptor["writes"]]
        self.assertEqual(verbs, [["create", "patch", "delete", "get"]])

    def test_each_call_reaches_the_function_that_it_names(self) -> None:
        requeued = {"result": "requeue", "afterMs": 1, "prune": False}
        self.assertEqual(answer(function="reconcile"), requeued)
        self.assertEqual(answer(function="none"), {"result": "done", "prune": False})
        self.assertEqual(answer(function="gone"), {"result": "done", "prune": True})
        self.assertEqual(answer(function="finalize"), {"result": "terminal", "message": "in use"})

    def test_a_handler_is_called_as_wsgi_demands(self) -> None:
        def echo(environ: Any, start: Any) -> list[bytes]:
            start("201 Created", [("Content-Type", "text/plain")])
            words = [environ[name] for name in ("PATH_INFO", "HTTP_X_A", "REMOTE_USER")]
            return [" ".join(words).encode(), environ["wsgi.input"].read(9)]

        headers = [["x-a", "1"], ["x_a", "2"], ["x-a", "3"], ["content-length", "1"]]
        head = {"method": "PUT", "path": "/a%20b", "query": None, "headers": headers}
        request = json.dumps(head | {"user": {"name": "u"}, "stale": False, "prefix": "/p"})
        response = _plugin.handle(lambda: berth.Plugin(handler=validator(echo)), request, b"!")
        sent = {"status": 201, "headers": [("Content-Type", "text/plain")]}
        self.assertEqual(response, (sent, b"/a b 1,3 u!"))
