"""Many jobs under random faults. None may be lost, duplicated or differ from its fault-free run.

Faults target one API process and one worker. A control pair is affected only when all processes
are killed, which happens in the first quarter. Its memory is measured after a third and at the end.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import wait_until
from benchmarks.harness.recovery import (
    FAST_RECOVERY_SETTINGS,
    build_stateful_job,
    estimate_epoch_count,
    generate_fraud_csv,
    get_streamed_epochs,
    hash_job_result,
)
from benchmarks.harness.reporting import print_table
from benchmarks.soak_cluster import Cluster

CLIENT_COUNT = 8
DISTINCT_REQUEST_COUNT = 25
RETRY_TIMEOUT_SECONDS = 180
BROKERS = ["filesystem", "redis"]
FAILURE_KINDS = ("lost", "duplicated", "different", "broken streams")


def retry_with_failover(cluster, operation):
    """Call `operation(client)` on both API processes, in random order, until it succeeds."""
    deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
    while True:
        for api in random.sample([cluster.target_api, cluster.control_api], k=2):
            try:
                return operation(api.client)
            except httpx.HTTPError, AssertionError:
                if time.monotonic() > deadline:
                    raise
        time.sleep(0.2)


def run_and_verify_job(cluster, job_index, request, expected_digest):
    """Submit a job and stream it to its end. Return a flag for "resumed" and each failure kind."""
    events = []

    def submit_job(client):
        headers = {"Idempotency-Key": str(job_index)}
        return assert_success(client.post("/v1/jobs", json=request, headers=headers))["id"]

    def resume_stream(client):
        headers = {"Last-Event-ID": events[-1].id if events else ""}
        for event in client.stream_events(f"/v1/jobs/{job_id}/events", headers=headers):
            if event.id:
                events.append(event)
        assert events
        assert events[-1].name == "end"

    job_id = retry_with_failover(cluster, submit_job)
    retry_with_failover(cluster, resume_stream)
    job = events[-1].data
    if job["status"] != "succeeded":
        return {"lost": True}
    digest = retry_with_failover(cluster, lambda client: hash_job_result(client, job_id))
    return {
        "resumed": job["attempts"] > 1,
        "different": digest != expected_digest,
        "broken streams": get_streamed_epochs(events) != list(range(1, request["epochs"] + 1)),
    }


def count_resources(client, collection):
    count = 0
    cursor = ""
    while cursor is not None:
        query = {"limit": 1000, "cursor": cursor}
        page = assert_success(client.get(f"/v1/{collection}", params=query))
        count += len(page["items"])
        cursor = page["next_cursor"]
    return count


def sample_faults(cluster, fault_count, rng):
    """Return random faults. About 5% kill all processes, and those are in the first quarter."""
    faults = [rng.choice(cluster.faults) for _ in range(fault_count)]
    first_quarter = range(fault_count // 4)
    kill_count = min(len(first_quarter), max(fault_count // 20, 1))
    for index in rng.sample(first_quarter, kill_count):
        faults[index] = cluster.kill_all_processes
    return faults


def run_soak_test(cluster, job_count, fault_count, seed):
    """Return the cells of a table row, by column name."""
    rng = random.Random(seed)
    client = cluster.client
    dataset_id = client.upload_dataset(generate_fraud_csv())["id"]
    max_epoch_count = estimate_epoch_count(client, dataset_id, cpu_seconds=0.25)
    requests = [
        build_stateful_job(dataset_id, rng.randint(1, max_epoch_count), seed=index)
        for index in range(DISTINCT_REQUEST_COUNT)
    ]
    digests = [hash_job_result(client, client.run_job(request)["id"]) for request in requests]
    initial_job_count = count_resources(client, "jobs")
    start_time = time.monotonic()

    futures = []

    def has_idle_client():
        return sum(not future.done() for future in futures) < CLIENT_COUNT

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        for fault_index, inject_fault in enumerate(sample_faults(cluster, fault_count, rng)):
            for job_index in range(len(futures), job_count * (fault_index + 1) // fault_count):
                request_index = rng.randrange(DISTINCT_REQUEST_COUNT)
                request, digest = requests[request_index], digests[request_index]
                futures.append(pool.submit(run_and_verify_job, cluster, job_index, request, digest))
            cluster.wait_for_target_job()
            print(f"{fault_index + 1}/{fault_count} {inject_fault.__name__}", file=sys.stderr)
            inject_fault()
            cluster.wait_until_healthy()
            wait_until(has_idle_client, "the backlog to clear", timeout_seconds=400)
            if fault_index == fault_count // 3:
                initial_rss = cluster.measure_control_rss()

    counts = Counter()
    for future in futures:
        flags = {"lost": True} if future.exception() else future.result()
        counts.update(name for name, is_set in flags.items() if is_set)
    stored_count = max(count_resources(client, "jobs"), count_resources(client, "models"))
    counts["duplicated"] = max(0, stored_count - initial_job_count - job_count)
    row = {"jobs": job_count, "faults": fault_count}
    row |= {name: counts[name] for name in ("resumed", *FAILURE_KINDS)}
    for name, final_bytes in cluster.measure_control_rss().items():
        row[f"{name}, MB"] = f"{initial_rss[name] / 1e6:.0f} to {final_bytes / 1e6:.0f}"
    return row | {"seconds": round(time.monotonic() - start_time)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", nargs="+", choices=BROKERS, default=BROKERS)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output-directory", type=Path, help="retain the logs and the data here")
    options = parser.parse_args()
    rows = []
    for broker in options.broker:
        directory = None
        if options.output_directory:
            directory = options.output_directory / broker
            directory.mkdir(parents=True)
        with Deployment(directory, **FAST_RECOVERY_SETTINGS) as deployment:
            cluster = Cluster(deployment, broker)
            row = run_soak_test(cluster, options.jobs, options.faults, options.seed)
        rows.append({"broker": broker, **row})
    print_table("Soak test", list(rows[0]), (row.values() for row in rows))
    if any(row[kind] for row in rows for kind in FAILURE_KINDS):
        sys.exit(1)


if __name__ == "__main__":
    main()
