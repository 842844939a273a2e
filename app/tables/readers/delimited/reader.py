"""Reads delimited text: detects its dialect and layout, then streams it in batches."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

import polars as pl

from app.request_context import raise_if_cancelled
from app.schemas import Note
from app.tables.formats import ReadOptions, TableFormat
from app.tables.inference.column_types import infer_table
from app.tables.readers.decoding import BLOCK_SIZE, check_code_page, is_code_page, read_line_blocks
from app.tables.readers.delimited.batches import collect_columns
from app.tables.readers.delimited.records import BlockParser, ParsedBlock, Record, iterate_records
from app.tables.readers.delimited.separator import check_separator, detect_separator
from app.tables.readers.errors import create_no_rows_error
from app.tables.readers.header_detection import HEAD_ROW_COUNT, detect_layout
from app.tables.readers.row_filter import RowFilter
from app.tables.table import Table

# Each column of each batch has a fixed cost, so a wide table is read in larger blocks.
_BLOCK_CHARACTERS_PER_COLUMN = 4000
_MAX_BLOCK_SIZE_MULTIPLIER = 8


def read_delimited(
    file: BinaryIO, encoding: str, options: ReadOptions, reference_format: TableFormat | None
) -> Table:
    source = _DelimitedFile(file, encoding, options, reference_format)
    layout = source.layout
    names = layout.build_names(source.column_count, reference_format)
    columns = collect_columns(
        source.read_batches, names, source.estimated_row_count, options, reference_format
    )
    columns = layout.drop_padding_columns(columns, reference_format)
    dialect = TableFormat(
        encoding=encoding, separator=source.separator, has_header=layout.header is not None
    )
    input_indices = source.row_filter.get_input_indices()
    table = infer_table(columns, options, reference_format, dialect, input_indices)
    table.warnings[:0] = layout.warnings + source.row_filter.get_warnings()

    reference_encoding = reference_format.encoding if reference_format else None
    if is_code_page(encoding) and not options.encoding and encoding != reference_encoding:
        check_code_page(file, encoding)
        detail = (
            f"The file is not Unicode and was decoded as {encoding}. If it is in another code "
            "page, such as 'windows-1250' or 'windows-1254', set the option `encoding`."
        )
        table.warnings.append(Note(code="guessed_encoding", detail=detail))
    return table


class _DelimitedFile:
    """A file whose separator, layout and width are detected from its first block."""

    def __init__(
        self,
        file: BinaryIO,
        encoding: str,
        options: ReadOptions,
        reference_format: TableFormat | None,
    ) -> None:
        self._file = file
        self._encoding = encoding
        self._reference_format = reference_format
        text = next(read_line_blocks(file, encoding), "")
        if not text.strip():
            raise create_no_rows_error()
        self.separator = detect_separator(text, options, reference_format)
        head_count = HEAD_ROW_COUNT + (options.skip_rows or 0)
        head = list(islice(iterate_records(text, self.separator, 1), head_count))
        self.layout = detect_layout([record.cells for record in head], options, reference_format)
        self.row_filter = RowFilter(self.layout, reference_format)

        data_records = head[self.layout.first_data_row :]
        rows = [record.cells for record in data_records if not record.is_blank]
        if not rows:
            raise create_no_rows_error()
        self._first_data_line = data_records[0].first_line
        [(row_width, _)] = Counter(map(len, rows)).most_common(1)
        self.column_count = _choose_column_count(self.layout.header, rows, row_width)

        reference_separator = reference_format.separator if reference_format else None
        if self.separator not in (options.separator, reference_separator):
            check_separator(self._get_table_lines(text, head, row_width), self.separator, row_width)

        file_bytes = file.seek(0, io.SEEK_END)
        # Extrapolated from the first block with a 10% margin. A cell takes at least one byte.
        line_count = 1.1 * max(file_bytes / len(text), 1) * text.count("\n")
        self.estimated_row_count = int(min(line_count, file_bytes / self.column_count)) + 1

    def read_batches(self) -> Iterator[pl.DataFrame]:
        """Yield the data rows as text. Each call rereads the file with a new `row_filter`."""
        self.row_filter = RowFilter(
            self.layout,
            self._reference_format,
            reread_batches=lambda: (block.cells for block, _ in self._parse_blocks()),
        )
        record_count = 0
        for block, is_last in self._parse_blocks():
            self.row_filter.footer_lines += block.footer_lines
            indices = record_count + block.record_indices
            is_data = self.row_filter.select_rows(block.cells, is_last, indices)
            record_count += block.record_count
            yield block.cells if is_data.all() else block.cells.filter(is_data)

    def _parse_blocks(self) -> Iterator[tuple[ParsedBlock, bool]]:
        """Yield each block below the header, and whether it is the last."""
        parser = BlockParser(self.separator, self.column_count)
        block_size = max(BLOCK_SIZE, _BLOCK_CHARACTERS_PER_COLUMN * self.column_count)
        block_size = min(block_size, _MAX_BLOCK_SIZE_MULTIPLIER * BLOCK_SIZE)
        texts = read_line_blocks(self._file, self._encoding, block_size)
        line_number = self._first_data_line
        text = next(texts).split("\n", line_number - 1)[-1]
        for next_text in chain(texts, [""]):
            raise_if_cancelled()
            is_last = not next_text
            block = parser.parse_block(text, line_number, is_last)
            line_number += block.line_count
            text = block.remainder + next_text
            yield block, is_last

    def _get_table_lines(self, text: str, head: list[Record], row_width: int) -> list[str]:
        """Return the source lines of the header and of the full-width data rows in `head`."""
        start = self.layout.first_data_row
        if self.layout.header is not None:
            start -= 1
        lines = text.split("\n", head[-1].last_line)
        table_lines = []
        for record in head[start:]:
            if len(record.cells) >= row_width and not record.is_blank:
                table_lines += lines[record.first_line - 1 : record.last_line]
        return table_lines


def _choose_column_count(header: list[str] | None, rows: list[list[str]], row_width: int) -> int:
    """Return `row_width` if the header differs from it only by trailing separators.

    Otherwise return the header's width, against which the rows are reported as ragged.
    """
    if header is None:
        return row_width
    extra_cells = chain(header[row_width:], *(row[len(header) :] for row in rows))
    return len(header) if "".join(extra_cells).strip() else row_width
