"""Read a table's cells in the same way, whatever the table's format.

A cell is text in a CSV file or a workbook, and may be a value of any type in JSON or Parquet.
"""

import json
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from signreel.wording import visible

NumberedRows = Iterable[tuple[int, dict[str, Any]]]  # each row's line number, and its cells by column name

_LARGEST_EXACT_FLOAT = 2**53  # above this, a float cannot hold every whole number


class TimeCell(str):
    """A time cell is the text, such as `1:02:00`, of a cell that Excel stores as a time, whatever was typed into it."""


def column_name(heading: str) -> str:
    """Return the name by which a column is known, which is its heading in lower case and without stray characters."""
    return visible(heading).strip().lower()


def is_empty(cell: object) -> bool:
    """Say whether a cell holds nothing. pandas writes NaN for an empty cell."""
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def cell_text(cell: object, column: str) -> str:
    """Return a cell of `column` as the text that a spreadsheet would show. Raise ValueError if it has several values.

    A label may be a list of its words, which are joined by spaces.
    """
    match cell:
        case str():
            return cell.strip()
        case None:
            return ""
        case float() | Decimal():
            return _number_text(cell)
        case bytes():
            return cell.decode().strip()
        case list() if column == "label" or len(cell) < 2:
            words = (cell_text(part, "label's part") for part in cell)
            return " ".join(word for word in words if word)
        case list() | tuple() | dict():
            shown = json.dumps(cell, ensure_ascii=False, sort_keys=True, default=str)
            raise ValueError(f"the {column} must be one text or number, not {shown[:80]}")
    return str(cell)


def _number_text(number: float | Decimal) -> str:
    """Return a number as text, with "" for NaN and with no `.0` after a whole number.

    pandas writes NaN for an empty cell, which makes the whole column floats, so that 1 is written as 1.0.
    """
    if math.isnan(number):
        return ""
    if math.fabs(number) < _LARGEST_EXACT_FLOAT and number == int(number):
        return str(int(number))
    return str(number)
