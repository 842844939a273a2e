import numpy as np
import pytest

from app.learning.model.model import Model
from tests.support.fitting import SMALL_JOB, build_orders_request, generate_order_rows, train_job

WORDS = [
    "parcel",
    "arrived",
    "late",
    "broken",
    "quickly",
    "fine",
    "box",
    "wrong",
    "size",
    "colour",
    "thanks",
    "never",
    "again",
]


@pytest.fixture(scope="session")
def mixed_rows():
    """Orders with a number that has missing values, categories, a date, a boolean and a text."""
    rng = np.random.default_rng(0)
    rows = generate_order_rows(400)
    for index, row in enumerate(rows):
        del row["shop"]
        words = rng.choice(WORDS, 8).tolist()
        row["noise"] = None if index % 5 == 0 else row["noise"]
        row["ordered"] = str(np.datetime64("2024-01-01") + rng.integers(500))
        row["gift"] = bool(rng.integers(2))
        row["review"] = None if index % 7 == 6 else " ".join(words)
        row["days"] += 3 * ("late" in words) + row["gift"]
    return rows


@pytest.fixture(scope="session")
def mixed_model(mixed_rows):
    model_spec = {"hidden": [16, 8], "members": 2}
    body = build_orders_request("days", mixed_rows, **SMALL_JOB | {"model": model_spec})
    model = Model.from_bytes(train_job(body).model.to_bytes())
    column_types = {column.type for column in model.card.columns}
    assert column_types == {"number", "category", "date", "boolean", "text"}
    return model
