"""Minimal valid requests and tables, for callers that do not depend on their content."""

import random

LOSS_REQUEST = {"y_true": [1, 2], "y_pred": [1, 4]}
JOB_REQUEST = {
    "data": {"x": [[0], [1], [2], [3]], "y": [0.5, 1, 2, 3]},
    "epochs": 2,
    "validation": None,
}
LONG_JOB_REQUEST = {
    "data": {"x": [[row / 500] for row in range(500)], "y": [row / 7 for row in range(500)]},
    "model": {"hidden": [64, 64]},
    "batch_size": 1,
    "epochs": 1_000_000,
    "validation": None,
}


def generate_orders_csv(row_count=300):
    """Return orders whose probability of being returned rises with the price, and for shoes."""
    rng = random.Random(0)
    lines = ["price,kind,returned"]
    for _ in range(row_count):
        price = rng.uniform(5, 100)
        kind = rng.choice(["shoes", "bags", "hats"])
        kind_effect = 30 if kind == "shoes" else 0
        is_returned = price + kind_effect + rng.gauss(0, 10) > 65
        lines.append(f"{price:.2f},{kind},{'yes' if is_returned else 'no'}")
    return "\n".join(lines) + "\n"
