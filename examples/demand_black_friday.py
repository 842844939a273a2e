"""MSE versus MAE on weekly demand. One outlier a year biases the MSE model's forecasts upwards."""

import numpy as np
from connection import post_json, submit_and_wait
from tecnomarket import generate_weekly_demand

comparison = submit_and_wait(
    "/v1/comparisons",
    {
        "job": {
            "data": {"rows": generate_weekly_demand()},
            "target": "units",
            "features": "standard",
            "model": {"hidden": [8]},
            "optimizer": {"name": "adam", "learning_rate": 0.01},
            "schedule": "cosine",
            "epochs": 100,
            "validation": None,
            "seed": 7,
        },
        "vary": {"loss": ["mse", "mae"]},
        "rank_by": "mae",
    },
)

test_rows = generate_weekly_demand(year_count=1, seed=1)
actual_units = np.array([row["units"] for row in test_rows])
is_outlier = actual_units == actual_units.max()

print("Next year's mean absolute error, in units")
print("loss  ordinary weeks  Black Friday")
for entry in comparison["leaderboard"]:
    response = post_json(f"/v1/models/{entry['model_id']}/predict", {"rows": test_rows})
    errors = np.abs(response["predictions"] - actual_units)
    loss_name = entry["varied"]["loss"]
    print(f"{loss_name:4} {errors[~is_outlier].mean():15.0f} {errors[is_outlier].mean():13.0f}")
