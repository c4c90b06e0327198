"""The parts of the SDK that need no host."""

import json
import random
import unittest
from datetime import timedelta
from typing import Any

import berth
from berth import _plugin, _status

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
        **dict.fromkeys(["gone", "finalizing", "cacheBehind"], False),
        "controller": "a",
        "key": {"namespace": "n", "name": "w"},
        "causes": [],
        "failures": 0,
    }
    return json.loads(_plugin.reconcile(describe, json.dumps(request | fields)))


def any_dict(rng: random.Random, depth: int, nulls: list[None]) -> dict[str, Any]:
    def value() -> Any:
        if depth and rng.random() < 0.5:
            return any_dict(rng, depth - 1, nulls)
        return rng.choice([1, True, [0], [False], *nulls])

    return {name: value() for name in "abc" if rng.random() < 0.5}


def merge(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    merged = target | {name: merge(target.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if value is not None}


class Sdk(unittest.TestCase):
    def test_equal_watches_and_overlapping_access_are_merged(self) -> None:
        descriptor = json.loads(_plugin.describe(describe, "{}"))
        names = [watch["name"] for watch in descriptor["watches"]]
        self.assertEqual(names, ["widget.example.com", "pod", "pod-2"])
        verbs = [write["verbs"] for write in descriptor["writes"]]
        self.assertEqual(verbs, [["create", "patch", "delete", "get"]])

    def test_the_state_of_the_object_chooses_the_function(self) -> None:
        live = {"metadata": {"name": "w"}}
        deleting = {"metadata": {"deletionTimestamp": "x"}}
        self.assertEqual(answer(object=live), {"result": "requeue", "afterMs": 1, "prune": False})
        self.assertEqual(answer(object=deleting), {"result": "done", "prune": False})
        self.assertEqual(answer(gone=True), {"result": "done", "prune": True})
        finalized = answer(object=live, gone=True, finalizing=True)
        self.assertEqual(finalized, {"result": "terminal", "message": "in use"})

    def test_a_status_is_skipped_exactly_when_it_would_change_nothing(self) -> None:
        rng = random.Random(2)
        for _ in range(5000):
            before, wanted = any_dict(rng, 2, []), any_dict(rng, 2, [None])
            after = merge(before, _status.patch(before, wanted))
            unchanged = json.dumps(before, sort_keys=True) == json.dumps(after, sort_keys=True)
            self.assertTrue(_status.is_met(after, wanted), (before, wanted))
            self.assertEqual(_status.is_met(before, wanted), unchanged, (before, wanted))
