"""The dashboard's frame times with eight curves of 100,000 points, in headless Chromium."""

from functools import partial

import numpy as np

from benchmarks.harness.browser import launch_chromium
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import create_argument_parser, format_duration, print_table
from benchmarks.harness.timing import Timing, measure_seconds

EPOCH_COUNT = 100_000
ROUND_COUNT = 10
RECORD_FRAME_TIMES_SCRIPT = """
    window.frameTimes = [];
    requestAnimationFrame(function recordFrame() {
        frameTimes.push(performance.now());
        requestAnimationFrame(recordFrame);
    });
"""
IS_LAST_LEGEND_VALUE_SCRIPT = """(value) =>
    Number([...document.querySelectorAll(".legend b")].at(-1).textContent) ===
    Number(value.toPrecision(4))
"""
# The second frame cannot begin before the first has been painted.
MEASURE_CLICK_TO_PAINT_SCRIPT = """async (control) => {
    const startTime = performance.now();
    control.click();
    await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return (performance.now() - startTime) / 1000;
}"""


def submit_comparison(client):
    """Small batches and high learning rates give noisy curves, which are the slowest to draw."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = np.sin(x).sum(axis=1) + rng.normal(0, 0.3, len(x))
    job_request = {
        "data": {"x": x.tolist(), "y": y.tolist()},
        "features": "raw",
        "model": {"hidden": [8], "activation": "tanh"},
        "metrics": [],
        "batch_size": 16,
        "epochs": EPOCH_COUNT,
        "seed": 0,
    }
    grid = {"optimizer": ["sgd", "momentum", "rmsprop", "adam"], "learning_rate": [0.03, 0.003]}
    return assert_success(client.post("/v1/comparisons", json={"job": job_request, "vary": grid}))


def wait_for_all_points(page, client, comparison):
    """Wait for the final point of the last job: jobs run, and are replayed, in order."""
    page.get_by_role("button", name="Delete").wait_for()
    last_job = client.get_job(comparison["jobs"][-1], after=EPOCH_COUNT - 1)
    [final_loss] = last_job["curve"]["val_loss"]
    page.wait_for_function(IS_LAST_LEGEND_VALUE_SCRIPT, arg=final_loss)


def measure_frames(page, activity):
    """Return table cells: the frame rate, and the median, p95 and maximum frame time."""
    page.evaluate("frameTimes.length = 0")
    activity()
    frame_seconds = np.diff(page.evaluate("frameTimes")) / 1000
    frame_rate = len(frame_seconds) / frame_seconds.sum()
    return [f"{frame_rate:.0f}", *map(format_duration, np.quantile(frame_seconds, [0.5, 0.95, 1]))]


def move_pointer_across_chart(page, drag=False):
    box = page.locator(".u-over").bounding_box()
    for _ in range(ROUND_COUNT):
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 100)
        if drag:
            page.mouse.down()
        page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 100, steps=20)
        if drag:
            page.mouse.up()
            page.get_by_role("button", name="Reset zoom").click()


def time_clicks(control):
    seconds = [control.evaluate(MEASURE_CLICK_TO_PAINT_SCRIPT) for _ in range(ROUND_COUNT)]
    return Timing.from_samples(seconds)


def time_reloads(page, client, comparison):
    def reload_page():
        page.reload()
        wait_for_all_points(page, client, comparison)

    return Timing.from_samples([measure_seconds(reload_page) for _ in range(3)])


def main():
    create_argument_parser(__doc__).parse_args()
    with run_temporary_server(workers=1) as client, launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(170_000)
        page.add_init_script(RECORD_FRAME_TIMES_SCRIPT)
        comparison = submit_comparison(client)
        page.goto(str(client.base_url.join(f"/#/comparisons/{comparison['id']}")))
        page.locator(".u-over").wait_for()

        activities = {
            "Streaming the curves of running jobs": partial(
                wait_for_all_points, page, client, comparison
            ),
            "Moving the pointer over the chart": partial(move_pointer_across_chart, page),
            "Dragging to zoom, and resetting": partial(move_pointer_across_chart, page, drag=True),
        }
        print_table(
            f"Dashboard: frames with eight curves of {EPOCH_COUNT:,} points",
            ["Activity", "Frames per second", "Median frame", "p95", "Maximum"],
            ([name, *measure_frames(page, activity)] for name, activity in activities.items()),
        )
        for job_id in comparison["jobs"]:
            assert client.get_job(job_id, max_points=2)["result"]["epochs_run"] == EPOCH_COUNT
        print_table(
            "Dashboard: latency from action to paint",
            ["Action", "Time"],
            [
                ["Toggle the log scale", time_clicks(page.get_by_label("Log scale"))],
                ["Toggle a curve", time_clicks(page.locator(".legend button").first)],
                ["Reload, with every point", time_reloads(page, client, comparison)],
            ],
        )


if __name__ == "__main__":
    main()
