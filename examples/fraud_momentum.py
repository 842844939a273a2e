"""SGD with and without momentum, on a 3-8-1 network that classifies 400 orders as fraud or not."""

from connection import submit_and_wait
from tecnomarket import generate_orders

REPORTED_EPOCHS = [100, 500, 1000]

comparison = submit_and_wait(
    "/v1/comparisons",
    {
        "job": {
            "data": {"rows": generate_orders(400)},
            "target": "fraud",
            "ignore": ["order_id", "payment"],
            "features": "standard",
            "model": {"hidden": [8], "activation": "sigmoid"},
            "learning_rate": 0.5,
            "batch_size": "full",
            "epochs": 1000,
            "validation": None,
            "seed": 7,
        },
        "vary": {"optimizer": ["sgd", "momentum"]},
        "at_epochs": REPORTED_EPOCHS,
    },
)

print("Cross-entropy, from the same initial weights")
print(f"{'epoch':10}", *(f"{epoch:7}" for epoch in REPORTED_EPOCHS))
for entry in comparison["leaderboard"]:
    losses = (f"{entry['loss_at'][str(epoch)]:7.4f}" for epoch in REPORTED_EPOCHS)
    print(f"{entry['varied']['optimizer']:10}", *losses)
