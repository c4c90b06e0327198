"""Derives a projection from a type."""

from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints, is_typeddict

# The most that Berth takes.
_MAX_PATHS = 256
_MAX_NAMES = 32


class _Field(NamedTuple):
    path: str
    of: Any
    # The TypedDicts on the way to the field.
    within: tuple[Any, ...] = ()


def fields_of(of: type[Any], /) -> list[str] | None:
    """The sorted paths of a TypedDict's fields, for a watch's `projection`.

    Paths pass through `list`, `Sequence`, `NotRequired` and `| None`. They end at any other type,
    at a TypedDict where it recurs, and at one that is empty or whose annotations cannot be
    resolved. If the type itself is such, the answer is `None`, which stands for whole objects. If
    there are more paths than Berth takes, they are cut to the depth at which they fit.

    Call it at the top of the module, since `describe` runs for every call.
    """
    level = [_Field("", of)]
    for _ in range(_MAX_NAMES):
        deeper = [each for field in level for each in _inner(field) or [_Field(field.path, Any)]]
        if deeper == level or len(deeper) > _MAX_PATHS:
            break
        level = deeper
    return sorted(field.path.removeprefix(".") for field in level if field.path) or None


def _inner(field: _Field) -> list[_Field]:
    """The fields of this one, or none if it is needed whole."""
    of = _element(field.of)
    if not is_typeddict(of) or of in field.within:
        return []
    try:
        hints = get_type_hints(of)
    except NameError:
        return []
    found = []
    for name, hint in hints.items():
        if (step := _step(name)) is None:
            return []
        found.append(_Field(field.path + step, hint, (*field.within, of)))
    return found


def _element(of: Any) -> Any:
    """The type without what paths pass through, and without its parameters."""
    origin = get_origin(of)
    arguments = [each for each in get_args(of) if each is not NoneType]
    if origin in (list, Sequence, Union, UnionType) and len(arguments) == 1:
        return _element(arguments[0])
    return origin or of


def _step(name: str) -> str | None:
    """The name as a part of a path, if it can be one."""
    if not name:
        return None
    if all(each.isalnum() or each in "_-/$" for each in name):
        return f".{name}"
    return next((f"[{quote}{name}{quote}]" for quote in "\"'" if f"{quote}]" not in name), None)
