"""`curate --table`: new labels, signers or splits, by id."""

from collections.abc import Callable, Collection

from signreel import storage
from signreel.datasets.record import as_name, id_matcher
from signreel.datasets.sheets import Sheet
from signreel.errors import UsageError

CORRECTED_COLUMNS = ("label", "signer", "split")


def read_corrections(
    table: storage.PathLike, ids: Collection[str], is_removed: Callable[[str], bool]
) -> dict[str, dict[str, str]]:
    """An empty cell changes nothing. A clip that has been removed may stay in the table."""
    sheet, corrections = Sheet(next(storage.located(table, "--table"))[0], ["id"]), dict[str, dict[str, str]]()
    if not set(CORRECTED_COLUMNS).intersection(sheet.columns):
        raise UsageError(f"{sheet.location} must have a column {' or '.join(CORRECTED_COLUMNS)} beside its ids")
    matching = id_matcher(ids)
    for line, row in sheet:
        clip_id = matching(row["id"])
        if clip_id not in ids and not is_removed(clip_id):
            raise sheet.fault(line, f"no clip has the id {clip_id!r}")
        values = {name: text for name in CORRECTED_COLUMNS if (text := as_name(row.get(name, "")))}
        if corrections.setdefault(clip_id, values) != values:
            raise sheet.fault(line, f"an earlier line gives {clip_id!r} other values")
    return corrections
