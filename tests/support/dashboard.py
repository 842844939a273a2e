"""Test data, user actions and page queries for the dashboard's Playwright tests."""

import random
import re
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from benchmarks.harness.processes import find_program, wait_until

SHORT_JOB_FIELDS = {"model": {"hidden": [8]}, "epochs": 20, "seed": 1}
LONG_JOB_FIELDS = {"model": {"hidden": [64]}, "optimizer": "sgd", "batch_size": 1, "epochs": 10**6}


def generate_transactions_csv(row_count=300):
    """`fraud` and `margin` depend on `amount`. `noise` is independent of all other columns."""
    rng = random.Random(7)
    lines = ["order_id,amount,noise,fraud,margin"]
    for index in range(row_count):
        amount = rng.uniform(10, 500)
        fraud = "yes" if amount + rng.gauss(0, 60) > 300 else "no"
        margin = amount / 5 + rng.gauss(0, 40)
        lines.append(f"A-{index:04},{amount:.2f},{rng.random():.3f},{fraud},{margin:.2f}")
    return "\n".join(lines)


def get_card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def wait_for_resource_id(page, collection):
    """Wait for the detail view of a resource in `collection`, such as "jobs", and return its id."""
    page.wait_for_url(re.compile(f"#/{collection}/"))
    expect(page.locator("h1")).to_be_visible()
    return re.search(rf"#/{collection}/(\w+)", page.url)[1]


def drop_file(page, file_name, content, container=None):
    """Drop a file on the only drop zone of `container`, which defaults to the page."""
    data_transfer = page.evaluate_handle(
        """([fileName, content]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([content], fileName));
            return transfer;
        }""",
        [file_name, content],
    )
    (container or page).locator(".drop").dispatch_event("drop", {"dataTransfer": data_transfer})


def read_table_cells(page, table_name):
    """Return the text of each cell in the table's body, as a list of rows."""
    rows = page.get_by_role("region", name=table_name, exact=True).locator("tbody tr")
    expect(rows.first).to_be_visible()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.innerText))")


def parse_number(text):
    """Parse the first token of `text`, ignoring thousands separators and a percent sign."""
    return float(text.split()[0].replace(",", "").removesuffix("%"))


def wait_for_chart_epoch(page, after=0):
    """Return the epoch in the chart's legend, once it is greater than `after`."""

    def read_later_epoch():
        match page.locator(".legend > span").inner_text().split():
            case ["Epoch", text, *_] if parse_number(text) > after:
                return parse_number(text)
        return None

    return wait_until(read_later_epoch, f"an epoch after {after}")


def run_curl_snippet(page, caption, working_directory=None, **variables):
    """Run the curl command that the page shows under `caption` in a shell. Return its stdout."""
    command = page.locator(".curl", has_text=caption).locator("code").inner_text()
    environment = {"PATH": str(Path(find_program("curl")).parent), **variables}
    result = subprocess.run(
        command, shell=True, check=True, cwd=working_directory, env=environment, capture_output=True
    )
    return result.stdout.decode("utf-8-sig")


def read_curve_y_positions(page, series_index):
    """Return the y position (0 is the top, 1 the bottom) of a series in each pixel column.

    The series is found by its color. Pixel columns without that color are omitted.
    """
    return page.locator(".plot canvas").evaluate(
        """(canvas, seriesIndex) => {
            const swatch = document.querySelectorAll(".legend .swatch")[seriesIndex];
            const color = getComputedStyle(swatch).color.match(/\\d+/g).map(Number);
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            const yByColumn = new Map();
            for (let pixel = 0; pixel < width * height; pixel++) {
                if (color.every((value, index) => Math.abs(value - data[4 * pixel + index]) < 3)) {
                    yByColumn.set(pixel % width, Math.floor(pixel / width) / height);
                }
            }
            return [...yByColumn].sort(([a], [b]) => a - b).map(([, y]) => y);
        }""",
        series_index,
    )


def record_canvas_texts(page):
    """From the next page load, collect every text drawn on a canvas in `window.canvasTexts`."""
    page.add_init_script(
        """window.canvasTexts = new Set();
        const { fillText } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (text, ...coordinates) {
            canvasTexts.add(text);
            fillText.call(this, text, ...coordinates);
        };"""
    )
