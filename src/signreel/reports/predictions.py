"""Write the table of `evaluate --predictions`, which has a row for each clip's answer.

The run records the hash of each table that it has written. A table that someone has changed since has another hash, and
is never replaced.
"""

import csv
import hashlib
import io
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.answers import Answer, confidence_text
from signreel.sets.fates import escaped, plain_csv
from signreel.sets.folder import WORK_FOLDER

_DELIMITERS = {".csv": ",", ".tsv": "\t"}

AnswersBySet = Mapping[str, list[Answer]]


def _delimiter_of(location: str) -> str | None:
    """Return the delimiter that a table's name stands for, or None if it is not the name of such a table."""
    return _DELIMITERS.get(location[-4:].lower())


def _receipt_location(run: str, sha256: str) -> str:
    """Return the empty file whose presence says that `run` wrote a table with this hash."""
    return storage.join(run, WORK_FOLDER, "tables", sha256)


def _is_written_by(run: str, location: str) -> bool:
    """Say whether the file at `location` is a table of `run`, just as it was written."""
    return bool(storage.find(_receipt_location(run, storage.sha256_of(location))))


def _record(run: str, content: bytes) -> None:
    with suppress(OSError):  # another user's run can be evaluated too
        storage.write_bytes(_receipt_location(run, hashlib.sha256(content).hexdigest()), b"")


def _check_may_replace(run: str, location: str) -> None:
    entry = storage.find(location)
    if entry and entry.is_folder:
        raise UsageError(f"--predictions {location} is a folder; name a file, such as predictions.csv")
    if entry and entry.size and not _is_written_by(run, location):
        raise UsageError(
            f"--predictions would replace {location}, which this run did not write, or which was changed since; "
            "move it away, or name another file"
        )


def _rows(answers_by_set: AnswersBySet, *, is_isolated: bool) -> Iterator[list[str]]:
    """Yield the table's header, and then a row for each answer."""
    columns = ["id", "signer", "label", "prediction", "confidence", "errors"]
    if is_isolated:
        columns.append("top5")
    if len(answers_by_set) > 1:
        columns.append("set")
    yield columns
    for set_name, answers in answers_by_set.items():
        for answer in answers:
            cells = {
                "id": answer.id,
                "signer": answer.signer or "",
                "label": answer.label,
                "prediction": answer.prediction,
                "confidence": confidence_text(answer.confidence),
                "errors": str(answer.errors),
                "top5": json.dumps(answer.top5, ensure_ascii=False),  # a class may hold any separator
                "set": set_name,
            }
            yield [escaped(cells[column]) for column in columns]


@contextmanager
def writing_predictions(
    run: str, path: storage.PathLike, *, is_isolated: bool
) -> Iterator[Callable[[AnswersBySet], None]]:
    """Open the table at `path`, and yield a function that fills it. The table appears as the `with` block ends.

    A path that cannot take the table is thus refused before any clip is scored.
    """
    location = storage.locate(path)
    delimiter = _delimiter_of(location)
    if delimiter is None:
        raise UsageError(f"--predictions takes a .csv or .tsv file, not {location}")
    _check_may_replace(run, location)
    with storage.replacing(location) as file:

        def write(answers_by_set: AnswersBySet) -> None:
            text = plain_csv(_rows(answers_by_set, is_isolated=is_isolated), delimiter)
            content = text.encode(errors="backslashreplace")
            _record(run, content)
            file.write(content)

        yield write
        _check_may_replace(run, location)  # someone may have edited the earlier table while the clips were scored


def _tables_below(folder: str) -> Iterator[str]:
    """Yield each file that is named like a table, in `folder` and in the folders below it that are not hidden."""
    for entry in storage.entries(folder):
        location = storage.join(folder, entry.name)
        if storage.locate(location) != location:  # a link may lead out of the run
            continue
        if entry.is_folder and not entry.name.startswith("."):
            yield from _tables_below(location)
        elif entry.size and not entry.is_folder and _delimiter_of(location):
            yield location


def purge_predictions(run: str, is_removed: Callable[[str, str], bool]) -> None:
    """Take rows out of the tables that `run` wrote into its own folder. `is_removed` is given an id and a signer."""
    for location in _tables_below(run):
        if not _is_written_by(run, location):
            continue
        delimiter = _delimiter_of(location) or ","
        text = io.StringIO(storage.read_bytes(location).decode(), newline="")
        try:
            header, *rows = csv.reader(text, delimiter=delimiter)
        except csv.Error:  # a cell is too long for the reader, so it cannot be told whose rows these are
            storage.remove(location)
            continue
        kept = [row for row in rows if not is_removed(row[0].removeprefix("'"), row[1].removeprefix("'"))]
        if len(kept) < len(rows):
            content = plain_csv([header, *kept], delimiter).encode()
            _record(run, content)
            storage.write_bytes(location, content)
