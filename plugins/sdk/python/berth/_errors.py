"""The exceptions that mean something to Berth."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class StatusCause:
    """One of the things that an API server found wrong with a request. Any field may be empty."""

    reason: str = ""
    """One word, such as `FieldValueInvalid`."""
    message: str = ""
    field: str = ""
    """A path, such as `spec.ports[0].name`."""


class ApiError(Exception):
    """A refusal by Berth or by an API server."""

    def __init__(
        self, code: int, reason: str, message: str, *, causes: Iterable[StatusCause] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        """An HTTP status code."""
        self.reason = reason
        """One word, such as `Conflict` or `NotOwned`."""
        self.causes = tuple(causes)
        """What an API server found wrong, such as each invalid field. Most errors have none."""


class TerminalError(Exception):
    """An error that retrying cannot mend, such as a bad spec.

    The key is called again only when its object, or something that it read, changes.
    """
