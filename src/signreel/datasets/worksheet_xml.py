"""Learn from the XML of an .xlsx file where its cells lie and which are formulas, before calamine reads their values.

The library calamine allocates a sheet as one full rectangle, however empty it is. It also reads an uncomputed formula
as an empty cell. Rows and columns count from 1 here, as they do in Excel.
"""

import io
import posixpath
import re
import zipfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from string import ascii_uppercase, digits
from typing import IO, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

# This matches a cell's tag up to its name, as in `<c r="B7`, or a row's up to its number, as in `<row r="7`.
_TAG_WITH_POSITION = re.compile(
    rb"""(?P<tag><(?:\w+:)?(?:c|row)\s(?:[^>]*?\s)?r=["'])(?P<letters>[A-Z]*)(?P<row>\d+)"""
)
_DIMENSION_TAG = re.compile(rb"<(?:\w+:)?dimension\s[^>]*/>")


def cell_name(row: int, column: int) -> str:
    """Return the name that Excel gives a cell, such as `AB7` for row 7 and column 28."""
    letters = ""
    while column:
        column, letter = divmod(column - 1, len(ascii_uppercase))
        letters = ascii_uppercase[letter] + letters
    return f"{letters}{row}"


@cache
def _column_number(letters: str) -> int:
    """Return the number of the column with these letters, such as 28 for `AB`."""
    number = 0
    for letter in letters:
        number = len(ascii_uppercase) * number + ascii_uppercase.index(letter) + 1
    return number


def _position(name: str) -> tuple[int, int]:
    """Return the row and the column of the cell with a name such as `AB7`."""
    letters = name.rstrip(digits)
    return int(name[len(letters) :]), _column_number(letters)


class MergedRange(NamedTuple):
    """A range of merged cells includes the rows and the columns at both of its ends."""

    top: int
    left: int
    bottom: int
    right: int


class Survey:
    """A survey says where the cells of one sheet lie. It takes one pass over the sheet's XML, and keeps no values."""

    def __init__(self, xml: IO[bytes]) -> None:
        self.filled_rows = set[int]()
        self.filled_columns = set[int]()
        self.num_cells = 0  # a formula and its stored result count as one cell each
        self.merged_ranges: list[MergedRange] = []
        self.formulas = defaultdict[int, set[int]](set)  # by row, the columns of formulas whose result is not text
        self.names_every_cell = True  # false if a cell's tag lacks a name such as B7, and so follows the last cell
        self._row = 0
        self._column = 0
        self._cell_has_text_result = False
        self._is_past_cells = False
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.ParseFile(xml)

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        """Take note of one opening tag of the sheet's XML. The parser calls this for each in turn."""
        _, _, tag_without_prefix = tag.rpartition(":")
        match tag_without_prefix:
            case "c":  # a cell
                if "r" in attributes:
                    self._row, self._column = _position(attributes["r"])
                else:
                    self._column += 1
                    self.names_every_cell = False
                self._cell_has_text_result = attributes.get("t") == "str"
            case "v" | "is":  # a cell's value, or its inline string
                self._count_cell()
                if self._cell_has_text_result:  # a text result, even an empty one, shows that the formula was computed
                    self.formulas[self._row].discard(self._column)
            case "f" if not self._is_past_cells:  # a cell's formula
                self._count_cell()
                self.formulas[self._row].add(self._column)
            case "row":
                self._row = int(attributes.get("r", self._row + 1))
                self._column = 0
            case "mergeCell":
                first_cell, _, last_cell = attributes["ref"].partition(":")
                top, left = _position(first_cell)
                bottom, right = _position(last_cell or first_cell)
                self.merged_ranges.append(MergedRange(top, left, bottom, right))
            case "extLst":  # the extensions after the cells, whose rules for validation and formats have formulas too
                self._is_past_cells = True

    def _count_cell(self) -> None:
        """Note that the current cell is filled."""
        self.filled_rows.add(self._row)
        self.filled_columns.add(self._column)
        self.num_cells += 1


class WorkbookContents(NamedTuple):
    """A workbook's contents are what it records about itself, outside its sheets."""

    sheet_files: dict[str, str]  # by the name of each visible worksheet, its file in the archive
    asks_to_be_computed: bool  # true if a library wrote the workbook, and no spreadsheet program has saved it since


def read_contents(archive: zipfile.ZipFile) -> WorkbookContents:
    """Read which visible worksheets the workbook in `archive` has, and whether it asks to be computed when opened."""
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    files_by_link_id = {}
    for link in links:
        if link.attrib["Type"].endswith("/worksheet"):
            path = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"]))
            files_by_link_id[link.attrib["Id"]] = path.lstrip("/")
    sheet_files = {}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        # The attribute's namespace differs between the two versions of the format.
        link_id = next((value for name, value in sheet.items() if name.endswith("}id")), "")
        if link_id in files_by_link_id and sheet.get("state", "visible") == "visible":
            sheet_files[sheet.attrib["name"]] = files_by_link_id[link_id]
    calculation_settings = workbook.iterfind("{*}calcPr")
    asks_to_be_computed = any(settings.get("fullCalcOnLoad") in ("1", "true") for settings in calculation_settings)
    return WorkbookContents(sheet_files, asks_to_be_computed)


def without_gaps(xml: bytes, rows: Sequence[int], columns: Sequence[int]) -> bytes:
    """Return a sheet's XML with its cells moved together, so that only the sorted `rows` and `columns` are left."""

    def moved(position: re.Match[bytes]) -> bytes:
        row = bisect_left(rows, int(position["row"])) + 1
        letters = position["letters"].decode()
        column = bisect_left(columns, _column_number(letters)) + 1 if letters else 0  # a row's tag has no column
        return position["tag"] + cell_name(row, column).encode()

    return _TAG_WITH_POSITION.sub(moved, _DIMENSION_TAG.sub(b"", xml))


def with_files(archive: zipfile.ZipFile, files: Mapping[str, bytes]) -> bytes:
    """Return the bytes of a copy of `archive`, in which the given `files` replace the members with the same names."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, files[name] if name in files else archive.read(name))
    return content.getvalue()
