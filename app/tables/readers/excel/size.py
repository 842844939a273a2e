"""Measures the memory that a workbook needs, before calamine loads it.

calamine allocates the whole bounding box of a sheet, and copies a shared string into each cell.
"""

import io
import re
import string
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np
import xlrd

from app.core.arrays import Int64Array
from app.tables.readers.errors import translate_parser_errors
from app.tables.readers.mixed_columns import check_sparse_size
from app.tables.size_limits import check_unpacked_size

_XML_BLOCK_BYTES = 2**22
_CELL_BYTES = 32
_XLS_EXPANSION = 6  # A cell takes at least 6 bytes in the file, and 32 in calamine.
_XML_EXPANSION = 16  # Bytes of parsed objects per byte of XML that is parsed in one piece.
# A cell that has only a style is an empty element, which this does not match.
_CELL_REFERENCE = re.compile(rb"""r=["']([A-Za-z]{1,7}+[0-9]{1,10}+)["'][^>/]*+>""")
_ROW_NUMBER = re.compile(rb"""row r=["']([0-9]{1,10})["'][^>/]*>""")
_SHARED_STRING_INDEX = re.compile(rb"""t=["']s["'][^>]*+>\s*+<(?:v>|\w+:v>)\s*+([0-9]{1,10})""")
_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si\s*/>")


@dataclass
class _SheetExtent:
    """The bounding box of the non-empty cells read so far, from cell A1."""

    row_count: int = 0
    column_count: int = 0
    filled_count: int = 0
    unreferenced_row_count: int = 0

    @property
    def cell_count(self) -> int:
        return self.row_count * self.column_count

    def format_remedy(self, sheet_name: str) -> str:
        return (
            f"Sheet '{sheet_name}' spans {self.row_count:,} rows and {self.column_count:,} "
            "columns. Clear any stray cell far from the table, send fewer rows"
        )

    def add_block(self, xml: bytes) -> None:
        if references := _CELL_REFERENCE.findall(xml):
            self._add_references(references)
        else:
            self._add_unreferenced_cells(xml)

    def _add_references(self, references: list[bytes]) -> None:
        joined = b" ".join(references)
        column_letters = set(joined.translate(None, string.digits.encode()).split())
        row_numbers = set(joined.translate(None, string.ascii_letters.encode()).split())
        self.column_count = max(self.column_count, *map(_parse_column_letters, column_letters))
        self.row_count = max(self.row_count, *map(int, row_numbers))
        self.filled_count += len(references)

    def _add_unreferenced_cells(self, xml: bytes) -> None:
        """References are optional. Without them, each cell follows the previous one."""
        cell_counts = [row.count(b"c>") + row.count(b"c/>") for row in xml.split(b"row>")]
        self.unreferenced_row_count += xml.count(b"<row")
        self.column_count = max(self.column_count, *cell_counts)
        self.filled_count += sum(cell_counts)
        if any(cell_counts):
            row_numbers = map(int, _ROW_NUMBER.findall(xml))
            self.row_count = max(self.row_count, self.unreferenced_row_count, *row_numbers)


class XlsxSizeChecker:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {member.filename.lower(): member for member in archive.infolist()}

    def check_archive_size(self) -> None:
        members = self._archive.infolist()
        # calamine holds the compressed file and the shared strings, and streams the sheets.
        resident_bytes = sum(
            member.compress_size if "worksheets/" in member.filename else 2 * member.file_size
            for member in members
        )
        check_unpacked_size(sum(member.file_size for member in members), peak_bytes=resident_bytes)

    def check_sheet_size(self, sheet_name: str) -> None:
        extent = _SheetExtent()
        string_bytes = 0
        for xml in self._read_blocks(self._sheet_paths.get(sheet_name, ""), b"row"):
            extent.add_block(xml)
            if indices := _SHARED_STRING_INDEX.findall(xml):
                lengths = self._shared_string_lengths.take(list(map(int, indices)), mode="clip")
                string_bytes += int(lengths.sum())
            _check_cells(extent.cell_count, extent.filled_count, extent.format_remedy(sheet_name))
            check_unpacked_size(_CELL_BYTES * extent.cell_count + string_bytes)

    @cached_property
    def _sheet_paths(self) -> dict[str, str]:
        targets = {
            relationship.get("Id"): relationship.get("Target", "").lstrip("/").removeprefix("xl/")
            for relationship in self._parse_xml("xl/_rels/workbook.xml.rels")
        }
        paths = {}
        for sheet in self._parse_xml("xl/workbook.xml").iterfind(".//{*}sheet"):
            for attribute, value in sheet.items():
                if attribute.endswith("}id"):
                    paths[sheet.get("name", "")] = f"xl/{targets.get(value)}"
        return paths

    @cached_property
    def _shared_string_lengths(self) -> Int64Array:
        """The bytes of each string's element, an upper bound, then 0 for any invalid index."""
        lengths = []
        for xml in self._read_blocks("xl/sharedStrings.xml", b"si"):
            elements = _SHARED_STRING_END.split(xml)[:-1]
            lengths.append(np.fromiter(map(len, elements), np.int64))
        return np.concatenate([*lengths, [0]])

    def _parse_xml(self, path: str) -> ElementTree.Element:
        """Parse a member in one piece. Raises ParseError if it is absent."""
        xml = b""
        if member := self._members.get(path):
            check_unpacked_size(_XML_EXPANSION * member.file_size)
            xml = self._archive.read(member)
        return ElementTree.fromstring(xml)

    def _read_blocks(self, path: str, tag: bytes) -> Iterator[bytes]:
        """Yield the member in blocks, of which all but the last end with a closing `tag`."""
        member = self._members.get(path.lower())
        if member is None:
            return
        through_last_closing_tag = re.compile(rb"(?s:.*)</[\w:]*" + tag + b">")
        with self._archive.open(member) as stream:
            pending = b""
            while block := stream.read(_XML_BLOCK_BYTES):
                if match := through_last_closing_tag.match(block):
                    yield pending + match[0]
                    pending = block[match.end() :]
                else:
                    pending += block
                check_unpacked_size(_XML_EXPANSION * len(pending))
            yield pending


def check_xls_size(file: BinaryIO) -> None:
    """Check the sum over all sheets, because calamine loads them all when it opens an xls file."""
    check_unpacked_size(_XLS_EXPANSION * file.seek(0, io.SEEK_END))
    cell_count = filled_count = string_bytes = 0
    for sheet_name, extent, sheet_string_bytes in _measure_xls_sheets(file):
        cell_count += extent.cell_count
        filled_count += extent.filled_count
        string_bytes += sheet_string_bytes
        _check_cells(cell_count, filled_count, extent.format_remedy(sheet_name))
        check_unpacked_size(_CELL_BYTES * cell_count + string_bytes)


def _measure_xls_sheets(file: BinaryIO) -> Iterator[tuple[str, _SheetExtent, int]]:
    """Yield each sheet's name, extent and text size. xlrd shares strings and pads no rows."""
    file.seek(0)
    # xlrd raises many exception types for a corrupt file.
    with (
        translate_parser_errors(Exception),
        xlrd.open_workbook(
            file_contents=file.read(),
            logfile=io.StringIO(),
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
        ) as workbook,
    ):
        for index in range(workbook.nsheets):
            sheet = workbook.sheet_by_index(index)
            extent = _SheetExtent(sheet.nrows, sheet.ncols)
            string_bytes = 0
            for row in map(sheet.row_values, range(sheet.nrows)):
                extent.filled_count += len(row) - row.count("")
                string_bytes += sum(len(cell) for cell in row if isinstance(cell, str))
            workbook.unload_sheet(index)
            yield sheet.name, extent, string_bytes


def _check_cells(cell_count: int, filled_count: int, remedy: str) -> None:
    check_sparse_size(_CELL_BYTES * cell_count, filled_count / max(cell_count, 1), remedy)


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based column number: 1 for `A`, 27 for `AA`."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number
