"""Admission and conversion, from the host's request to the answer."""

import json
import unittest
from datetime import timedelta
from typing import Any

import berth
from berth import _log, _plugin

Object = dict[str, Any]
Request = berth.AdmissionRequest[Any]

V1, V2, V3 = (berth.Kind[Any](f"example.com/v{number}", "Widget") for number in (1, 2, 3))
PODS = berth.Kind[Any]("v1", "Pod")
LARGE = 2**53 + 1


def described(**fields: Any) -> Any:
    return json.loads(_plugin.describe(lambda: berth.Plugin(**fields), "{}"))


def admitted(webhook: berth.Validator[Any] | berth.Mutator[Any], **fields: object) -> Any:
    request: Object = {
        "webhook": "a",
        "operation": "CREATE",
        "namespace": "n",
        "name": "w",
        "object": {"spec": {"large": LARGE, "ratio": 1.0}},
        "oldObject": None,
        "user": {"name": "u", "uid": "1", "groups": ["g"], "extra": {"e": ["x"]}, "new": 1},
        "dryRun": True,
    }
    plugin = berth.Plugin(webhooks=[berth.Validator("other", PODS, lambda _: None), webhook])
    return json.loads(_plugin.admit(lambda: plugin, json.dumps(request | fields)))


def converted(spokes: list[berth.Spoke[Any, Any]], wanted: berth.Kind[Any], *objects: Any) -> Any:
    # The same kind in another group, before and after.
    hub, spoke = (berth.Kind[Any](f"other.com/v{number}", "Widget") for number in (1, 2))
    other = berth.Conversion(hub, [berth.Spoke(spoke, dict, dict)])
    plugin = berth.Plugin(conversions=[other, berth.Conversion(V2, spokes), other])
    request = {"kind": "Widget", "apiVersion": wanted.api_version, "objects": objects}
    return json.loads(_plugin.convert(lambda: plugin, json.dumps(request)))


class Descriptor(unittest.TestCase):
    def test_a_plugin_without_webhooks_names_none(self) -> None:
        self.assertEqual(list(described()), ["watches", "controllers", "writes", "reuse"])

    def test_reads_share_the_watches_of_controllers(self) -> None:
        chosen = berth.Watch(PODS, label_selector="a")
        descriptor = described(
            controllers=[berth.Controller("c", PODS, lambda *_: None)],
            webhooks=[berth.Validator("a", V1, lambda _: None, reads=[chosen, PODS, chosen])],
        )
        self.assertEqual([watch["name"] for watch in descriptor["watches"]], ["pod", "pod-2"])
        entry = {"name": "a", "type": "validating", "apiVersion": V1.api_version, "kind": "Widget"}
        self.assertEqual(descriptor["webhooks"], [entry | {"reads": ["pod-2", "pod"]}])

    def test_empty_options_reach_the_host_and_a_timeout_is_rounded_up(self) -> None:
        for timeout, seconds in [(timedelta(), 0), (timedelta(seconds=1.1), 2)]:
            hook = berth.Mutator(
                "a", V1, lambda _: None, operations=[], namespaces=[], timeout=timeout
            )
            [entry] = described(webhooks=[hook])["webhooks"]
            options = [entry[name] for name in ("operations", "namespaces", "timeoutSeconds")]
            self.assertEqual(options, [[], [], seconds])

    def test_a_conversion_lists_the_versions_of_one_kind(self) -> None:
        conversion = berth.Conversion(V2, [berth.Spoke(V1, dict, dict)], optional=True)
        versions = [V2.api_version, V1.api_version]
        entry = {"apiVersions": versions, "kind": "Widget", "optional": True}
        self.assertEqual(described(conversions=[conversion])["conversions"], [entry])
        with self.assertRaisesRegex(ValueError, "Widget has a spoke of Pod"):
            described(conversions=[berth.Conversion(V2, [berth.Spoke(PODS, dict, dict)])])


class Admission(unittest.TestCase):
    def test_a_deletion_is_about_the_old_object(self) -> None:
        seen: list[Request] = []
        old: Object = {"spec": {}}
        hook = berth.Validator("a", V1, seen.append)
        answer = admitted(hook, operation="DELETE", object=None, oldObject=old)
        self.assertEqual(answer, {"result": "allow", "warnings": []})
        expected = berth.AdmissionRequest(
            operation="DELETE",
            namespace="n",
            name="w",
            object=old,
            old_object=old,
            user=berth.User(name="u", uid="1", groups=["g"], extra={"e": ["x"]}),
            dry_run=True,
        )
        self.assertEqual(seen, [expected])

    def test_a_denial_has_valid_text_and_no_empty_reason(self) -> None:
        half = chr(0xD83E)
        causes = [berth.StatusCause(field="f", message=half), berth.StatusCause(reason="R")]
        denial = berth.Deny(half, causes=causes, warnings=[half])
        expected = {
            "result": "deny",
            "message": r"\ud83e",
            "causes": [
                {"field": "f", "message": r"\ud83e"},
                {"field": "", "message": "", "reason": "R"},
            ],
            "warnings": [r"\ud83e"],
        }
        self.assertEqual(admitted(berth.Validator("a", V1, lambda _: denial)), expected)

    def test_only_a_mutator_that_allows_and_changes_sends_the_object(self) -> None:
        def change(request: Request) -> None:
            request.object["spec"]["size"] = 3

        def change_and_deny(request: Request) -> berth.Deny:
            change(request)
            return berth.Deny()

        answer = admitted(berth.Mutator("a", V1, change))
        self.assertEqual(answer["object"], {"spec": {"large": LARGE, "ratio": 1.0, "size": 3}})
        self.assertEqual(answer["unchanged"], {"spec": {"large": LARGE, "ratio": 1.0}})
        self.assertNotIn("object", admitted(berth.Validator("a", V1, change)))
        self.assertNotIn("object", admitted(berth.Mutator("a", V1, change_and_deny)))
        self.assertNotIn("object", admitted(berth.Mutator("a", V1, lambda _: None)))

    def test_a_mistake_is_an_error_and_never_allows(self) -> None:
        mistakes: dict[str, Any] = {
            "not bool": lambda _: False,
            "not dict": lambda request: request.object,
            "KeyError": lambda request: request.object["status"],
            "not JSON serializable": lambda request: request.object.update(spec={1}),
            "must stay a dict": lambda request: setattr(request, "object", None),
        }
        for words, mistake in mistakes.items():
            with self.subTest(words), self.assertLogs(_log.logger):
                answer = admitted(berth.Mutator("a", V1, mistake))
                self.assertEqual(answer["result"], "error")
                self.assertIn(words, answer["message"])


class Conversion(unittest.TestCase):
    def test_each_object_takes_its_own_way(self) -> None:
        def step(name: str) -> Any:
            return lambda widget: {"spec": [*widget["spec"], name]}

        spokes = [berth.Spoke(V1, step("1-2"), step("2-1")), berth.Spoke(V3, step("3-2"), dict)]
        v1, v2, v3 = ({"apiVersion": it.api_version, "spec": [LARGE]} for it in (V1, V2, V3))
        for wanted, objects, ways in [
            (V2, [v3, v1], [["3-2"], ["1-2"]]),
            (V1, [v2, v3], [["2-1"], ["3-2", "2-1"]]),
        ]:
            specs = [it["spec"] for it in converted(spokes, wanted, *objects)["objects"]]
            self.assertEqual(specs, [[LARGE, *way] for way in ways])

    def test_fields_are_carried_into_the_hub_and_out_of_it(self) -> None:
        seen = []

        def to_hub(widget: Object) -> Object:
            del widget["status"]
            metadata = {"labels": {"old": None}, "annotations": {"saved": "1"}}
            return {"metadata": metadata, "spec": 2, "old": None}

        def from_hub(widget: Object) -> Object:
            seen.append(widget)
            return {"metadata": {"annotations": {"more": "2"}}, "spec": 3}

        spokes = [berth.Spoke(V1, to_hub, dict), berth.Spoke(V3, dict, from_hub)]
        metadata: Object = {"name": "w", "labels": {"old": ""}}
        v1 = {"apiVersion": V1.api_version, "metadata": metadata, "spec": 1, "status": 1, "old": 1}
        [v3] = converted(spokes, V3, v1)["objects"]
        metadata = {"name": "w", "annotations": {"saved": "1"}}
        hub = {"apiVersion": V2.api_version, "metadata": metadata, "spec": 2, "status": 1}
        self.assertEqual(seen, [hub])
        metadata = {
            "name": "w",
            "labels": {"old": None},
            "annotations": {"saved": "1", "more": "2"},
        }
        self.assertEqual(v3, hub | {"metadata": metadata, "spec": 3, "old": None})

    def test_a_function_that_returns_nothing_fails_the_request(self) -> None:
        spoke = berth.Spoke[Any, Any](V1, lambda _: None, dict)
        metadata = {"namespace": "n", "name": "w"}
        with self.assertLogs(_log.logger):
            answer = converted([spoke], V2, {"apiVersion": V1.api_version, "metadata": metadata})
        message = "n/w: TypeError: a conversion returns a dict, not NoneType"
        self.assertEqual(answer, {"error": message})
