"""Streams that replay the same curve share its encoded chunks."""

import asyncio
from contextlib import closing

import numpy as np
import orjson
import pytest
from sqlalchemy import insert

from app.api.streaming.broadcaster import MAX_CHUNK_POINTS, JobBroadcaster, JobSnapshot
from app.config import Settings
from app.services.container import ServiceContainer
from app.store import tables
from app.store.curve_storage import append_points

JOB_ID = "job"
EPOCH_COUNT = 3 * MAX_CHUNK_POINTS


@pytest.fixture
def services(tmp_path):
    """Services whose store holds one succeeded job with a curve of EPOCH_COUNT points."""
    job_row = {"id": JOB_ID, "status": "succeeded", "dataset_id": "dataset", "warnings": []}
    points = {"epoch": np.arange(1, EPOCH_COUNT + 1), "loss": np.ones(EPOCH_COUNT)}
    with closing(ServiceContainer(Settings(data_dir=tmp_path))) as services:
        with services.store.database.begin_write() as connection:
            connection.execute(insert(tables.jobs), job_row)
            append_points(connection, JOB_ID, 0, [points])
        yield services


async def replay_curve(broadcaster, after_epoch):
    snapshot = JobSnapshot("succeeded", last_epoch=EPOCH_COUNT)
    chunks = []
    while after_epoch < EPOCH_COUNT:
        chunks.append(await broadcaster.get_next_chunk(JOB_ID, snapshot, after_epoch))
        after_epoch = chunks[-1].last_epoch
    return chunks


def test_concurrent_replays_read_each_chunk_once_outside_default_executor(services, monkeypatch):
    queries = []
    fetch_rows = services.store.database.fetch_rows

    def record_query(query, **parameters):
        queries.append(parameters)
        return fetch_rows(query, **parameters)

    async def replay_concurrently():
        await asyncio.get_running_loop().shutdown_default_executor()
        broadcaster = JobBroadcaster(services.jobs)
        return await asyncio.gather(*(replay_curve(broadcaster, epoch) for epoch in [0, 7] * 50))

    monkeypatch.setattr(services.store.database, "fetch_rows", record_query)
    replays = asyncio.run(replay_concurrently())

    # Three aligned chunks, plus the partial first chunk of the replays that start after epoch 7.
    assert len(queries) == len({id(chunk.json) for chunks in replays for chunk in chunks}) == 4
    epochs = [epoch for chunk in replays[-1] for epoch in orjson.loads(chunk.json)["epoch"]]
    assert epochs == list(range(8, EPOCH_COUNT + 1))
