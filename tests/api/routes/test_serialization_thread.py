"""Responses that grow with the data are serialized outside the event loop's thread."""

import asyncio
import threading
from contextlib import closing

import httpx
import pytest

from app.api.app import create_app
from app.api.routes import losses
from app.api.schemas.datasets import Dataset
from app.config import Settings
from app.services.container import ServiceContainer
from benchmarks.harness.client import assert_success


@pytest.fixture
def send_request(tmp_path):
    """Return a function that calls an in-process API, with its event loop in the current thread."""

    async def call_app(method, path, **options):
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return assert_success(await client.request(method, path, **options))

    with closing(ServiceContainer(Settings(data_dir=tmp_path))) as services:
        app = create_app(services)
        yield lambda *arguments, **options: asyncio.run(call_app(*arguments, **options))


def record_calls(monkeypatch, owner, name):
    """Return a list that receives, for each call of `owner.name`, whether it ran on the loop."""
    calls, function, loop_thread = [], getattr(owner, name), threading.current_thread()

    def record_call(*arguments):
        calls.append(threading.current_thread() is loop_thread)
        return function(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def test_dataset_is_serialized_outside_event_loop(send_request, monkeypatch):
    ran_on_loop = record_calls(monkeypatch, Dataset, "model_dump_json")
    dataset = send_request("POST", "/v1/datasets", content="a,b\n1,2\n3,4\n")
    send_request("GET", f"/v1/datasets/{dataset['id']}")
    assert ran_on_loop == [False, False]


@pytest.mark.slow
def test_loss_report_with_groups_is_serialized_outside_event_loop(send_request, monkeypatch):
    ran_on_loop = record_calls(monkeypatch, losses, "create_json_response")
    body = {"y_true": [1, 2], "y_pred": [1, 3]}
    send_request("POST", "/v1/losses/mse", json=body)
    assert (
        len(send_request("POST", "/v1/losses/mse", json=body | {"group_by": [1, 2]})["groups"]) == 2
    )
    assert ran_on_loop == [True, False]
