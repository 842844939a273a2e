"""The command-line options and the Markdown output that all benchmarks have in common."""

import argparse
from pathlib import Path


def create_argument_parser(description):
    """Return a parser with the options that `python -m benchmarks` passes to every benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="directory of the public tables")
    return parser


def format_duration(seconds):
    if seconds < 1e-3:
        value, unit = seconds / 1e-6, "µs"
    elif seconds < 1:
        value, unit = seconds / 1e-3, "ms"
    else:
        value, unit = seconds, "s"
    return f"{value:.3g} {unit}" if value < 999 else f"{value:.0f} {unit}"


def format_megabytes(byte_count):
    return f"{byte_count / 1e6:,.0f} MB"


def format_proportion(flags):
    """Format the percentage of true values in `flags`, and their total count."""
    return f"{sum(flags) / len(flags):.1%} of {len(flags)}" if flags else "-"


def print_table(title, header, rows):
    """Print a Markdown table. `rows` may be a generator: each row is flushed as it arrives."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def format_outcome(is_met):
    return "pass" if is_met else "miss"
