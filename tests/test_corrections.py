"""A table of corrections reads back what was saved, and keeps all that a person entered."""

import csv
import io

import pytest

from signreel.datasets.corrections import CorrectionsTable
from signreel.errors import UsageError

AWKWARD = ["=1+1", "+a", "-b", "@c", "'tis", "00123", "3-12", "1.10", "1234567890123456789", '手話, "é"', "a\nb"]
AWKWARD += ["true", "MARCH2", "2-may", "1,000", "5%"]


def opened(path, text=None, ids=("a", "b", "c")):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    return CorrectionsTable.open(path, ids, lambda clip_id: clip_id == "removed")


def save_in_spreadsheet(path, *, drops_apostrophes):
    """Write the file again as a spreadsheet does, which takes digits for a number."""
    rows = list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))
    rows = [[str(int(cell)) if cell.isdigit() else cell for cell in row] for row in rows]
    if drops_apostrophes:
        rows = [[cell.removeprefix("'") for cell in row] for row in rows]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)


def test_a_new_table_has_every_column(tmp_path):
    path = tmp_path / "new/t.csv"
    table = opened(path)
    table.set("b", "drop", "yes")
    table.set("c", "note", "")
    table.save()
    header = "id,label,signer,split,drop,trim_start,trim_end,finding,suggested,note"
    assert path.read_text().splitlines() == [header, "b,,,,yes,,,,,"]
    assert [opened(path).is_dropped(clip_id) for clip_id in "ab"] == [None, True]


def test_saving_keeps_what_a_person_entered(tmp_path):
    path = tmp_path / "t.csv"
    table = opened(path, "Checked in May\n;ID;Who Looked;Trim_Start\n0;b;Ann;1,5\n1;removed;Bo;\n2;b;Cy;\n")
    table.set("b", "finding", "a copy; of c")
    table.set("a", "drop", "no")
    table.save()
    assert path.read_text().splitlines() == [
        "Checked in May",
        ";ID;Who Looked;Trim_Start;finding;drop",
        '0;b;Ann;1,5;"a copy; of c";',
        "1;removed;Bo;;;",
        "2;b;Cy;;;",
        ";a;;;;no",
    ]
    assert opened(path).ids == ["b", "removed", "a"]
    assert opened(path).corrections()["b"].trim_start == 1.5


@pytest.mark.parametrize("drops_apostrophes", [None, False, True])
@pytest.mark.parametrize("ids", [AWKWARD, [*AWKWARD, "123", "0123"]])
def test_awkward_ids_and_labels_read_back(tmp_path, ids, drops_apostrophes):
    path = tmp_path / "t.csv"
    table = opened(path, ids=ids)
    for clip_id in ids:
        table.set(clip_id, "label", clip_id)
    table.save()
    assert path.read_bytes().startswith(b"\xef\xbb\xbfid,")
    assert b"'=1+1,'=1+1" in path.read_bytes()
    if drops_apostrophes is not None:
        save_in_spreadsheet(path, drops_apostrophes=drops_apostrophes)
    table = opened(path, ids=ids)
    assert [table.cell(clip_id, "label") for clip_id in ids] == ids


@pytest.mark.parametrize(("cell", "expected"), [("TRUE", True), ("1", True), ("X", True), ("No", False), ("0", False)])
def test_drop_takes_the_usual_spellings(tmp_path, cell, expected):
    assert opened(tmp_path / "t.csv", f"id,drop\na,{cell}\n").is_dropped("a") is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,drop\na,maybe\n", "line 2: in drop, 'maybe' is neither yes nor no"),
        ("id,drop\na,yes\na,no\n", "line 3: an earlier line gives 'a' other values"),
        ("id,drop\nz,yes\n", "line 2: no clip has the id 'z'"),
        ("id,trim_end\na,soon\n", "line 2: in trim_end, 'soon' is not a time"),
        ("id,trim_start,trim_end\nb,,\na,2,1\n", "line 3: trim_start, 2 s, is after trim_end, 1 s"),
        ('id,trim_end\na,"1,500"\n', "line 2: '1,500' could be 1.5 or 1500 seconds"),
    ],
)
def test_a_wrong_cell_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        opened(tmp_path / "t.csv", text)


def test_a_heading_may_be_written_as_words(tmp_path):
    correction = opened(tmp_path / "t.csv", "Id,Trim Start,trim-end\na,1,1:02.5\n").corrections()["a"]
    assert (correction.trim_start, correction.trim_end) == (1, 62.5)


def test_a_place_that_cannot_hold_a_table_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for name, message in [("t.xlsx", "is a workbook"), (".", "is a folder"), ("file/t.csv", "cannot be written")]:
        with pytest.raises(UsageError, match=message):
            opened(tmp_path / name).check_can_save()
