"""Turning events into keys and index values."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ._descriptor import Needs
from ._watch import Index

Entries = Iterator[dict[str, Any]]


def answer(
    needs: Needs, request: dict[str, Any], objects: list[str], explain: Callable[[Exception], str]
) -> dict[str, Any]:
    keys: list[dict[str, Any]] = []
    indexes: list[dict[str, Any]] = []
    errors: list[dict[str, Any]] = []
    for at, event in enumerate(request["events"]):
        sides = [objects[it] for it in (event["object"], event["previous"]) if it is not None]
        steps = [(keys, _keys(needs, event["watch"], side)) for side in sides if request["leading"]]
        if event["cause"] != "deleted":
            steps.append((indexes, _filings(needs, event["watch"], sides[0])))
        for found, entries in steps:
            try:
                found.extend([{**entry, "event": at} for entry in entries])
            except Exception as error:  # noqa: BLE001 - every failure belongs to its event
                errors.append({"event": at, "message": explain(error)})
    return {"keys": keys, "indexes": indexes, "errors": errors}


def values(index: Index, of: Any) -> Sequence[str]:
    """What the index's function gives for an object."""
    found = index.values(of) if index.values else []
    if not isinstance(found, list | tuple) or not all(isinstance(it, str) for it in found):
        raise TypeError(f"the values of the index {index.name} must be a list of str")
    return found


def _keys(needs: Needs, watch: str, text: str) -> Entries:
    for its_watch, controller, each in needs.maps:
        if its_watch == watch:
            for namespace, name in each.keys(json.loads(text)):
                yield {"controller": controller, "namespace": namespace or "", "name": name}


def _filings(needs: Needs, watch: str, text: str) -> Entries:
    for entry, index in needs.indexes():
        if entry["name"] == watch and index.values:
            yield {"index": index.name, "values": values(index, json.loads(text))}
