"""An Excel workbook's cells, as the text that a table would hold."""

import io
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta

from signreel import storage
from signreel.errors import UsageError
from signreel.wording import byte_size

MAX_WORKBOOK_BYTES = 500 * 10**6  # unpacked


class TimeCell(str):
    """From a cell that Excel holds as a time, whatever was typed into it."""


def is_workbook(location: str) -> bool:
    return location.lower().endswith((".xlsx", ".xlsm"))


def _text(cell: object) -> str:
    match cell:
        case bool():
            return str(cell).upper()
        case float():
            return f"{cell:.15g}"  # as many digits as Excel keeps
        case time():
            return _text(datetime.combine(datetime.min, cell) - datetime.min)
        case timedelta() if cell >= timedelta():
            minutes, milliseconds = divmod(round(cell.total_seconds() * 1000), 60_000)
            return TimeCell(f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000"))
    return str(getattr(cell, "value", cell)).strip()  # an error's value is what Excel shows, such as #N/A


def read_workbook(location: str) -> list[tuple[str, Iterator[list[str]]]]:
    """The name and rows of each sheet that is not hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    content = io.BytesIO(storage.read_bytes(location))
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES:
            raise UsageError(f"{location} unpacks to over {byte_size(MAX_WORKBOOK_BYTES)}; save it as CSV")
        content.seek(0)
        book, wanted = CalamineWorkbook.from_filelike(content), (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == wanted]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (zipfile.BadZipFile, CalamineError) as error:
        raise UsageError(f"{location} is damaged, locked by a password or not a workbook ({error})") from error
    return [
        (sheet.name, (list(map(_text, row)) for row in sheet.iter_rows(preserve_errors=True)))
        for sheet in sheets
        if sheet.height
    ]
