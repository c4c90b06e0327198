"""Projections, and deriving them from types."""

import json
import unittest
from collections.abc import Sequence
from typing import Annotated, Any, Generic, NotRequired, Optional, TypedDict, TypeVar

import berth
from berth import _plugin

T = TypeVar("T")
PODS = berth.Kind[Any]("v1", "Pod")


class Container(TypedDict):
    image: str


class Node(Container):
    children: "list[Node]"


class Box(TypedDict, Generic[T]):
    content: T


def typed(fields: dict[str, Any]) -> Any:
    make: Any = TypedDict
    return make("Made", fields)


class Projection(unittest.TestCase):
    def test_watches_that_differ_in_their_projection_stay_apart(self) -> None:
        given: list[list[str] | None] = [None, ["a"], ["b"], ["a"], []]
        plugin = berth.Plugin(watches=[berth.Watch(PODS, projection=each) for each in given])
        watches = json.loads(_plugin.describe(lambda: plugin, "{}"))["watches"]
        found = [watch.get("projection", "absent") for watch in watches]
        self.assertEqual(found, ["absent", ["a"], ["b"], []])

    def test_paths_pass_through_lists_and_what_is_optional(self) -> None:
        class Spec(TypedDict):
            e: NotRequired[list[list[Container | None]]]
            d: Optional[Container]  # noqa: UP045 - it is another type at run time
            c: Sequence[Container]
            b: Annotated[Container, "note"]
            a: Box[int]

        paths = ["a.content", "b.image", "c.image", "d.image", "e.image"]
        self.assertEqual(berth.fields_of(Spec), paths)

    def test_what_has_no_exact_fields_is_taken_whole(self) -> None:
        odd: list[Any] = [{}, {"b": "Unknown"}, {"": int, "b": int}, {"\"]']": int, "b": int}]
        wholes: list[Any] = [Any, list, dict[str, Container], Container | Node, *map(typed, odd)]
        for whole in wholes:
            with self.subTest(whole):
                self.assertIsNone(berth.fields_of(whole))
                self.assertEqual(berth.fields_of(typed({"a": whole})), ["a"])

    def test_a_type_is_taken_whole_where_it_recurs(self) -> None:
        paths = berth.fields_of(typed({"a": Node, "b": Node}))
        self.assertEqual(paths, ["a.children", "a.image", "b.children", "b.image"])

    def test_odd_names_are_quoted(self) -> None:
        of = typed({"a.b/c": typed({"$x_y-z/1": int, 'q"]': int})})
        self.assertEqual(berth.fields_of(of), ['["a.b/c"].$x_y-z/1', '["a.b/c"][\'q"]\']'])

    def test_paths_are_cut_to_what_berth_takes(self) -> None:
        wide = deep = typed({"a": int})
        for _ in range(40):
            wide, deep = typed({"l": wide, "r": wide}), typed({"a": deep})
        paths = berth.fields_of(wide) or []
        self.assertEqual((len(paths), paths[0]), (256, "l.l.l.l.l.l.l.l"))
        self.assertEqual(berth.fields_of(deep), [".".join("a" * 32)])
        self.assertIsNone(berth.fields_of(typed({f"f{at}": int for at in range(257)})))
