"""Has the host send the requests of `urllib.request`, and follow their redirects."""

import json
from collections.abc import Iterable
from http.client import HTTPMessage, responses
from io import BytesIO
from math import ceil
from typing import Any
from urllib import request
from urllib.error import URLError
from urllib.response import addinfourl

from . import _host
from ._errors import ApiError


class _Response(addinfourl):
    def __init__(self, url: str, head: dict[str, Any], body: bytes) -> None:
        headers = HTTPMessage()
        for name, value in head["headers"]:
            headers[name] = value
        super().__init__(BytesIO(body), headers, url, head["status"])
        self.msg = self.reason = responses.get(head["status"], "")

    def getheader(self, name: str, default: str | None = None) -> str | None:
        return ", ".join(self.headers.get_all(name, [])) or default

    def getheaders(self) -> list[tuple[str, str]]:
        return list(self.headers.items())


def _bytes_of(data: Any) -> bytes:
    if hasattr(data, "read"):
        return bytes(data.read())
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    parts: Iterable[bytes] = data or ()
    return b"".join(parts)


def _open(_: object, sent: request.Request) -> _Response:
    head: dict[str, Any] = {"method": sent.get_method(), "url": sent.full_url}
    head["headers"] = [(name, str(value)) for name, value in sent.header_items()]
    if isinstance(sent.timeout, int | float):
        head["timeoutMs"] = ceil(sent.timeout * 1000)
    try:
        answer = _host.call("http", "send", _host.message(head, _bytes_of(sent.data)))
    except ApiError as error:
        raise URLError(error) from None
    return _Response(sent.full_url, json.loads(answer.head), answer.body)


def _open_unknown(handler: request.UnknownHandler, sent: request.Request) -> _Response:
    """With no module `ssl`, https is among the unknown schemes."""
    http = request.HTTPHandler()
    http.add_parent(handler.parent)
    return _open(http, http.http_request(sent))


def install() -> None:
    """It changes the handlers' classes, so openers that the plugin has built work too."""
    for handler, method, function in (
        (request.HTTPHandler, "http_open", _open),
        (request.UnknownHandler, "unknown_open", _open_unknown),
    ):
        setattr(handler, method, function)
