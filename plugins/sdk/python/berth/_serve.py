"""Calls a WSGI application for one request."""

import sys
from collections.abc import Callable
from io import BytesIO
from typing import Any
from urllib.parse import unquote
from wsgiref.types import WSGIApplication


def _environ(head: dict[str, Any], body: bytes) -> dict[str, Any]:
    environ: dict[str, Any] = {
        "REQUEST_METHOD": head["method"],
        "SCRIPT_NAME": head["prefix"],
        "PATH_INFO": unquote(head["path"], "latin-1") or "/",
        "QUERY_STRING": head["query"] or "",
        "SERVER_NAME": "berth",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
        "berth.user": head["user"],
        "berth.stale": head["stale"],
    }
    # A name with an underscore could pass for another.
    for name, text in filter(lambda header: "_" not in header[0], head["headers"]):
        key, value = name.upper().replace("-", "_"), text.encode().decode("latin-1")
        key = key if key in {"CONTENT_TYPE", "CONTENT_LENGTH"} else f"HTTP_{key}"
        environ[key] = f"{environ[key]},{value}" if key in environ else value
    environ["CONTENT_LENGTH"] = str(len(body))
    if head["user"]:
        environ["REMOTE_USER"] = head["user"]["name"]
    return environ


def call(application: WSGIApplication, head: dict[str, Any], body: bytes) -> tuple[object, bytes]:
    """Gives the head and the body of its response."""
    response: dict[str, Any] = {}
    written = BytesIO()

    def start(
        status: str, headers: list[tuple[str, str]], exc_info: object = None
    ) -> Callable[[bytes], object]:
        headers = [
            (name, value.encode("latin-1").decode(errors="replace")) for name, value in headers
        ]
        response.update(status=int(status.partition(" ")[0]), headers=headers)
        return written.write

    parts = application(_environ(head, body), start)
    try:
        written.writelines(parts)
    finally:
        if hasattr(parts, "close"):
            parts.close()
    return response, written.getvalue()
