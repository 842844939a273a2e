"""The paired comparison: its latency on a million rows, its false positive rate and its power."""

from functools import partial

import numpy as np

from benchmarks.comparison_scenarios import SCENARIOS, UNSEEN_OUTLIERS, measure_rates
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.reporting import create_argument_parser, format_outcome, print_table
from benchmarks.harness.timing import format_ratio, time_interleaved
from benchmarks.losses import BINARY_LOSS, MILLION, LossClient, encode_body, generate_arrays

MAX_LATENCY_RATIO = 2
MAX_FALSE_POSITIVE_RATE = 0.06
EFFECT = 0.5


def time_requests(client):
    rng = np.random.default_rng(1)
    for loss_name in ("mae", BINARY_LOSS):
        plain = generate_arrays(loss_name, MILLION)
        paired = plain | {"y_reference": plain["y_pred"] * rng.uniform(0.9, 1, MILLION)}
        clustered = paired | {"cluster_by": rng.integers(0, 365, MILLION)}
        for body_format in ("json", "csv", "parquet", "npz"):
            requests = {
                name: partial(client.post_body, loss_name, encode_body(body_format, arrays))
                for name, arrays in {
                    "plain": plain,
                    "paired": paired,
                    "clustered": clustered,
                }.items()
            }
            plain_timing, *timings = time_interleaved(requests).values()
            row = [loss_name, body_format, plain_timing]
            for timing in timings:
                is_met = timing.median_seconds < MAX_LATENCY_RATIO * plain_timing.median_seconds
                row += [timing, f"{format_ratio(timing, plain_timing)} {format_outcome(is_met)}"]
            yield row


def simulate_scenarios(scenarios, run_count):
    for scenario in scenarios:
        for size in scenario.sizes:
            equal = measure_rates(scenario, size, 0, run_count)
            unequal = measure_rates(scenario, size, EFFECT, run_count // 5)
            is_met = equal.different <= MAX_FALSE_POSITIVE_RATE
            yield [
                scenario.name,
                size,
                f"{equal.different:.1%} {format_outcome(is_met)}",
                f"{equal.t_test_different:.1%}",
                f"{unequal.better:.0%}",
                f"{unequal.t_test_better:.0%}",
            ]


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs of each scenario")
    parser.add_argument("--only", choices=["latency", "simulation"])
    options = parser.parse_args()
    if options.only != "simulation":
        with Deployment() as deployment:
            client = LossClient(deployment.start_api().port)
            header = ["Loss", "Format", "Plain", "Paired", "Ratio", "With cluster_by", "Ratio"]
            title = f"A million rows (target: under {MAX_LATENCY_RATIO}x the plain request)"
            print_table(title, header, time_requests(client))
    if options.only != "latency":
        header = ["Scenario", "Rows or clusters", "False positives", "t-test", "Power", "t-test"]
        title = f"Simulation (target: at most {MAX_FALSE_POSITIVE_RATE:.0%} false positives)"
        print_table(title, header, simulate_scenarios([*SCENARIOS, UNSEEN_OUTLIERS], options.runs))


if __name__ == "__main__":
    main()
