"""The exceptions that mean something to Berth."""


class ApiError(Exception):
    """A refusal by Berth or by an API server."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        """An HTTP status code."""
        self.reason = reason
        """One word, such as `Conflict` or `NotOwned`."""


class TerminalError(Exception):
    """An error that retrying cannot mend, such as a bad spec.

    The key is called again only when its object, or something that it read, changes.
    """
