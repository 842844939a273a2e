"""Run the benchmarks sequentially, each in a separate process, and print their tables."""

import os
import subprocess
import sys

from benchmarks.harness.reporting import create_argument_parser

SPEED_BENCHMARKS = [
    "training",
    "catalogue",
    "losses",
    "paired_comparison",
    "prediction",
    "monitors",
    "drift",
    "explanations",
    "tables",
    "routes",
    "service",
    "memory",
    "stress",
    "dashboard",
]
QUALITY_BENCHMARKS = ["quality", "drift_accuracy", "diagnosis", "learning_rate", "alerts"]


def main():
    all_names = SPEED_BENCHMARKS + QUALITY_BENCHMARKS
    parser = create_argument_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(all_names)} (default: all)")
    options = parser.parse_args()
    if options.data is None:
        parser.error("--data is required; docs/performance.md lists the tables it must contain")
    # OPENBLAS_* variables could restrict BLAS to an older instruction set, and slow the peers.
    environment = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    for name in options.names or all_names:
        print(f"\n## {name}", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", "--data", options.data]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
