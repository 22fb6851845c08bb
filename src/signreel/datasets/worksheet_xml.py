"""What must be known of an .xlsx file before calamine reads its values: where its cells lie, and which are formulas.

calamine holds a sheet as one full rectangle, and reads a formula that was never computed as an empty cell. Rows and
columns count from 1 here, as they do in Excel.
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

_PLACE = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^>]*?\s)?r=["'])([A-Z]*)(\d+)""")
_DIMENSION = re.compile(rb"<(?:\w+:)?dimension\s[^>]*/>")


@cache
def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ascii_uppercase.index(letter) + 1
    return number


def _column_letters(number: int) -> str:
    letters = ""
    while number:
        number, place = divmod(number - 1, 26)
        letters = ascii_uppercase[place] + letters
    return letters


def cell_name(row: int, column: int) -> str:
    return f"{_column_letters(column)}{row}"


def _position(name: str) -> tuple[int, int]:
    letters = name.rstrip(digits)
    return int(name[len(letters) :]), _column_number(letters)


class Merge(NamedTuple):
    """A range of merged cells, with both ends included."""

    top: int
    left: int
    bottom: int
    right: int


class Survey:
    """One pass over a sheet's XML, which keeps none of its values."""

    def __init__(self, xml: IO[bytes]) -> None:
        self.rows, self.columns = set[int](), set[int]()  # those that hold anything
        self.num_cells = 0
        self.merges: list[Merge] = []
        self.formulas = defaultdict[int, set[int]](set)  # by row, the columns of those with no text as their result
        self.names_every_cell = True
        self._row = self._column = 0
        self._gives_text = False
        self._is_past_cells = False
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(xml)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        match name.rpartition(":")[2]:
            case "c":
                if "r" in attributes:
                    self._row, self._column = _position(attributes["r"])
                else:
                    self._column += 1
                    self.names_every_cell = False
                self._gives_text = attributes.get("t") == "str"
            case "v" | "is":
                self._count_cell()
                if self._gives_text:  # it has been computed, even if that text is empty
                    self.formulas[self._row].discard(self._column)
            case "f" if not self._is_past_cells:
                self._count_cell()
                self.formulas[self._row].add(self._column)
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "mergeCell":
                first, _, last = attributes["ref"].partition(":")
                self.merges.append(Merge(*_position(first), *_position(last or first)))
            case "extLst":  # rules for validation and formatting have formulas too
                self._is_past_cells = True

    def _count_cell(self) -> None:
        self.rows.add(self._row)
        self.columns.add(self._column)
        self.num_cells += 1


class Contents(NamedTuple):
    sheets: dict[str, str]  # by the name of each visible worksheet, its file in the archive
    asks_to_be_computed: bool  # as a workbook does that a program wrote, and no spreadsheet has saved since


def read_contents(archive: zipfile.ZipFile) -> Contents:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    files = {}
    for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
        if link.attrib["Type"].endswith("/worksheet"):
            files[link.attrib["Id"]] = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"])).lstrip("/")
    sheets = {}
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link_id = next((value for name, value in sheet.items() if name.endswith("}id")), "")
        if link_id in files and sheet.get("state", "visible") == "visible":
            sheets[sheet.attrib["name"]] = files[link_id]
    asks = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    return Contents(sheets, asks)


def closed_up(xml: bytes, rows: Sequence[int], columns: Sequence[int]) -> bytes:
    """Return a sheet's XML with its cells moved together, so that the nth of the sorted `rows` is row n, and so on."""

    def moved(place: re.Match[bytes]) -> bytes:
        row = bisect_left(rows, int(place[3])) + 1
        column = bisect_left(columns, _column_number(place[2].decode())) + 1 if place[2] else 0
        return place[1] + cell_name(row, column).encode()

    return _PLACE.sub(moved, _DIMENSION.sub(b"", xml))


def with_files(archive: zipfile.ZipFile, files: Mapping[str, bytes]) -> bytes:
    """Return a copy of `archive` in which these files take the place of its own."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, files[name] if name in files else archive.read(name))
    return content.getvalue()
