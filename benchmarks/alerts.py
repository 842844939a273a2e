"""False alerts on stable simulated streams, and the days until a degradation raises an alert."""

import numpy as np

from benchmarks.alert_streams import STREAMS, find_alert_days
from benchmarks.harness.reporting import create_argument_parser, format_outcome, print_table

MAX_FALSE_ALERT_FRACTION = 0.05
STABLE_DAY_COUNT = 28
DEGRADED_DAY_COUNT = 40


def measure_false_alerts(stream, day_count, run_count, rng):
    """Return the fraction of runs that have any alert."""
    factors = np.ones(day_count)
    return np.mean([len(find_alert_days(stream, factors, rng)) > 0 for _ in range(run_count)])


def measure_delay(stream, degraded_factors, run_count, rng):
    """Format the median number of degraded days up to the first alert."""
    factors = np.concatenate([np.ones(STABLE_DAY_COUNT), degraded_factors])
    delays = []
    for _ in range(run_count):
        days = find_alert_days(stream, factors, rng) - STABLE_DAY_COUNT + 1
        delays.append(min(days[days > 0], default=np.inf))
    delay = np.quantile(delays, 0.5, method="higher")
    return f"{delay:.0f}" if np.isfinite(delay) else f"over {len(degraded_factors)}"


def measure_stream(name, run_count, rng):
    stream = STREAMS[name]
    fractions = [measure_false_alerts(stream, days, run_count, rng) for days in (30, 365)]
    degradations = [np.full(DEGRADED_DAY_COUNT, factor) for factor in (2, 1.5, 1.25)]
    degradations.append(1 + 0.01 * np.arange(100))
    return [
        name,
        *(f"{fraction:.1%}" for fraction in fractions),
        format_outcome(max(fractions) <= MAX_FALSE_ALERT_FRACTION),
        *(measure_delay(stream, factors, run_count // 5, rng) for factors in degradations),
    ]


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=150, help="simulated years per stream")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    header = ["Stream", "Months with a false alert", "Years", "At most 5%"]
    header += ["Days to find +100%", "+50%", "+25%", "+1% a day"]
    print_table("Alerts", header, (measure_stream(name, options.runs, rng) for name in STREAMS))


if __name__ == "__main__":
    main()
