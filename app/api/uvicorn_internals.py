"""Subclasses that depend on uvicorn's private interfaces, for which its minor version is pinned."""

import socket
from typing import Any, override

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.api.errors.problems import create_problem_response

MAX_HEADER_BYTES = 2**16
"""The limit on the request line and the headers together."""


class StreamAbortingServer(uvicorn.Server):
    """Aborts event streams on shutdown, instead of waiting for them. Their clients reconnect."""

    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        connection: Any
        for connection in list(self.server_state.connections):
            if connection.scope and connection.scope.get("path", "").endswith("/events"):
                connection.transport.abort()
        await super().shutdown(sockets)


class HttpProtocol(HttpToolsProtocol):
    """Limits the header size, ignores upgrade requests, and reports invalid HTTP as a problem."""

    _header_bytes: int | None = None
    """The bytes received while the headers are incomplete. httptools buffers any amount."""

    @override
    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    @override
    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        was_reading_headers = self._header_bytes is not None
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self._reject_request()
        except HttpParserUpgrade as upgrade:
            body_offset = upgrade.args[0]
            self._reparse_without_upgrade(data[body_offset:])
        if was_reading_headers and self._header_bytes is not None:
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
                self._reject_request()

    @override
    def _should_upgrade(self) -> bool:
        return True  # Stops uvicorn from starting the request before it is reparsed.

    def _reparse_without_upgrade(self, remaining_data: bytes | memoryview) -> None:
        """Java's client sends `Upgrade: h2c` by default, which makes httptools skip the body."""
        header_lines = [
            b"%s: %s\r\n" % (name, value) for name, value in self.headers if name != b"upgrade"
        ]
        if len(header_lines) == len(self.headers):  # A CONNECT request has no Upgrade header.
            self._reject_request()
            return
        request_line = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.data_received(b"".join([request_line, *header_lines, b"\r\n", remaining_data]))

    def _reject_request(self) -> None:
        response = create_problem_response(
            400,
            "invalid_http",
            "The request is not valid HTTP/1.1, or its URL and headers exceed "
            f"{MAX_HEADER_BYTES:,} bytes. Percent-encode the URL, and put long lists in the body.",
            {"Connection": "close"},
        )
        headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        self.transport.write(b"HTTP/1.1 400 Bad Request\r\n%s\r\n%s" % (headers, response.body))
        self.transport.close()
