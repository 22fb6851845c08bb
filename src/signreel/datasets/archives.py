"""Recognise an archive, or a part of one, by its name, and give the shell command that unpacks it."""

import posixpath
import re
import shlex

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
