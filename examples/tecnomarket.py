"""Synthetic data for TecnoMarket, a fictional online shop.

`python tecnomarket.py [ROW_COUNT [SEED]]` prints its orders as CSV.
"""

import csv
import sys

import numpy as np

COMPLAINTS_BY_TEAM = {
    "billing": ["I was charged twice", "the invoice is wrong", "my card was declined"],
    "shipping": ["the parcel has not arrived", "tracking shows nothing", "the courier never came"],
    "returns": ["I want to send it back", "I need a return label", "can I swap it for another"],
    "technical": ["it does not turn on", "the battery drains fast", "it keeps losing the wifi"],
}
PRODUCTS = ["laptop", "phone", "tablet", "monitor", "headset", "camera"]
BLACK_FRIDAY_WEEK = 47

# The vertices of each digit's polyline, on a 3 x 3 grid: 1 is the top left, 9 the bottom right.
DIGIT_STROKES = [
    "2478962",
    "428",
    "12679",
    "135987",
    "14638",
    "314687",
    "247964",
    "138",
    "13791",
    "64139",
]


def generate_orders(row_count=3_000, seed=0):
    """Fraud is most probable for a large order from a new account, or at night."""
    rng = np.random.default_rng(seed)
    amount = rng.lognormal(4.5, 0.9, row_count)
    account_days = rng.exponential(400, row_count)
    hour = rng.normal(15, 5.5, row_count) % 24
    payment = rng.choice(["card", "paypal", "gift card"], row_count, p=[0.6, 0.3, 0.1])
    logit = 2.5 * (np.log(amount) - 4.5) - account_days / 120
    logit[hour < 6] += 3
    logit[payment == "gift card"] += 1
    is_fraud = logit + 0.6 * rng.logistic(size=row_count) > 0
    return [
        {
            "order_id": f"TM-{seed}{index:05}",
            "amount": round(float(amount[index]), 2),
            "account_days": int(account_days[index]),
            "hour": int(hour[index]),
            "payment": str(payment[index]),
            "fraud": "yes" if is_fraud[index] else "no",
        }
        for index in range(row_count)
    ]


def generate_weekly_demand(year_count=4, seed=0):
    """Units sold per week. Black Friday multiplies them by 5, and no feature indicates it."""
    rng = np.random.default_rng(seed)
    rows = []
    for week in range(52 * year_count):
        price, adverts = rng.uniform(40, 60), rng.uniform(0, 10)
        units = 900 - 9 * price + 15 * adverts + rng.normal(0, 12)
        if week % 52 == BLACK_FRIDAY_WEEK:
            units *= 5
        rows.append({"price": price, "adverts": adverts, "units": round(units)})
    return rows


def generate_deliveries(date, new_carrier_fraction=0.0, row_count=200):
    """One day's parcels, with their delivery times. The new carrier is two days slower."""
    rng = np.random.default_rng(date.toordinal())
    rows = []
    for index in range(row_count):
        distance_km = round(rng.uniform(10, 900))
        carrier = str(rng.choice(["post", "express"]))
        if rng.random() < new_carrier_fraction:
            carrier = "budget"
        days = {"express": 0.5, "post": 1.2, "budget": 3}[carrier] + distance_km / 600
        rows.append(
            {
                "order_id": f"TM-{date:%y%m%d}-{index:03}",
                "shipped_on": date.isoformat(),
                "distance_km": distance_km,
                "weight_kg": round(rng.lognormal(0, 0.8), 2),
                "carrier": carrier,
                "days": round(days + rng.gamma(2, 0.2), 1),
            }
        )
    return rows


def generate_tickets(row_count, seed=0):
    """Support tickets labelled with a team. 5% of the labels are random."""
    rng = np.random.default_rng(seed)
    teams = list(COMPLAINTS_BY_TEAM)
    rows = []
    for team in rng.choice(teams, row_count).tolist():
        opening = rng.choice(["Hello,", "Good morning,", "Hi there,", "Please help,"])
        closing = rng.choice(["Thanks.", "What can I do?", "This is urgent.", "Call me."])
        subject = f"about the {rng.choice(PRODUCTS)} of order {rng.integers(10_000, 99_999)}:"
        text = f"{opening} {subject} {rng.choice(COMPLAINTS_BY_TEAM[team])}. {closing}"
        label = str(rng.choice(teams)) if rng.random() < 0.05 else team
        rows.append({"text": text, "team": label})
    return rows


def generate_digits(image_count, seed=0, image_size=10):
    """Return images of jittered digits, shape (image_count, image_size**2), and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(10, size=image_count)
    pixel_centers = (np.indices((image_size, image_size)).reshape(2, -1, 1) + 0.5) / image_size
    images = []
    for label in labels:
        grid_indices = np.array([int(character) - 1 for character in DIGIT_STROKES[label]])
        vertices = 0.5 + 0.3 * (np.array(np.divmod(grid_indices, 3)) - 1)  # (2, vertex_count)
        vertices += rng.normal(0, 0.05, vertices.shape) + rng.normal(0, 0.05, (2, 1))
        vertex_count = len(grid_indices)
        positions = np.linspace(0, vertex_count - 1, 40)
        stroke = np.array([np.interp(positions, range(vertex_count), axis) for axis in vertices])
        distances = np.linalg.norm(pixel_centers - stroke[:, None], axis=0).min(axis=1)
        images.append(np.exp(-((distances / 0.08) ** 2)).round(2))
    return np.array(images), labels


if __name__ == "__main__":
    orders = generate_orders(*map(int, sys.argv[1:]))
    writer = csv.DictWriter(sys.stdout, fieldnames=orders[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(orders)
