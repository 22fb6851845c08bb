"""Take an archive that a user gave for the folder that it holds, or else give the shell command that unpacks it."""

import posixpath
import re
import shlex

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.folder import USUAL_SPLITS, split_name

_MOST_COMMANDS_SHOWN = 6

# By a tar file's extension, the option that tar needs when it reads from a pipe.
_TAR_OPTIONS = {
    "tar": "",
    "tar.gz": " -z",
    "tgz": " -z",
    "tar.bz2": " -j",
    "tbz2": " -j",
    "tar.xz": " -J",
    "txz": " -J",
    "tar.zst": " --zstd",
}
_KINDS = "|".join(map(re.escape, [*_TAR_OPTIONS, "zip", "7z", "rar"]))

# A part is a piece of an archive's bytes, named as 7-Zip or `split` names it: `a.zip.001`, `a.tar.part_ab`.
_PART = r"(?P<joint>[._-]?part[._-]?|[._-])(?P<part>\d{1,5}|a[a-z]|aa[a-z])"

# A volume is a piece that the archive's own format defines: `a.z01` beside `a.zip`, or `a.r00` beside `a.rar`.
_VOLUME = r"(?P<volume>[zr])\d\d"
_KIND_OF_VOLUME = {"z": "zip", "r": "rar"}
_RAR_VOLUME_NUMBER = re.compile(r"(?<=\.part)\d+(?=\.rar$)")  # newer volumes are `a.part01.rar` and so on

ARCHIVE_NAME = rf"(?P<stem>.*)\.(?:(?P<kind>{_KINDS})(?:{_PART})?|{_VOLUME})"


def as_unpacked(location: str, option: str) -> tuple[str, storage.DirEntry]:
    """Return the location and the entry of what a user gave for `option`. An archive counts as the folder it holds.

    Raise UsageError if there is nothing at `location`, or only an archive that cannot be read in place.
    """
    archive = storage.archive_of(location)
    try:
        entry = storage.find(location)
        if entry is None:
            raise UsageError(f"{option} {location} does not exist")
        if location == archive:
            return _folder_in(archive)
    except storage.Unpackable as error:
        raise _refusal(f"{option} {error.strerror}", str(archive)) from error
    if not entry.is_folder and re.fullmatch(ARCHIVE_NAME, entry.name, re.IGNORECASE):
        cause = "only a whole zip or a plain tar file can be read in place"
        raise _refusal(f"{option} is still packed, and {cause}", archive or location)
    return location, entry


def _folder_in(archive: str) -> tuple[str, storage.DirEntry]:
    """Return the folder that an archive was made of: the only one at its top, unless that is a split, or the top."""
    entries = [entry for entry in storage.entries(archive) if not is_hidden(entry)]
    if len(entries) == 1 and entries[0].is_folder and split_name(entries[0].name) not in USUAL_SPLITS:
        return f"{archive}/{entries[0].name}", entries[0]
    return archive, storage.DirEntry.of_folder(posixpath.basename(archive))


def is_hidden(entry: storage.DirEntry) -> bool:
    """Say whether a file or a folder is hidden, or is the folder that macOS adds to the zip files that it makes."""
    return entry.name.startswith((".", "__MACOSX"))


def _refusal(cause: str, archive: str) -> UsageError:
    first_volume = f"{posixpath.splitext(archive)[0]}.z01"
    pieces = [archive, first_volume] if storage.find(first_volume) else [archive]
    return UsageError(f"{cause}; unpack it with: {as_command_line(unpack_commands(pieces))}")


def as_command_line(commands: list[str]) -> str:
    """Join the first few shell commands into one line that a user can paste."""
    return " && ".join(commands[:_MOST_COMMANDS_SHOWN])


def unpack_commands(archives: list[str]) -> list[str]:
    """Return one shell command for each archive, however many pieces it has. All `archives` match `ARCHIVE_NAME`."""
    all_archives = set(archives)
    commands = (_command(archive, all_archives) for archive in archives)
    return list(dict.fromkeys(commands))


def _command(archive: str, all_archives: set[str]) -> str:
    """Return the command that unpacks `archive` where it lies. Every piece of one archive gives the same command."""
    name = re.fullmatch(ARCHIVE_NAME, archive, re.IGNORECASE | re.DOTALL)
    assert name, archive
    extension = name["kind"] or _KIND_OF_VOLUME[name["volume"].lower()]
    whole = f"{name['stem']}.{extension}"
    kind = extension.lower()
    folder = shlex.quote(posixpath.dirname(archive))

    if part := name["part"]:
        any_character = "[0-9]" if part.isdigit() else "[a-z]"
        all_parts = shlex.quote(whole + name["joint"]) + any_character * len(part)
        if kind in _TAR_OPTIONS:
            return f"cat {all_parts} | tar -xf -{_TAR_OPTIONS[kind]} -C {folder}"
        is_from_7zip = name["joint"] == "." and len(part) == 3 and part.isdigit()
        if is_from_7zip:
            return f"7z x {shlex.quote(whole + '.001')} -o{folder}"
        return f"cat {all_parts} > {shlex.quote(whole)} && {_command(whole, all_archives)}"

    if kind in _TAR_OPTIONS:
        return f"tar -xf {shlex.quote(whole)} -C {folder}"
    has_volumes = name["volume"] or f"{name['stem']}.z01" in all_archives
    if kind == "zip" and not has_volumes:
        return f"unzip {shlex.quote(whole)} -d {folder}"
    first_volume = _RAR_VOLUME_NUMBER.sub(lambda number: "1".zfill(len(number[0])), whole)
    return f"7z x {shlex.quote(first_volume)} -o{folder}"
