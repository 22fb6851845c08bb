"""Name the files that `audit` keeps in a set's work folder, and delete those that a change of the set has outdated."""

from collections.abc import Iterable

from signreel import storage
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.manifest import Shard

_RECORD = "findings.json"
_SHARD_DIGITS = 24  # a shard's measures are named after this much of its hash


def audit_folder(folder: str) -> str:
    """Return the folder of all that an audit keeps for the set in `folder`."""
    return storage.join(folder, WORK_FOLDER, "audit")


def record_location(folder: str) -> str:
    """Return where the findings of the set's last audit are."""
    return storage.join(audit_folder(folder), _RECORD)


def measures_name(shard: Shard, version: str) -> str:
    """Return the name of the file with the measures of a shard's clips."""
    return f"{shard.sha256[:_SHARD_DIGITS]}-{version}.msgpack"


def clear_audit(folder: str, staying: Iterable[Shard]) -> None:
    """Delete a set's findings, and all else that an audit kept, except the measures of the shards that are staying."""
    prefixes = {shard.sha256[:_SHARD_DIGITS] for shard in staying}
    storage.remove_all(audit_folder(folder), lambda name: name[:_SHARD_DIGITS] not in prefixes)
