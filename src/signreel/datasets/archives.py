"""Knows an archive, or a part of one, by its name, and says how to unpack it."""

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
_PART = r"(?P<joint>[._-]?part[._-]?|[._-])(?P<part>\d{1,5}|a[a-z]|aa[a-z])"  # as 7-Zip and split name them

ARCHIVE_NAME = rf"(?P<stem>.*)\.(?:(?P<kind>{_KINDS})(?:{_PART})?|(?P<volume>[zr])\d\d)"


def _command(archive: str, names: set[str]) -> str:
    """All the parts of one archive give the same command. `names` are those of all the archives that were found."""
    name = re.fullmatch(ARCHIVE_NAME, archive, re.IGNORECASE | re.DOTALL)
    assert name, archive
    folder = shlex.quote(posixpath.dirname(archive))
    kind = (name["kind"] or {"z": "zip", "r": "rar"}[name["volume"].lower()]).lower()
    whole = f"{name['stem']}.{name['kind'] or kind}"
    if name["part"]:
        any_part = re.sub(r".", "[0-9]" if name["part"].isdigit() else "[a-z]", name["part"])
        parts = shlex.quote(whole + name["joint"]) + any_part
        if kind in _TAR_OPTIONS:
            return f"cat {parts} | tar -xf -{_TAR_OPTIONS[kind]} -C {folder}"
        if name["joint"] == "." and len(name["part"]) == 3 and name["part"].isdigit():
            return f"7z x {shlex.quote(whole + '.001')} -o{folder}"
        return f"cat {parts} > {shlex.quote(whole)} && {_command(whole, names)}"
    if kind in _TAR_OPTIONS:
        return f"tar -xf {shlex.quote(whole)} -C {folder}"
    if kind == "zip" and not name["volume"] and f"{name['stem']}.z01" not in names:
        return f"unzip {shlex.quote(whole)} -d {folder}"
    first_volume = re.sub(r"(?<=\.part)\d+(?=\.rar$)", lambda number: "1".zfill(len(number[0])), whole)
    return f"7z x {shlex.quote(first_volume)} -o{folder}"


def unpack_commands(archives: list[str]) -> list[str]:
    """Return one shell command for each archive, however many parts it has. Their names match `ARCHIVE_NAME`."""
    names = set(archives)
    return list(dict.fromkeys(_command(archive, names) for archive in archives))
