"""A `--where` condition reads no file, and takes any small column."""

import pytest

from signreel.errors import UsageError
from signreel.sets.columns import COLUMNS, Column
from signreel.sets.query import evaluate


@pytest.mark.parametrize("name", ["notes.txt", ".tmp/notes.txt", ".tmp/deep/notes.txt", ":memory:", ":memory:.wal"])
@pytest.mark.parametrize("reader", ["read_text", "read_blob", "read_csv", "glob"])
def test_a_condition_reads_no_file(tmp_path, monkeypatch, name, reader):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("id\na\n")
    rows = [{"id": "a"}]
    columns = [COLUMNS["id"]]
    assert evaluate("exists (from range(1))", rows, columns) == [True]
    for path in (name, tmp_path / name):
        with pytest.raises(UsageError, match="Permission Error"):
            evaluate(f"exists (from {reader}('{path}'))", rows, columns)


def test_half_floats_can_be_compared():
    columns = [Column("score", "float16"), Column("glosses", {"weight": "float16"}, (None,))]
    rows = [{"score": 0.5, "glosses": [{"weight": 2.0}]}, {"score": 0.25, "glosses": [{"weight": 2.0}]}]
    assert evaluate("score > 0.3 and glosses[1].weight = 2", rows, columns) == [True, False]
