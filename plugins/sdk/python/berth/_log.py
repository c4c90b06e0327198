"""Hands the records of `logging` to the host, which filters them by the plugin's logLevel."""

import json
import logging
from traceback import walk_tb

from . import _host

logger = logging.getLogger("berth")

_LEVELS = {
    logging.ERROR: "error",
    logging.WARNING: "warn",
    logging.INFO: "info",
    logging.DEBUG: "debug",
}
# A record's other attributes come from `extra`.
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((name for at, name in _LEVELS.items() if record.levelno >= at), "trace")
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            fields |= {"error": f"{type(error).__name__}: {error}", "traceback": _frames(error)}
        message = _host.valid(record.getMessage())
        _host.call("runtime", "log", level, message, json.dumps(fields, default=str))


def _frames(error: BaseException) -> list[str]:
    # The standard formatter reads source files and imports modules, and a plugin can do neither.
    return [
        f"{frame.f_code.co_filename.rpartition('/')[2]}:{line} in {frame.f_code.co_name}"
        for frame, line in walk_tb(error.__traceback__)
    ]


def traceback(error: Exception) -> None:
    logger.warning("uncaught exception", exc_info=error)


def install() -> None:
    logging.basicConfig(level=logging.NOTSET, handlers=[_Handler()], force=True)
