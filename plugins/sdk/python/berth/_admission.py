"""Admission webhooks: functions that judge a request before the API server stores it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from datetime import timedelta
from typing import Any, Generic, Literal

from ._errors import StatusCause
from ._host import encode, valid
from ._watch import Kind, T, Watch


@dataclass(frozen=True, kw_only=True)
class User:
    """Who made a request to the API server."""

    name: str
    uid: str = ""
    groups: Sequence[str] = ()
    extra: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(kw_only=True)
class AdmissionRequest(Generic[T]):
    """A request to the API server, about an object of the type `T`."""

    operation: Literal["CREATE", "UPDATE", "DELETE"]
    namespace: str
    """Empty for a cluster-scoped kind."""
    name: str
    """Empty if it is yet to be generated."""
    object: T
    """The object as it would be stored. For `DELETE`, the one that would be deleted."""
    old_object: T | None
    """The object as it is stored. `None` for `CREATE`."""
    user: User
    dry_run: bool
    """The request will not be stored."""


@dataclass(kw_only=True)
class Allow:
    """Lets the request go on. So does `None`."""

    warnings: Sequence[str] = ()
    """Shown to the user."""


@dataclass
class Deny:
    """Refuses the request. The user is shown all of this."""

    message: str = ""
    _: KW_ONLY
    causes: Sequence[StatusCause] = ()
    """The fields at fault. An empty `reason` stands for `FieldValueInvalid`."""
    warnings: Sequence[str] = ()


@dataclass
class _Common(Generic[T]):
    name: str
    """A DNS label, unique among the plugin's webhooks."""
    kind: Kind[T]
    """The API server converts each object to this version first."""
    _: KW_ONLY
    reads: Sequence[Kind[Any] | Watch[Any]] = ()
    """The watches for `cache`. The webhook waits for these, and can read no others."""
    subresource: str | None = None
    """Makes it get the requests for that subresource alone."""
    namespaces: Sequence[str] | None = None
    """By default, all that the settings allow. Berth refuses an empty list."""
    namespace_selector: str | None = None
    object_selector: str | None = None
    """These two are label selectors, as kubectl takes them."""
    match_conditions: Mapping[str, str] = field(default_factory=dict)
    """Expressions in CEL, by name. It gets only the requests for which all are true."""
    failure_policy: Literal["Fail", "Ignore"] | None = None
    """What becomes of a request if the function raises or cannot be called. By default, `Fail`."""
    timeout: timedelta | None = None
    """Rounded up to seconds, from 1 to 30. By default, 10."""


@dataclass
class Validator(_Common[T]):
    """A webhook that allows or denies requests. It may read, and may not write."""

    validate: Callable[[AdmissionRequest[T]], Allow | Deny | None]
    _: KW_ONLY
    operations: Sequence[Literal["CREATE", "UPDATE", "DELETE"]] | None = None
    """By default, the first two."""


@dataclass
class Mutator(_Common[T]):
    """A webhook that may also change `request.object`, in place. It runs before validators."""

    mutate: Callable[[AdmissionRequest[T]], Allow | Deny | None]
    _: KW_ONLY
    operations: Sequence[Literal["CREATE", "UPDATE"]] | None = None
    """By default, both."""
    reinvocation_policy: Literal["Never", "IfNeeded"] | None = None
    """`IfNeeded` calls it again if a later webhook changes the object. By default, `Never`."""


def judge(webhook: Validator[Any] | Mutator[Any], sent: dict[str, Any]) -> dict[str, Any]:
    """Calls the webhook's function, and gives the answer for the host."""
    user = sent["user"]
    request = AdmissionRequest(
        operation=sent["operation"],
        namespace=sent["namespace"],
        name=sent["name"],
        object=sent["oldObject" if sent["operation"] == "DELETE" else "object"],
        old_object=sent["oldObject"],
        user=User(name=user["name"], uid=user["uid"], groups=user["groups"], extra=user["extra"]),
        dry_run=sent["dryRun"],
    )
    if isinstance(webhook, Validator):
        return _answer(webhook.validate(request))
    before = encode(request.object)
    answer = _answer(webhook.mutate(request))
    if answer["result"] == "allow" and encode(request.object) != before:
        answer |= {"object": _object(request.object), "unchanged": json.loads(before)}
    return answer


def _object(changed: object) -> object:
    if not isinstance(changed, dict):
        raise TypeError(f"request.object must stay a dict, not {type(changed).__name__}")
    return changed


def _answer(verdict: Allow | Deny | None) -> dict[str, Any]:
    verdict = Allow() if verdict is None else verdict
    if not isinstance(verdict, Allow | Deny):
        raise TypeError(f"a webhook returns Allow, Deny or None, not {type(verdict).__name__}")
    warnings = [valid(warning) for warning in verdict.warnings]
    if isinstance(verdict, Allow):
        return {"result": "allow", "warnings": warnings}
    causes = [
        {name: valid(text) for name, text in asdict(cause).items() if text or name != "reason"}
        for cause in verdict.causes
    ]
    message = valid(verdict.message)
    return {"result": "deny", "message": message, "causes": causes, "warnings": warnings}
