"""A small file that expands to a large table is rejected before that memory is allocated."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from app.config import get_settings
from app.exceptions import TalwegError
from app.request_context import current_request
from app.tables.readers.columnar.reader import read_numeric_columns
from benchmarks import oversized_inputs
from tests.support.tables import capture_error, read_content
from tests.tables.readers.samples import write_parquet

MIB = 2**20
PROJECT_ROOT = Path(__file__).parents[3]
# Prints each file's error code, then the growth of peak RSS. Peak RSS never decreases, so this
# needs a new process.
READ_FILES_SCRIPT = """
import sys
from pathlib import Path
import psutil
import app.tables.readers.columnar.reader  # Puts pyarrow in the baseline.
from app.exceptions import TalwegError
from app.tables.readers.dispatch import read_table

baseline_bytes = psutil.Process().memory_info().rss
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        read_table(path.open("rb"))
    except TalwegError as error:
        print(path.name, error.code)
status = Path("/proc/self/status").read_text()
print(int(status.split("VmHWM:")[1].split()[0]) * 1024 - baseline_bytes)
"""


class RecordingRequest:
    def __init__(self):
        self.peak_bytes = 0
        self.is_cancelled = False

    def reserve_memory(self, peak_bytes, unless=None):
        self.peak_bytes = max(self.peak_bytes, peak_bytes)

    def raise_if_cancelled(self):
        if self.is_cancelled:
            raise TalwegError("cancelled", "The client has disconnected.")


@pytest.fixture
def recording_request():
    request = RecordingRequest()
    with current_request.set(request):
        yield request


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak RSS from /proc")
def test_oversized_inputs_are_rejected_within_memory_bound(tmp_path, monkeypatch):
    # Each would take 200 MB or more.
    files = {
        "text.parquet": oversized_inputs.make_repeated_text_parquet(),
        "delta.parquet": oversized_inputs.make_delta_encoded_text_parquet(30_000),
        "lists.parquet": oversized_inputs.make_text_list_parquet(100),
        "text.arrow": oversized_inputs.make_repeated_text_arrow(),
        "compressed.arrow": oversized_inputs.make_compressed_arrow_file(30),
        "compressed.arrows": oversized_inputs.make_compressed_arrow_stream(40),
        "shared.xlsx": oversized_inputs.make_shared_string_workbook(10_000),
        "far_column.xlsx": oversized_inputs.make_stray_cell_workbook("XFD4000"),
        "table.gz": oversized_inputs.make_oversized_gzip(300),
        "sparse.jsonl": oversized_inputs.make_sparse_json_lines(),
        "sparse.json": oversized_inputs.make_sparse_json_array(),
        "list.jsonl.gz": oversized_inputs.make_long_list_json_lines(4_000_000),
        "shape.npz": oversized_inputs.make_false_shape_npz(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("TALWEG_MAX_UNPACKED_BYTES", str(64 * MIB))
    command = [sys.executable, "-c", READ_FILES_SCRIPT, str(tmp_path)]
    output = subprocess.check_output(command, text=True, cwd=PROJECT_ROOT)
    *error_lines, peak_growth_bytes = output.splitlines()
    expected_codes = dict.fromkeys(files, "too_large_unpacked") | {"shape.npz": "invalid_array"}
    assert dict(map(str.split, error_lines)) == expected_codes
    assert int(peak_growth_bytes) < 180 * MIB


def test_stray_cell_is_rejected_only_if_bounding_box_is_large():
    large_sheet = oversized_inputs.make_stray_cell_workbook("Z1048576")
    assert capture_error(read_content, large_sheet).code == "too_large_unpacked"
    assert len(read_content(oversized_inputs.make_stray_cell_workbook("B22"))) == 21


def test_only_selected_numeric_columns_count_towards_size_limit(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", MIB)
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(200_000, np.int8), 1000)
    file = io.BytesIO(write_parquet(pa.table({"small": np.ones(200), "large": vectors})))
    error = capture_error(read_numeric_columns, file, lambda names: names)
    assert error.code == "too_large_unpacked"
    assert read_numeric_columns(file, lambda _: ["small"])["small"].tolist() == [1] * 200


def test_csv_text_counts_towards_size_limit(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 50_000)
    assert len(read_content("n,text\n" + "1,short\n" * 100)) == 100
    text = "n,text\n" + "".join(f"1,{index}{'x' * 1000}\n" for index in range(100))
    assert capture_error(read_content, text).code == "too_large_unpacked"


@pytest.mark.parametrize(
    "make_file",
    [oversized_inputs.make_repeated_text_parquet, oversized_inputs.make_repeated_text_arrow],
    ids=["parquet", "arrow"],
)
def test_columnar_reader_reserves_text_size_and_stops_when_cancelled(make_file, recording_request):
    content = make_file(100)
    assert len(read_content(content)) == 100
    text_bytes = 100 * len(oversized_inputs.LONG_TEXT)
    assert text_bytes <= recording_request.peak_bytes < 4 * text_bytes
    recording_request.is_cancelled = True
    assert capture_error(read_content, content).code == "cancelled"


def test_csv_reader_stops_when_cancelled(recording_request):
    recording_request.is_cancelled = True
    assert capture_error(read_content, "a,b\n1,2\n").code == "cancelled"
