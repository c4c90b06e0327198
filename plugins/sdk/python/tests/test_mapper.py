"""Keys and index values that functions give."""

import json
import unittest
from typing import Any
from unittest.mock import patch

import berth
from berth import _plugin

WIDGETS = berth.Kind[Any]("example.com/v1", "Widget")
PODS = berth.Kind[Any]("v1", "Pod")


def describe() -> berth.Plugin:
    """Each widget is indexed by its size, and wakes the key that is named so."""
    sized = berth.Watch(WIDGETS, indexes=[berth.Index("size", values=lambda it: [it["size"]])])
    controller = berth.Controller(
        "pods",
        PODS,
        lambda cx, pod: None,
        reads=[sized],
        maps=[berth.Map(sized, lambda it: [("a", it["size"])])],
        wakes_on_own_writes=True,
    )
    role = [berth.Rule(api_groups=[""], resources=["nodes"], verbs=["list"])]
    return berth.Plugin(controllers=[controller], single=True, role=role)


def mapped(leading: bool) -> Any:
    events = [
        {"watch": "widget.example.com", "cause": "added", "object": 2, "previous": None},
        {"watch": "widget.example.com", "cause": "modified", "object": 1, "previous": 0},
    ]
    request = json.dumps({"leading": leading, "events": events})
    with patch("berth._log.traceback"):
        answer = _plugin.map_events(describe, request, ['{"size": "1"}', '{"size": "2"}', "{}"])
    return json.loads(answer)


class Mapper(unittest.TestCase):
    def test_a_watch_that_is_read_and_mapped_is_declared_once(self) -> None:
        descriptor = json.loads(_plugin.describe(describe, "{}"))
        pods, widgets = descriptor["watches"]
        self.assertNotIn("mapped", pods)
        flags = [widgets["mapped"], widgets["indexes"][0]["mapped"], descriptor["mapper"]]
        flags += [descriptor["single"], descriptor["controllers"][0]["wakeOnOwnWrites"]]
        self.assertEqual(flags, [True] * 5)
        self.assertEqual(descriptor["role"][0]["resources"], ["nodes"])

    def test_both_sides_of_a_change_are_mapped_and_an_odd_object_fails_alone(self) -> None:
        leader, standby = mapped(True), mapped(False)
        key = {"controller": "pods", "namespace": "a", "event": 1}
        self.assertEqual(leader["keys"], [key | {"name": "2"}, key | {"name": "1"}])
        self.assertEqual(standby["keys"], [])
        self.assertEqual(standby["indexes"], [{"index": "size", "values": ["2"], "event": 1}])
        self.assertEqual(standby["errors"], [{"event": 0, "message": "KeyError: 'size'"}])

    def test_a_look_up_drops_the_candidates_that_lack_the_value(self) -> None:
        mapped(True)
        with patch("berth._host.items", return_value=[{"size": "1"}, {"size": "12"}]):
            self.assertEqual(list(berth.cache(WIDGETS).by_index("size", "1")), [{"size": "1"}])
            self.assertEqual(len(list(berth.cache(PODS).by_index("size", "1"))), 2)
