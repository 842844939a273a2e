"""Prints loss reports and paired comparisons."""

import json

from app.cli.output import (
    JsonObject,
    format_value,
    print_fields,
    print_stdout,
    print_table,
    print_warnings,
)


def print_loss_report(report: JsonObject) -> None:
    baseline_loss = format_value(report["baseline"]["value"])
    baseline_prediction = format_value(report["baseline"]["prediction"])
    fields = {
        "rows": report["n"],
        "baseline": f"{baseline_loss}, by always predicting {baseline_prediction}",
    }
    if "pending" in report:
        fields["unlabelled rows"] = report["pending"]
    for name, value in report.get("metrics", {}).items():
        fields[name] = json.dumps(value) if isinstance(value, list | dict) else value
    print_stdout(f"{report['loss']}: {format_value(report['value'])}", style="bold")
    print_fields(fields)
    if "reference" in report:
        print_comparison(report, title="\nCompared with the reference")
    _print_loss_breakdown("Rows with the highest loss", report["worst"])
    _print_loss_breakdown("By group", [_flatten_group(group) for group in report.get("groups", ())])
    print_warnings(report["warnings"])


def print_comparison(report: JsonObject, title: str) -> None:
    """Print `report["reference"]`, of a loss report, an evaluation or a promotion."""
    comparison = report["reference"]
    fields = {
        "reference": report.get("reference_model_id"),
        "loss": report["value"],
        "reference loss": comparison["value"],
        "difference": comparison["difference"],
        "95% interval": comparison["confidence_interval"],
        "p-value": comparison["p_value"],
        "clusters": comparison.get("cluster_count"),
        "excluded rows": report.get("excluded_rows"),
        "verdict": comparison["verdict"],
    }
    print_stdout(title, style="bold")
    print_fields({name: value for name, value in fields.items() if value is not None})


def _flatten_group(group: JsonObject) -> JsonObject:
    """Return a table row, with a column for the baseline and for each metric."""
    row = {name: group[name] for name in ("group", "n", "value", "share")}
    if isinstance(group["group"], dict):
        row["group"] = ", ".join(map(format_value, group["group"].values()))
    if "baseline" in group:
        row["baseline"] = group["baseline"] and group["baseline"]["value"]
    return {**row, **group.get("metrics", {})}


def _print_loss_breakdown(title: str, rows: list[JsonObject] | None) -> None:
    if rows:
        print_stdout(f"\n{title}", style="bold")
        print_table([row | {"share": f"{row['share']:.1%}"} for row in rows])
