"""Runs Evidently's drift report once for each line of standard input, and prints what drifted.

Evidently does not support Talweg's version of pandas, so this runs in an environment of its own.
"""

import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset


def main():
    reference, current = map(pd.read_csv, sys.argv[1:])
    for _ in sys.stdin:
        report = Report([DataDriftPreset(method="psi")])  # faster than its default tests
        metrics = report.run(current, reference).dict()["metrics"]
        print(int(metrics[0]["value"]["count"]), flush=True)


if __name__ == "__main__":
    main()
