"""Calls to the host, through the bindings that componentize-py makes during a build."""

import importlib
import json
from collections.abc import Iterator
from typing import Any

from ._errors import ApiError, StatusCause

try:
    Err: Any = importlib.import_module("componentize_py_types").Err
    _INTERFACES = {
        name: importlib.import_module(f"wit_world.imports.{name}")
        for name in ("api", "cache", "http", "runtime", "types")
    }
except ModuleNotFoundError:
    # A plugin can also be imported on the developer's machine, to test its pure functions.
    _INTERFACES = {}


def call(interface: str, function: str, *arguments: object) -> Any:
    if not _INTERFACES:
        message = "this call works only inside Berth; try it with `berth test`"
        raise ApiError(501, "NotImplemented", message)
    try:
        return getattr(_INTERFACES[interface], function)(*arguments)
    except Err as refusal:
        error = refusal.value
        raise ApiError(error.code, error.reason, error.message, causes=_causes()) from None


def _causes() -> list[StatusCause]:
    """The causes of the error that the host has just given."""
    return [
        StatusCause(reason=cause["reason"], message=cause["message"], field=cause["field"])
        for cause in json.loads(_INTERFACES["api"].error_details())["causes"]
    ]


def message(head: object, body: bytes) -> Any:
    """An HTTP request or response, as the bindings take it."""
    return call("types", "Message", encode(head), body)


def fetch(interface: str, function: str, *arguments: str) -> Any:
    """Calls a function that gives JSON, or nothing."""
    text = call(interface, function, *arguments)
    return None if text is None else json.loads(text)


def items(interface: str, function: str, query: dict[str, Any]) -> Iterator[Any]:
    """Calls a function that gives pages, and holds one at a time."""
    while True:
        page = call(interface, function, encode(given(query)))
        yield from map(json.loads, page.items)
        if page.next is None:
            return
        query = {**query, "continue": page.next}


def encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def valid(text: str) -> str:
    """Escapes lone surrogates, which cannot cross to the host."""
    return text.encode(errors="backslashreplace").decode()
