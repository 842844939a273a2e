"""Simulated streams of per-row losses, summarized by day as a monitor summarizes them."""

from dataclasses import dataclass

import numpy as np

from app.monitoring.alerts.detection import AlertDetector
from app.monitoring.alerts.series import SCHEDULES, LossSeries

_WEEKEND_DAYS = (5, 6)


@dataclass(frozen=True)
class Stream:
    loss: str = "mae"
    row_count: int = 300
    """The mean number of rows per day and group."""
    group_count: int = 1
    daily_variation: float = 0.05
    autocorrelation: float = 0.0
    weekend_factor: float = 1.0
    weight_sigma: float = 0.0
    labelled_fraction: float = 1.0
    label_delay_days: int = 0
    """In this many last days, only a growing fraction of the rows, the worst, has labels."""


STREAMS = {
    "MAE, 300 rows a day": Stream(),
    "MAE, 5 rows a day": Stream(row_count=5),
    "MAE, 1 row a day": Stream(row_count=1),
    "MAE, lognormal errors": Stream("lognormal"),
    "MSE, Student's t errors": Stream("mse"),
    "MSE, 20 rows a day": Stream("mse", 20),
    "Log loss, 0.5% positives, 2,000 rows a day": Stream("rare", 2000),
    "Log loss, 0.5% positives, 100 rows a day": Stream("rare", 100),
    "Error rate of 10%": Stream("zero_one"),
    "Lognormal weights": Stream(weight_sigma=1.5),
    "Days vary by 15%": Stream(daily_variation=0.15),
    "Days vary by 50%": Stream(daily_variation=0.5),
    "Days vary by 10%, autocorrelation 0.5": Stream(daily_variation=0.1, autocorrelation=0.5),
    "Weekends 50% worse": Stream(weekend_factor=1.5),
    "20% of rows ever labelled": Stream(labelled_fraction=0.2),
    "Worst rows labelled first": Stream("zero_one", label_delay_days=10),
    "30 segments of 30 rows a day": Stream(row_count=30, group_count=30, weekend_factor=1.2),
}


def generate_losses(loss, factors, rng):
    """Return one loss per entry of `factors`, whose expectation is about proportional to it."""
    size = len(factors)
    match loss:
        case "mae":
            return factors * np.abs(rng.standard_normal(size))
        case "lognormal":
            return factors * rng.lognormal(0, 1.25, size)
        case "mse":
            return factors * rng.standard_t(4, size) ** 2
        case "zero_one":
            return (rng.random(size) < 0.1 * factors).astype(float)
        case "rare":
            return np.where(rng.random(size) < 0.005 * factors, -np.log(0.005), 0.005)


def generate_series(stream, factors, rng):
    """`factors` [days] multiplies the expected loss of the first group."""
    day_count = len(factors)
    effects = rng.standard_normal((stream.group_count, day_count))
    innovation_scale = np.sqrt(1 - stream.autocorrelation**2)
    for day in range(1, day_count if stream.autocorrelation else 0):
        effects[:, day] *= innovation_scale
        effects[:, day] += stream.autocorrelation * effects[:, day - 1]
    levels = np.exp(stream.daily_variation * effects)
    weekdays = (np.arange(day_count) + rng.integers(7)) % 7
    levels[:, np.isin(weekdays, _WEEKEND_DAYS)] *= stream.weekend_factor
    levels[0] *= factors

    total_counts = rng.poisson(stream.row_count, levels.size)
    codes = np.repeat(np.arange(levels.size), total_counts)
    losses = generate_losses(stream.loss, levels.ravel()[codes], rng)
    if stream.labelled_fraction < 1 or stream.label_delay_days:
        ages = day_count - codes % day_count
        fractions = stream.labelled_fraction * np.minimum(ages / (stream.label_delay_days + 1), 1)
        is_labelled = rng.random(len(codes)) < fractions
        if stream.label_delay_days:
            is_labelled |= losses > losses.mean()
        codes, losses = codes[is_labelled], losses[is_labelled]
    weights = rng.lognormal(0, stream.weight_sigma, len(codes)) if stream.weight_sigma else 1.0
    weights = np.broadcast_to(weights, codes.shape)

    row_counts = np.bincount(codes, minlength=levels.size)
    present = np.flatnonzero(row_counts)
    weight_sums, squared_weights, loss_sums, squared_losses = (
        np.bincount(codes, values)[present]
        for values in (weights, weights**2, weights * losses, weights * losses**2)
    )
    means = loss_sums / weight_sums
    return LossSeries(
        group_codes=present // day_count,
        start_days=(present % day_count).astype(float),
        row_counts=row_counts[present].astype(float),
        pending_counts=(total_counts - row_counts)[present].astype(float),
        effective_row_counts=weight_sums**2 / squared_weights,
        means=means,
        variances=np.maximum(squared_losses / weight_sums - means**2, 0),
    )


def find_alert_days(stream, factors, rng):
    """Return the days that have an alert, with the default settings."""
    series = generate_series(stream, np.asarray(factors, float), rng)
    detections = AlertDetector(series, SCHEDULES["day"], 0.1).compare_automatically()
    return series.start_days[detections.alert_indices]
