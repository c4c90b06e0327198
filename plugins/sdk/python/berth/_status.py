"""Compares a wanted status with the one that an object has.

The API server drops nulls, so here a field that is `None` equals one that is absent.
"""

from typing import Any


def is_met(current: dict[str, Any], wanted: dict[str, Any]) -> bool:
    """Whether every wanted field already has its value."""
    return all(_same(current.get(name), value) for name, value in wanted.items())


def _same(current: Any, wanted: Any) -> bool:
    if isinstance(current, dict) and isinstance(wanted, dict):
        return all(_same(current.get(name), wanted.get(name)) for name in {*current, *wanted})
    if isinstance(current, list) and isinstance(wanted, list):
        return len(current) == len(wanted) and all(map(_same, current, wanted))
    # To Python, True equals 1.
    return bool(current == wanted) and isinstance(current, bool) == isinstance(wanted, bool)


def patch(current: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """The merge patch that replaces each wanted field whole."""
    return {name: _replacing(current.get(name), value) for name, value in wanted.items()}


def _replacing(current: Any, wanted: Any) -> Any:
    if isinstance(current, dict) and isinstance(wanted, dict):
        return {**dict.fromkeys(current), **patch(current, wanted)}
    return wanted
