"""Talweg's changes to uvicorn's HTTP protocol."""

import http.client
import json
import socket

import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.samples import LOSS_REQUEST


def test_h2c_upgrade_request_keeps_its_body(api_client):
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEA"}
    for _ in range(2):  # The second request reuses the connection.
        response = api_client.post("/v1/losses/mse", json=LOSS_REQUEST, headers=headers)
        assert assert_success(response)["value"] == 2


@pytest.mark.parametrize("method_and_target", [b"GET /a b", b"CONNECT localhost:1"])
def test_invalid_request_line_returns_problem(server, method_and_target):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(method_and_target + b" HTTP/1.1\r\n\r\n")
        response = http.client.HTTPResponse(connection)
        response.begin()
        assert (response.status, json.load(response)["code"]) == (400, "invalid_http")
