"""A minimal API client for the examples. TALWEG_URL and TALWEG_API_KEY configure it."""

import json
import os

import httpx

api_key = os.environ.get("TALWEG_API_KEY")
client = httpx.Client(
    base_url=os.environ.get("TALWEG_URL", "http://127.0.0.1:8000"),
    headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
    timeout=60,
)


def request_json(method, path, **options):
    response = client.request(method, path, **options)
    if response.is_error:
        raise SystemExit(response.json()["detail"])
    return response.json()


def post_json(path, body):
    return request_json("POST", path, json=body)


def submit_and_wait(path, body):
    """Submit a job or a comparison, and return its final state, which the last event carries."""
    run_id = post_json(path, body)["id"]
    with client.stream("GET", f"{path}/{run_id}/events") as stream:
        data_lines = [line for line in stream.iter_lines() if line.startswith("data:")]
    return json.loads(data_lines[-1].removeprefix("data:"))
