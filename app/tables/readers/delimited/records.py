"""Parses blocks of delimited text into records with a fixed number of cells."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_count, format_values

_MAX_CELL_CHARACTERS = 4 * 2**20
_MAX_BLOCK_CHARACTERS = 64 * 2**20

csv.field_size_limit(_MAX_CELL_CHARACTERS)


class Record(NamedTuple):
    """A row, which spans several lines if a quoted cell does. Line numbers are 1-based."""

    first_line: int
    last_line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip()


@dataclass
class ParsedBlock:
    cells: pl.DataFrame
    """The records, without blank lines."""
    record_indices: Int64Array
    """The index in the block of each row of `cells`, counting blank lines."""
    record_count: int
    """Includes blank lines."""
    line_count: int
    remainder: str = ""
    """The start of a record that ends in the next block."""
    footer_lines: list[str] = field(default_factory=list)
    """The single-cell records at the end of the file."""


def iterate_records(text: str, separator: str, start_line: int) -> Iterator[Record]:
    """Yield the records of `text`, whose first line has the number `start_line`."""
    if len(text) > _MAX_BLOCK_CHARACTERS:
        raise LimitExceededError(
            "line_too_long",
            f"A line of the file has over {_MAX_BLOCK_CHARACTERS // 2:,} characters. "
            "Check that the file has line endings.",
        )
    lines: Iterator[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first_line = start_line
    try:
        for cells in reader:
            last_line = start_line + reader.line_num - 1
            yield Record(first_line, last_line, cells)
            first_line = last_line + 1
    except csv.Error:  # A cell exceeds the field size limit.
        if start_line + reader.line_num - 1 > first_line:
            raise _create_unclosed_quote_error(first_line) from None
        line = next(islice(io.StringIO(text), first_line - start_line, None)).rstrip("\n")
        raise LimitExceededError(
            "cell_too_long",
            f"Line {first_line:,} has {len(line):,} characters, and a cell may have at most "
            f"{_MAX_CELL_CHARACTERS:,}. Shorten the cell, or set the option `separator`.",
        ) from None


class BlockParser:
    """Parses regular blocks with polars, and all others with the slower csv module."""

    def __init__(self, separator: str, column_count: int) -> None:
        self._separator = separator
        self._column_count = column_count
        self._schema = dict.fromkeys(map(str, range(column_count)), pl.String)

    def parse_block(self, text: str, start_line: int, is_last: bool) -> ParsedBlock:
        if not text.endswith("\n"):
            text += "\n"
        block = self._parse_rfc_4180(text.encode())
        return block or self._parse_leniently(text, start_line, is_last)

    def _parse_rfc_4180(self, block: bytes) -> ParsedBlock | None:
        """Parse with polars, or return None if `block` is irregular."""
        separator = self._separator.encode()
        has_quotes = b'"' in block
        if separator == b" " and (b"  " in block or b"\n " in block or b" \n" in block):
            return None
        if has_quotes and (_count_character(block, '"') % 2 or separator + b' "' in block):
            return None
        line_count = _count_character(block, "\n")
        original_bytes = len(block)
        block, record_indices = _remove_blank_lines(block)
        blank_line_count = original_bytes - len(block)
        try:
            cells = pl.read_csv(
                b"\n" + block,
                skip_lines=1,
                has_header=False,
                schema=self._schema,
                separator=self._separator,
                raise_if_empty=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if record_indices is None:
            record_indices = np.arange(len(cells))
        # polars pads short records silently, which only the number of separators reveals.
        separator_count = _count_character(block, self._separator)
        expected_count = len(cells) * (self._column_count - 1)
        if has_quotes and separator_count != expected_count:
            quoted_counts = pl.all().str.count_matches(self._separator, literal=True).sum()
            separator_count -= sum(cells.select(quoted_counts).row(0))
        if separator_count != expected_count or len(record_indices) != len(cells):
            return None
        return ParsedBlock(cells, record_indices, len(cells) + blank_line_count, line_count)

    def _parse_leniently(self, text: str, start_line: int, is_last: bool) -> ParsedBlock:
        """Parse with the csv module, which interprets quotes as spreadsheets do."""
        lines = text.split("\n")[:-1]
        final_line = start_line + len(lines) - 1
        records: list[Record] = []
        record_indices: list[int] = []
        record_count = 0
        remainder = ""
        for record in iterate_records(text, self._separator, start_line):
            record_lines = lines[record.first_line - start_line : record.last_line - start_line + 1]
            is_multiline = len(record_lines) > 1
            if not is_multiline and '\\"' in record_lines[0]:
                self._check_backslash_escapes(record_lines[0], record.first_line)
            may_continue = record.last_line == final_line and not is_last
            if (is_multiline or may_continue) and not self._has_valid_quotes(record_lines):
                if not may_continue:
                    raise _create_unclosed_quote_error(record.first_line)
                if record.cells[-1].endswith("\n"):
                    remainder = "\n".join(record_lines) + "\n"
                    break
            if not record.is_blank:
                records.append(record)
                record_indices.append(record_count)
            record_count += 1

        footer_lines: list[str] = []
        if is_last and self._column_count > 1:
            while records and len(records[-1].cells) == 1:
                footer_lines += records.pop().cells
        return ParsedBlock(
            cells=self._build_frame(records),
            record_indices=np.array(record_indices[: len(records)], np.int64),
            record_count=record_count,
            line_count=len(lines) - remainder.count("\n"),
            remainder=remainder,
            footer_lines=footer_lines[::-1],
        )

    def _build_frame(self, records: list[Record]) -> pl.DataFrame:
        for record in records:
            if len(record.cells) != self._column_count:
                raise self._create_ragged_row_error(record)
        frame = pl.DataFrame([record.cells for record in records], self._schema, orient="row")
        return frame.select(pl.all().replace("", None))

    def _check_backslash_escapes(self, line: str, line_number: int) -> None:
        if not self._has_valid_quotes([line]):
            raise InvalidInputError(
                "backslash_escape",
                f'Line {line_number:,} escapes a quote with a backslash (\\"): '
                f'{format_values([line])}. Export the file with doubled quotes ("") instead, as '
                "RFC 4180 specifies.",
            )

    def _has_valid_quotes(self, lines: list[str]) -> bool:
        try:
            list(csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True))
        except csv.Error:
            return False
        return True

    def _create_ragged_row_error(self, record: Record) -> InvalidInputError:
        return InvalidInputError(
            "ragged_row",
            f"Line {record.first_line:,} has {format_count(len(record.cells), 'cell')}, expected "
            f"{self._column_count:,}: {format_values([self._separator.join(record.cells)])}. Add "
            "the missing separators, or quote a cell that contains one. If the separator is not "
            f"{self._separator!r}, set the option `separator`; if the table starts on another "
            "line, set `skip_rows`.",
        )


def _remove_blank_lines(block: bytes) -> tuple[bytes, Int64Array | None]:
    """Return the remaining bytes, and each record's original index (None if unchanged).

    polars would allocate a row of nulls for each blank line.
    """
    data = np.frombuffer(block, np.uint8)
    is_line_end = data == ord("\n")
    is_blank_line = is_line_end & np.concatenate([[True], is_line_end[:-1]])
    if not is_blank_line.any():
        return block, None
    is_line_end &= ~np.logical_xor.accumulate(data == ord('"'))
    is_blank_line &= is_line_end
    # A blank line is one byte, so a record's end moves by the number of blank lines above it.
    old_ends = np.flatnonzero(is_line_end & ~is_blank_line)
    new_ends = np.flatnonzero(is_line_end[~is_blank_line])
    return data[~is_blank_line].tobytes(), np.arange(len(old_ends)) + old_ends - new_ends


def _count_character(block: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _create_unclosed_quote_error(line_number: int) -> InvalidInputError:
    return InvalidInputError(
        "unclosed_quote",
        f"A quote on line {line_number:,} is not closed, so its cell extends over the next lines. "
        'Close it, and double any quote inside a quoted cell ("").',
    )
