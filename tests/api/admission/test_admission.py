"""Admission control in process, with endpoints that block until the test releases them."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, Request, Response

from app.api.admission import AdmissionMiddleware, admitted, context, middleware, run_admitted
from app.api.errors.handlers import EXCEPTION_HANDLERS
from app.api.parsing.bodies import RequestBody, get_media_type
from app.config import get_settings
from app.request_context import raise_if_cancelled, reserve_memory
from app.store.cache import BlobCache

MIB = 2**20
TIMEOUT_SECONDS = 60


async def wait_until(condition):
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not condition():
            await asyncio.sleep(0.001)


class PendingRequest:
    """An ASGI request whose client can disconnect, or stop reading the response."""

    def __init__(self, app, url, chunks=(), is_reading=True):
        self.unsent_chunks = [*chunks, b""]
        self.status = None
        self.headers = {}
        self.body = b""
        self.disconnected, self.reading = asyncio.Event(), asyncio.Event()
        if is_reading:
            self.reading.set()
        path, _, query = url.partition("?")
        scope = {"type": "http", "method": "POST", "path": path, "headers": []}
        scope["query_string"] = query.encode()
        self.task = asyncio.create_task(app(scope, self.receive, self.send))

    async def receive(self):
        if not self.unsent_chunks:
            await self.disconnected.wait()
            return {"type": "http.disconnect"}
        chunk = self.unsent_chunks.pop(0)
        return {"type": "http.request", "body": chunk, "more_body": bool(self.unsent_chunks)}

    async def send(self, message):
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], dict(message["headers"])
        else:
            await self.reading.wait()
            self.body += message["body"]

    async def wait_for_status(self):
        await asyncio.wait_for(self.task, TIMEOUT_SECONDS)
        return self.status


class BlockingApi:
    """An application under AdmissionMiddleware, whose work can block until `unblocked` is set."""

    def __init__(self):
        self.unblocked = threading.Event()
        self.admitted_mib = []
        """The reservation of each /work request that has been admitted, in order."""
        self.bodies = []
        self.loaded_keys = []
        blobs = SimpleNamespace(get_size=lambda _: 24 * MIB)
        self.cache = BlobCache(blobs, self._read_blob, 64 * MIB, size_factor=2)

        app = FastAPI(exception_handlers=EXCEPTION_HANDLERS)
        app.post("/work")(admitted(self._run_work))
        app.post("/load")(admitted(self._load_blob))
        app.post("/echo")(self._echo_body)
        self.middleware = AdmissionMiddleware(app, [self.cache])
        self.budget = self.middleware.resources.budget

    def start_request(self, url, **options):
        return PendingRequest(self.middleware, url, **options)

    def run_scenario(self, scenario):
        async def run_and_unblock():
            try:
                await scenario()
            finally:
                self.unblocked.set()

        asyncio.run(run_and_unblock())

    def _run_work(self, mib: int = 0, blocks: bool = False, response_mib: int = 0):
        reserve_memory(mib * MIB)
        self.admitted_mib.append(mib)
        while blocks and not self.unblocked.wait(0.001):
            raise_if_cancelled()
        return Response(bytes(response_mib * MIB))

    def _load_blob(self):
        return self.cache.load_entry("model")[0]

    def _read_blob(self, key):
        self.loaded_keys.append(key)
        assert self.unblocked.wait(TIMEOUT_SECONDS)
        return key

    async def _echo_body(self, request: Request):
        async with RequestBody() as body:
            await body.receive(request, json_media_type=get_media_type(request))
            self.bodies.append(body)
            return Response(await run_admitted(body.read_bytes, body.size_bytes))


@pytest.fixture
def api(monkeypatch):
    """A budget of 64 MiB and two CPU slots. After the test, asserts that nothing has leaked."""
    monkeypatch.setattr(get_settings(), "max_api_memory_bytes", 64 * MIB)
    monkeypatch.setattr(middleware, "get_cpu_count", lambda: 2)
    api = BlockingApi()
    yield api
    assert api.budget.reserved_bytes == api.budget.waiter_count == 0
    assert api.middleware.resources.body_bytes == 0


async def fill_budget(api):
    request = api.start_request("/work?mib=60&blocks=1")
    await wait_until(lambda: api.admitted_mib)
    return request


def test_light_request_bypasses_queued_heavy_requests_of_same_route(api):
    async def run_steps():
        heavy_requests = [api.start_request("/work?mib=40&blocks=1") for _ in range(12)]
        await wait_until(lambda: api.budget.waiter_count == 11 and api.admitted_mib)
        assert await api.start_request("/work?mib=1").wait_for_status() == 200
        assert api.admitted_mib == [40, 1]
        api.unblocked.set()
        assert [await request.wait_for_status() for request in heavy_requests] == [200] * 12

    api.run_scenario(run_steps)


def test_cpu_intensive_requests_queue_for_slots(api, monkeypatch):
    monkeypatch.setattr(context, "LIGHT_CPU_SECONDS", 0.002)

    async def run_steps():
        requests = [api.start_request("/work?blocks=1") for _ in range(6)]
        await wait_until(lambda: api.budget.waiter_count == 4)
        api.unblocked.set()
        assert [await request.wait_for_status() for request in requests] == [200] * 6

    api.run_scenario(run_steps)


def test_request_larger_than_budget_returns_413(api):
    async def run_steps():
        request = api.start_request("/work?mib=65")
        assert await request.wait_for_status() == 413
        assert "TALWEG_MAX_API_MEMORY_BYTES" in json.loads(request.body)["detail"]

    api.run_scenario(run_steps)


def test_queue_timeout_returns_429_with_retry_after(api, monkeypatch):
    async def run_steps():
        running = await fill_budget(api)
        monkeypatch.setattr(get_settings(), "max_queued_request_seconds", 0.001)
        queued = api.start_request("/work?mib=10")
        assert await queued.wait_for_status() == 429
        assert int(queued.headers[b"retry-after"]) > 0
        api.unblocked.set()
        assert await running.wait_for_status() == 200

    api.run_scenario(run_steps)


def test_disconnect_stops_queued_and_running_work(api):
    async def run_steps():
        running = await fill_budget(api)
        queued = api.start_request("/work?mib=10")
        await wait_until(lambda: api.budget.waiter_count)
        for request in (queued, running):
            request.disconnected.set()
            assert await request.wait_for_status() == 400
        assert api.admitted_mib == [60]

    api.run_scenario(run_steps)


def test_unsent_response_keeps_its_size_reserved(api):
    async def run_steps():
        request = api.start_request("/work?mib=40&response_mib=3", is_reading=False)
        await wait_until(lambda: request.status)
        assert api.budget.reserved_bytes == 3 * MIB
        request.reading.set()
        await request.wait_for_status()
        assert request.body == bytes(3 * MIB)

    api.run_scenario(run_steps)


def test_send_timeout_releases_reservation(api, monkeypatch):
    monkeypatch.setattr(middleware, "SEND_TIMEOUT_SECONDS", 0.001)

    async def run_steps():
        await api.start_request("/work?mib=40&response_mib=3", is_reading=False).wait_for_status()
        assert api.budget.reserved_bytes == 0

    api.run_scenario(run_steps)


def test_queued_large_body_is_spooled_to_disk(api):
    chunks = [bytes([index]) * MIB for index in range(6)]

    async def run_steps():
        running = await fill_budget(api)
        queued = api.start_request("/echo", chunks=chunks)
        await wait_until(lambda: api.budget.waiter_count)
        assert not api.bodies[0].is_in_memory
        api.unblocked.set()
        assert await running.wait_for_status() == await queued.wait_for_status() == 200
        assert queued.body == b"".join(chunks)

    api.run_scenario(run_steps)


def test_chunked_json_is_rejected_at_first_chunk_over_limit(api, monkeypatch):
    monkeypatch.setattr(get_settings(), "max_json_bytes", 25_000)

    async def run_steps():
        chunks = [b'{"x": ['.ljust(10_000), *[b"0," * 5000] * 9]
        request = api.start_request("/echo", chunks=chunks)
        assert await request.wait_for_status() == 413
        assert json.loads(request.body)["code"] == "json_too_large"
        assert len(request.unsent_chunks) == 8

    api.run_scenario(run_steps)


def test_concurrent_requests_share_one_cache_load(api):
    async def run_steps():
        requests = [api.start_request("/load") for _ in range(8)]
        await wait_until(lambda: api.budget.waiter_count == 7)
        api.unblocked.set()
        assert [await request.wait_for_status() for request in requests] == [200] * 8
        assert await api.start_request("/load").wait_for_status() == 200
        assert (api.loaded_keys, api.cache.size_bytes) == (["model"], 48 * MIB)
        assert await api.start_request("/work?mib=60").wait_for_status() == 200
        assert api.cache.size_bytes == 0

    api.run_scenario(run_steps)
