"""What a plugin tells people: events, metrics and readiness."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from . import _host
from ._errors import ApiError
from ._log import logger


def event(regarding: Mapping[str, Any], reason: str, message: str) -> None:
    """As `Context.event`, on any object that has its `apiVersion`, `kind` and `metadata`."""
    record("Normal", reason, message, regarding)


def warning(regarding: Mapping[str, Any], reason: str, message: str) -> None:
    """As `event`, for something that needs attention."""
    record("Warning", reason, message, regarding)


def record(severity: str, reason: str, message: str, on: Mapping[str, Any] | None = None) -> None:
    fields: dict[str, Any] = {"type": severity, "reason": reason, "message": _host.valid(message)}
    if on is not None:
        names = {name: on["metadata"].get(name) for name in ("namespace", "name", "uid")}
        fields["regarding"] = {"apiVersion": on["apiVersion"], "kind": on["kind"], **names}
    try:
        _host.call("runtime", "event", _host.encode(fields))
    except ApiError as error:
        logger.warning("cannot record the event %s: %s", reason, error)


@dataclass(frozen=True)
class _Metric:
    name: str
    help: str = ""
    _type: ClassVar[str]

    def _record(self, value: float, labels: dict[str, str]) -> None:
        sample = {"name": self.name, "type": self._type, "help": self.help, "labels": labels}
        try:
            _host.call("runtime", "metric", _host.encode({**sample, "value": value}))
        except (ApiError, ValueError) as error:
            logger.warning("cannot record the metric %s: %s", self.name, error)


class Counter(_Metric):
    """A sum, which Berth serves on `/metrics`. A refusal is only logged."""

    _type = "counter"

    def inc(self, value: float = 1, /, **labels: str) -> None:
        self._record(value, labels)


class Gauge(_Metric):
    """A level. One with labels goes when the objects whose calls have set it have gone."""

    _type = "gauge"

    def set(self, value: float, /, **labels: str) -> None:
        self._record(value, labels)


class Histogram(_Metric):
    """A distribution."""

    _type = "histogram"

    def observe(self, value: float, /, **labels: str) -> None:
        self._record(value, labels)


@dataclass(frozen=True, kw_only=True)
class Readiness:
    """How far an object has come."""

    status: Literal["Current", "InProgress", "Failed", "Terminating"]
    message: str


def readiness(whole: Mapping[str, Any]) -> Readiness:
    """Judges whether an object is ready, as `berth wait` does."""
    verdict = _host.fetch("runtime", "readiness", _host.encode(whole))
    return Readiness(status=verdict["status"], message=verdict["message"])
