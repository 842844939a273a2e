"""The quadratic cost versus cross-entropy, on handwritten digits.

The gradient of the quadratic cost vanishes when an output saturates at the wrong value, so it
converges slowly. The two losses have different scales, so the jobs are ranked by accuracy.
"""

from connection import submit_and_wait
from tecnomarket import generate_digits

images, labels = generate_digits(2_000)
comparison = submit_and_wait(
    "/v1/comparisons",
    {
        "job": {
            "data": {"x": images.tolist(), "y": labels.tolist()},
            "task": "multiclass",
            "features": "raw",
            "model": {"hidden": [30], "activation": "sigmoid", "output_activation": "softmax"},
            "optimizer": {"name": "sgd", "learning_rate": 0.3},
            "batch_size": 10,
            "epochs": 30,
            "seed": 7,
        },
        "vary": {"loss": ["quadratic_cost", "sparse_categorical_crossentropy"]},
        "rank_by": "accuracy",
        "target": 0.9,
    },
)

print(f"{'loss':31} accuracy  epochs to 90%")
for entry in comparison["leaderboard"]:
    print(f"{entry['varied']['loss']:31} {entry['score']:8.3f} {entry['epochs_to_target']:14}")
