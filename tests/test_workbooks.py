"""Workbooks with merged cells, formulas and stray cells."""

import zipfile

import openpyxl
import pytest
from builders import touch

from signreel.datasets.box_tables import read_boxes
from signreel.datasets.corpus import read_corpus
from signreel.errors import UsageError
from signreel.scoring.score import read_transcripts

HEADER = ["path", "label", "signer", "start", "end"]
ROWS = [HEADER, ["v.mp4", "A", "amy", 0, 1], ["v.mp4", "B", "amy", 1, 2]]
CLIPS = [("A", "amy", 0, 1), ("B", "amy", 1, 2)]


def workbook(folder, rows, *merges, **cells):
    touch(folder, "v.mp4")
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    for merge in merges:
        book.active.merged_cells.add(merge)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def rewrite(path, *replacements):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            # How openpyxl writes an empty element depends on whether lxml is installed.
            for old, new in [(" />", "/>"), ("<v></v>", "<v/>"), *replacements]:
                text = text.replace(old, new)
            archive.writestr(name, text)
    return path


def clips(path):
    return [(clip.label, clip.signer, clip.start, clip.end) for clip in read_corpus(path).clips]


MERGED = {
    "down": ([*ROWS[:2], [None, "B", None, 1, 2]], "A2:A3", "C2:C3"),
    "past the last row": ([*ROWS[:2], ["v.mp4", "B", None, 1, 2]], "C2:C1048576"),
    "a title and a caption": ([["Ours"], *ROWS[:2], ["Second day"], ROWS[2]], "A1:E1", "A4:E4"),
    "two rows for a clip": ([*ROWS[:2], [], ROWS[2]], *(f"{column}2:{column}3" for column in "ABCDE")),
    "two rows of headings": (
        [[*HEADER[:3], "time"], [None, None, None, "start", "end"], *ROWS[1:]],
        *("A1:A2", "B1:B2", "C1:C2", "D1:E1"),
    ),
    "two columns for the path": ([[row[0], None, *row[1:]] for row in ROWS], "A1:B1", "A2:B2", "A3:B3"),
}


@pytest.mark.parametrize("form", MERGED)
def test_a_merged_cell_counts_for_all_of_its_range(tmp_path, form):
    assert clips(workbook(tmp_path, *MERGED[form])) == CLIPS


def test_a_block_merged_across_columns_and_an_empty_cell_below_it(tmp_path):
    rows = [["path", "id", "label"], ["v.mp4", "A"], ["v.mp4", "B"]]
    assert clips(workbook(tmp_path, rows, "B2:C2")) == [("A", None, None, None), ("", None, None, None)]


@pytest.mark.parametrize("stored", ["<v/>", "", "<v>0</v>"], ids=["openpyxl", "no value", "XlsxWriter"])
def test_a_formula_that_was_never_computed_is_refused(tmp_path, stored):
    path = rewrite(workbook(tmp_path, ROWS, E3="=D3+1"), ("<v/>", stored))
    with pytest.raises(UsageError, match=r"line 3: the formula in E3 has never been computed; open .* and save it"):
        read_corpus(path)


def test_formulas_that_were_computed_or_lie_outside_the_table(tmp_path):
    path = workbook(tmp_path, [["=TODAY()"], *ROWS], D3="=1-1", C4='=""', H9="=SUM(E:E)")
    saved = [("1-1</f><v/>", "1-1</f><v>0</v>"), ('r="C4"', 'r="C4" t="str"'), (' fullCalcOnLoad="1"', "")]
    assert clips(rewrite(path, *saved)) == [CLIPS[0], ("B", None, 1, 2)]


@pytest.mark.parametrize("cell", ["H4", "Z1000000", "XFD3", "XFD1048576"])
def test_a_stray_cell_is_passed_over_and_named(tmp_path, cell):
    path = workbook(tmp_path, [[], *ROWS[:2], [], ["v.mp4", "B", None, 1, 2]], "C3:C5", B900000=" ", **{cell: "x"})
    assert clips(path) == CLIPS
    corpus = read_corpus(path)
    assert [clip.line for clip in corpus.clips] == [3, 5]
    assert corpus.notes == [f"passed over 1 cell outside the table: '{cell}'"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"F2": "x"}, "line 2: the cell F2 has no column name"),
        ({"B1000000": "x"}, "line 1000000: the path is empty"),
        ({f"{openpyxl.utils.get_column_letter(n)}{n}": 1 for n in range(9, 3000)}, "has cells scattered as far as"),
    ],
)
def test_stray_cells_that_may_be_meant(tmp_path, cells, message):
    with pytest.raises(UsageError, match=message):
        read_corpus(workbook(tmp_path, ROWS, **cells))


def test_only_a_locked_workbook_is_called_locked(tmp_path):
    path = workbook(tmp_path, ROWS)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UsageError, match="is damaged or not a workbook"):
        read_corpus(path)
    path.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600))
    with pytest.raises(UsageError, match="is locked by a password"):
        read_corpus(path)


def test_boxes_and_transcripts_may_be_workbooks_too(tmp_path):
    path = workbook(tmp_path, [["id", "text", "x0", "y0", "x1", "y1"], ["a", "hi", 1, 2, 30, 40], ["b", "bye"]])
    assert read_transcripts(path) == {"a": "hi", "b": "bye"}
    rows = [["id", "x0", "y0", "x1", "y1"], ["a", 1, 2, 30, 40], ["b", None, 5, 30, 40]]
    assert read_boxes(workbook(tmp_path, rows, "B2:B3"), ["b"], "BOXES")["b"].tolist() == [[1, 5, 30, 40]]


@pytest.mark.parametrize("name", ["t.ods", "t.XLS", "t.xlsb"])
def test_other_kinds_of_workbook_are_refused_by_every_reader(tmp_path, name):
    touch(tmp_path, name)
    for read in (read_corpus, read_transcripts, lambda path: read_boxes(path, ["a"], "BOXES")):
        with pytest.raises(UsageError, match=r"a kind of workbook that is not read; save it as \.xlsx"):
            read(tmp_path / name)
