"""Small files that expand to gigabytes in a reader that does not check their decoded size.

Each `make_*` function returns the bytes of an upload, and needs little memory itself.
"""

import gzip
import io
import zipfile
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

LONG_TEXT = "lorem ipsum " * 850


def write_parquet(table: pa.Table, **options) -> bytes:
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


def write_arrow(batch: pa.RecordBatch, batch_count: int, create_writer=pa.ipc.new_file) -> bytes:
    file = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with create_writer(file, batch.schema, options=options) as writer:
        for _ in range(batch_count):
            writer.write_batch(batch)
    return file.getvalue()


def build_repeated_text_array(row_count: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(row_count, np.int32), [LONG_TEXT])


def make_repeated_text_parquet(row_count: int = 1_000_000) -> bytes:
    return write_parquet(pa.table({"text": build_repeated_text_array(row_count)}))


def make_delta_encoded_text_parquet(row_count: int = 250_000) -> bytes:
    """Each value is stored as the length of the prefix that it shares with the previous one."""
    texts = pa.chunked_array([pa.array([LONG_TEXT] * 1000)] * (row_count // 1000))
    return write_parquet(
        pa.table({"text": texts}), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    )


def make_text_list_parquet(row_count: int = 1000) -> bytes:
    offsets = np.arange(row_count + 1, dtype=np.int32) * 1000
    tags = pa.ListArray.from_arrays(offsets, build_repeated_text_array(row_count * 1000))
    return write_parquet(pa.table({"tags": tags}))


def make_number_list_parquet(row_count: int = 30_000) -> bytes:
    vectors = pa.FixedSizeListArray.from_arrays(np.zeros(1_000_000, bool), 10_000)
    column = pa.chunked_array([vectors] * (row_count // 100))
    return write_parquet(pa.table({"y_pred": column}), row_group_size=100, write_statistics=False)


def make_repeated_text_arrow(row_count: int = 1_000_000) -> bytes:
    return write_arrow(pa.record_batch({"text": build_repeated_text_array(row_count)}), 1)


def make_compressed_arrow_file(batch_count: int = 250) -> bytes:
    return write_arrow(pa.record_batch({"text": [LONG_TEXT] * 1000}), batch_count)


def make_compressed_arrow_stream(batch_count: int = 300) -> bytes:
    batch = pa.record_batch({"y_true": np.zeros(500_000), "y_pred": np.zeros(500_000)})
    return write_arrow(batch, batch_count, pa.ipc.new_stream)


def make_shared_string_workbook(row_count: int = 80_000) -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["text", *[LONG_TEXT * 3] * row_count])
    return file.getvalue()


def make_stray_cell_workbook(cell_reference: str = "Z1048576") -> bytes:
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["units", "price"])
        for index in range(1, 21):
            sheet.write_row(index, 0, [index % 7, index * 1.5])
        sheet.write(cell_reference, "comment")
    return file.getvalue()


def make_oversized_gzip(size_mib: int = 3000) -> bytes:
    """Concatenated gzip members, which decompress as one file."""
    return gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 2**18) * size_mib


def make_false_shape_npz(shape: tuple[int, ...] = (10**9, 100)) -> bytes:
    """The header declares `shape`, and no data follows."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


def make_sparse_json_lines(key_count: int = 15_000) -> bytes:
    """Each row has a distinct key, so the table has `key_count` squared cells."""
    return b"\n".join(b'{"key_%d":1}' % index for index in range(key_count))


def make_sparse_json_array(key_count: int = 15_000) -> bytes:
    return b"[" + make_sparse_json_lines(key_count).replace(b"\n", b",") + b"]"


def make_long_list_json_lines(element_count: int = 50_000_000) -> bytes:
    return gzip.compress(b'{"a":[' + b"[]," * element_count + b"[]]}\n", 3)


OVERSIZED_INPUTS: dict[str, Callable[[], bytes]] = {
    "repeated_text.parquet": make_repeated_text_parquet,
    "delta_encoded_text.parquet": make_delta_encoded_text_parquet,
    "text_lists.parquet": make_text_list_parquet,
    "number_lists.parquet": make_number_list_parquet,
    "repeated_text.arrow": make_repeated_text_arrow,
    "compressed.arrow": make_compressed_arrow_file,
    "compressed.arrows": make_compressed_arrow_stream,
    "shared_strings.xlsx": make_shared_string_workbook,
    "stray_cell_z1048576.xlsx": make_stray_cell_workbook,
    "stray_cell_xfd4000.xlsx": lambda: make_stray_cell_workbook("XFD4000"),
    "oversized.csv.gz": make_oversized_gzip,
    "false_shape.npz": make_false_shape_npz,
    "sparse.jsonl": make_sparse_json_lines,
    "sparse.json": make_sparse_json_array,
    "long_list.jsonl.gz": make_long_list_json_lines,
}
