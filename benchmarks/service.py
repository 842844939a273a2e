"""The service's overhead: startup, idle load, queueing, streaming and listing."""

import asyncio
import io
import json
import math
import multiprocessing
import os
import statistics
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from itertools import pairwise
from unittest import mock

from sqlalchemy import insert, select

from app.config import Settings
from app.learning.planning.job_inputs import JobInputs
from app.learning.schemas.spec import Spec
from app.learning.training.session import TrainingSession
from app.store import tables
from app.store.database import Database
from app.store.ids import generate_id
from app.tables.readers.dispatch import read_table
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import wait_until
from benchmarks.harness.recovery import (
    build_long_job,
    build_stateful_job,
    estimate_epoch_count,
    generate_fraud_csv,
)
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_megabytes,
    print_table,
)
from benchmarks.harness.timing import Timing, format_ratio, measure_seconds, time_interleaved

STREAM_COUNT = 500
IDLE_SECONDS = 10
INSERT_BATCH_SIZE = 500
SMALL_LOSS_REQUEST = {"y_true": [1, 0] * 50, "y_pred": [0.9, 0.2] * 50}


class Server:
    """`talweg serve` with single-threaded workers, a private data directory and one dataset."""

    def __init__(self, deployment, worker_count):
        self.data_directory = deployment.directory / str(worker_count)
        self.process = deployment.start_server(
            workers=worker_count, max_threads=1, data_dir=self.data_directory
        )
        self.client = self.process.client
        wait_until(lambda: len(self.client.list_workers()) == worker_count, "all workers")
        self.dataset_id = self.client.upload_dataset(generate_fraud_csv())["id"]

    def build_timed_job(self, cpu_seconds):
        epoch_count = estimate_epoch_count(self.client, self.dataset_id, cpu_seconds)
        return build_stateful_job(self.dataset_id, epoch_count)

    def stream_to_end(self, collection, request):
        """Submit to "jobs" or "comparisons", and return the data of the `end` event."""
        run_id = assert_success(self.client.post(f"/v1/{collection}", json=request))["id"]
        *_, end_event = self.client.stream_events(f"/v1/{collection}/{run_id}/events")
        assert end_event.data["status"] == "succeeded"
        return end_event.data


def measure_start_seconds(has_compile_cache):
    with Deployment() as deployment, mock.patch.dict(os.environ):
        if not has_compile_cache:
            os.environ["NUMBA_CACHE_DIR"] = str(deployment.directory / "empty")
        return measure_seconds(partial(deployment.start_server, workers=2))


def measure_startup():
    cold_seconds = measure_start_seconds(has_compile_cache=False)
    yield "Cold start to ready, with compilation", format_duration(cold_seconds)
    _, *warm_seconds = [measure_start_seconds(has_compile_cache=True) for _ in range(4)]
    yield "Warm start to ready, two workers", Timing.from_samples(warm_seconds)


def measure_idle_load(server):
    def get_cpu_seconds():
        cpu_times = [process.cpu_times() for process in server.process.get_process_tree()]
        return sum(times.user + times.system for times in cpu_times)

    initial_cpu_seconds = get_cpu_seconds()
    time.sleep(IDLE_SECONDS)
    utilization = (get_cpu_seconds() - initial_cpu_seconds) / IDLE_SECONDS
    yield "Idle CPU of all processes, relative to one core", f"{utilization:.1%}"
    pss_bytes = sum(process.memory_full_info().pss for process in server.process.get_process_tree())
    yield "Idle memory (PSS), API and two workers", format_megabytes(pss_bytes)


def measure_job_latencies(server):
    client = server.client
    run_job = partial(server.stream_to_end, "jobs", build_stateful_job(server.dataset_id, 1))
    yield "Submit to `end`, the first job", format_duration(measure_seconds(run_job))
    job_seconds = [measure_seconds(run_job) for _ in range(30)]
    yield "Submit to `end`, a job of one small epoch", Timing.from_samples(job_seconds)

    first_point_seconds, cancel_seconds = [], []
    for _ in range(10):
        start_time = time.perf_counter()
        path = f"/v1/jobs/{client.submit_job(build_long_job(server.dataset_id))['id']}"
        next(event for event in client.stream_events(f"{path}/events") if event.name == "curve")
        first_point_seconds.append(time.perf_counter() - start_time)
        cancel_seconds.append(measure_seconds(partial(client.post, f"{path}/cancel")))
        assert assert_success(client.get(path))["status"] == "cancelled"
    yield "Submit to the first point of a long job", Timing.from_samples(first_point_seconds)
    yield "Cancel to `cancelled`", Timing.from_samples(cancel_seconds)


def measure_stream_delay(server):
    """Overestimates slightly, because the training clock starts after `started_at`."""
    job_id = server.client.submit_job(server.build_timed_job(cpu_seconds=3))["id"]
    samples = []  # Unix time of arrival, and training seconds, of each progress event
    for event in server.client.stream_events(f"/v1/jobs/{job_id}/events"):
        if "seconds" in event.data:
            samples.append((time.time(), event.data["seconds"]))
    job_start_time = datetime.fromisoformat(event.data["started_at"]).timestamp()
    delays = []
    for (_, previous_seconds), (arrival_time, seconds) in pairwise(samples):
        # On average, a point is computed halfway between two events.
        delays.append(arrival_time - job_start_time - (previous_seconds + seconds) / 2)
    yield "Delay from a curve point to the client", Timing.from_samples(delays)


def measure_job_overhead(server):
    request = server.build_timed_job(cpu_seconds=3)
    preview = assert_success(server.client.post("/v1/jobs/preview", json=request))
    spec = Spec.model_validate(preview["spec"])
    inputs = JobInputs(read_table(io.BytesIO(generate_fraud_csv().encode())))

    def train_in_process():
        session = TrainingSession(spec, inputs)
        for _ in session.run():
            pass
        session.build_outcome()

    functions = {"local": train_in_process, "http": partial(server.stream_to_end, "jobs", request)}
    timings = time_interleaved(functions, round_count=4)
    overhead = 1 - timings["local"].median_seconds / timings["http"].median_seconds
    yield "A job in process, without the service", timings["local"]
    yield "The same job from submit to `end`, streamed", timings["http"]
    yield "Overhead of queue, leases, checkpoints and streaming", f"{overhead:.1%}"


def measure_worker_scaling(one_worker_server, two_worker_server):
    epoch_count = one_worker_server.build_timed_job(cpu_seconds=0.5)["epochs"]
    grid = {"learning_rate": [multiple / 10_000 for multiple in range(1, 9)]}

    def run_comparison(server):
        request = build_stateful_job(server.dataset_id, epoch_count) | {"optimizer": "adam"}
        server.stream_to_end("comparisons", {"job": request, "vary": grid})

    functions = {
        1: partial(run_comparison, one_worker_server),
        2: partial(run_comparison, two_worker_server),
    }
    timings = time_interleaved(functions, round_count=3)
    yield "Eight jobs on one worker", timings[1]
    yield "Eight jobs on two workers", f"{timings[2]}, {format_ratio(timings[1], timings[2])}"


def is_complete_stream(content):
    """Return whether the raw SSE `content` has every epoch of its job exactly once."""
    lines = [line for line in content.splitlines() if line.startswith(b"data: ")]
    payloads = [json.loads(line.removeprefix(b"data: ")) for line in lines]
    epochs = []
    for payload in payloads:
        if "loss" in payload:
            epochs += payload["epoch"]
    return epochs == list(range(1, payloads[-1]["result"]["epochs_run"] + 1))


def consume_streams(port, job_ids, pipe):
    """Run in a child process. Signal once all streams are open, then send how many are complete.

    Parsing is deferred until the streams end, so that it takes no CPU from the measurement.
    """

    async def read_streams():
        connections = []  # Holds the writers too: a garbage-collected writer closes its socket.
        for index in range(STREAM_COUNT):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            path = f"/v1/jobs/{job_ids[index % len(job_ids)]}/events"
            writer.write(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")
            connections.append((reader, writer))
        pipe.send("open")
        return await asyncio.gather(*(reader.read() for reader, _ in connections))

    pipe.send(sum(map(is_complete_stream, asyncio.run(read_streams()))))


def measure_loss_p99_seconds(client):
    send_request = partial(client.post, "/v1/losses/binary_crossentropy", json=SMALL_LOSS_REQUEST)
    assert_success(send_request())
    seconds = []
    for _ in range(1500):
        time.sleep(0.002)
        seconds.append(measure_seconds(send_request))
    return statistics.quantiles(seconds, n=100)[-1]


def measure_latency_under_load(server):
    client = server.client
    idle_p99 = measure_loss_p99_seconds(client)
    request = build_long_job(server.dataset_id) | {"model": {"hidden": [256, 256]}}
    job_ids = [client.submit_job(request)["id"] for _ in range(2)]
    training_p99 = measure_loss_p99_seconds(client)
    parent_pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(
        target=consume_streams, args=(server.process.port, job_ids, child_pipe), daemon=True
    ).start()
    parent_pipe.recv()
    streaming_p99 = measure_loss_p99_seconds(client)
    for job_id in job_ids:
        client.post(f"/v1/jobs/{job_id}/cancel")

    def format_p99(seconds):
        return f"{format_duration(seconds)}, {seconds / idle_p99:.1f}x"

    yield "p99 of a small loss request, idle", format_duration(idle_p99)
    yield "The same while two jobs train", format_p99(training_p99)
    yield f"The same with {STREAM_COUNT} streams of those jobs", format_p99(streaming_p99)
    yield "Streams that received every point", f"{parent_pipe.recv()} of {STREAM_COUNT}"


def insert_job_copies(server, job_count):
    """Copy one finished job's rows until the database has `job_count` jobs. Return a recent id."""
    job_id = server.stream_to_end("jobs", build_stateful_job(server.dataset_id, 20))["id"]
    with closing(Database(Settings(data_dir=server.data_directory))) as database:
        [job_row] = database.fetch_rows(select(tables.jobs).filter_by(id=job_id))
        missing_count = job_count - len(database.fetch_rows(select(tables.jobs.c.id)))
        for _ in range(math.ceil(missing_count / INSERT_BATCH_SIZE)):
            new_ids = [generate_id("job") for _ in range(INSERT_BATCH_SIZE)]
            with database.begin_write() as connection:
                copies = [job_row._asdict() | {"id": new_id} for new_id in new_ids]
                connection.execute(insert(tables.jobs), copies)
                for table in (tables.specs, tables.uses, tables.chunks):
                    copies = []
                    for row in connection.execute(select(table).filter_by(job_id=job_id)).all():
                        copies += [row._asdict() | {"job_id": new_id} for new_id in new_ids]
                    connection.execute(insert(table), copies)
    return new_ids[0]


def measure_query_scaling(small_server, large_server):
    job_ids = {
        small_server: insert_job_copies(small_server, 1000),
        large_server: insert_job_copies(large_server, 100_000),
    }
    path_templates = {
        "Status": "/v1/jobs/{job_id}",
        "List": "/v1/jobs",
        "List, filtered": "/v1/jobs?status=succeeded&dataset={dataset_id}&cursor={job_id}",
        "List, no matches": "/v1/jobs?status=failed&dataset={dataset_id}",
    }
    for name, path_template in path_templates.items():
        requests = {}
        for server, job_id in job_ids.items():
            path = path_template.format(job_id=job_id, dataset_id=server.dataset_id)
            assert_success(server.client.get(path))
            requests[server] = partial(server.client.get, path)
        small_timing, large_timing = time_interleaved(requests, round_count=100).values()
        result = f"{small_timing}; {large_timing}, {format_ratio(large_timing, small_timing)}"
        yield f"{name}, at 1,000 and 100,000 jobs", result


def measure_service():
    yield from measure_startup()
    with Deployment() as deployment:
        two_worker_server = Server(deployment, worker_count=2)
        yield from measure_idle_load(two_worker_server)
        yield from measure_job_latencies(two_worker_server)
        yield from measure_stream_delay(two_worker_server)
        yield from measure_job_overhead(two_worker_server)
        yield from measure_latency_under_load(two_worker_server)
        one_worker_server = Server(deployment, worker_count=1)
        yield from measure_worker_scaling(one_worker_server, two_worker_server)
        yield from measure_query_scaling(one_worker_server, two_worker_server)


if __name__ == "__main__":
    create_argument_parser(__doc__).parse_args()
    print_table("The service", ["Measurement", "Result"], measure_service())
