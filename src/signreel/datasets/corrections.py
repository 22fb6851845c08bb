"""Read the table that `curate --table` is given. Each row has a clip's id, and its new label, signer or split."""

from collections.abc import Callable, Collection

from signreel import storage
from signreel.datasets.record import as_name, id_matcher
from signreel.datasets.sheets import Sheet
from signreel.errors import UsageError

CORRECTED_COLUMNS = ("label", "signer", "split")


def read_corrections(
    table: storage.PathLike, ids: Collection[str], is_removed: Callable[[str], bool]
) -> dict[str, dict[str, str]]:
    """Return, by id, the new value of each column that the table changes. An empty cell changes nothing.

    Raise UsageError for a row whose id is not among `ids`, unless `is_removed` says that its clip was removed.
    """
    location, _ = next(storage.located(table, "--table"))
    sheet = Sheet(location, ["id"])
    columns = [column for column in CORRECTED_COLUMNS if column in sheet.columns]
    if not columns:
        raise UsageError(f"{location} must have a column {' or '.join(CORRECTED_COLUMNS)} beside its ids")
    match_id = id_matcher(ids)
    corrections: dict[str, dict[str, str]] = {}
    for line, row in sheet:
        clip_id = match_id(row["id"])
        if clip_id not in ids and not is_removed(clip_id):
            raise sheet.fault(line, f"no clip has the id {clip_id!r}")
        cells = {column: as_name(row[column]) for column in columns}
        changes = {column: text for column, text in cells.items() if text}
        earlier_changes = corrections.setdefault(clip_id, changes)
        if earlier_changes != changes:
            raise sheet.fault(line, f"an earlier line gives {clip_id!r} other values")
    return corrections
