"""List the members of a zip or tar file, as the tree of folders that unpacking it would give.

A member's name is only ever a key of that tree. Nothing is written under it, so no name can lead outside the archive.
"""

import errno
import posixpath
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from signreel.storage.local import MISSING

_MOST_FOLDERS_DEEP = 100
_MOST_LINKS_FOLLOWED = 8
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800


class Unpackable(PermissionError):
    """An archive, or one of its members, cannot be read in place. `strerror` says why.

    It is a PermissionError because the same follows from both: the clip is rejected, and the run goes on.
    """

    def __init__(self, cause: str, location: str | None = None) -> None:
        super().__init__(errno.EACCES, cause, location)


class Member(NamedTuple):
    """A member is one file in an archive."""

    size: int  # in bytes, once it is unpacked
    stamp: str  # as in a DirEntry
    offset: int = 0  # in a tar file where its content starts, and in a zip file where its header does
    packed_size: int = 0
    crc: int | None = None  # only a zip file has one
    is_deflated: bool = False


Folder = dict[str, "Folder | Member"]

_BROKEN_LINK = Member(size=0, stamp=MISSING)


def _name_parts(name: str) -> list[str]:
    """Return the folders and the file name in a member's name, without the root and any `..`, as unzip drops them."""
    return [part for part in name.split("/") if part not in ("", ".", "..")]


def read_tree(file: IO[bytes], name: str, stamp: str) -> Folder:
    """Return the top folder of the open archive, which has that file `name` and `stamp`. Raise Unpackable."""
    members = _zip_members(file) if name.lower().endswith(".zip") else _tar_members(file, stamp)
    try:
        return _as_tree(members)
    except (zipfile.BadZipFile, tarfile.TarError, NotImplementedError, ValueError, OverflowError) as error:
        raise Unpackable(f"it is compressed as a whole, cut short or damaged ({error})") from error


def _as_tree(members: Iterable[tuple[str, Member]]) -> Folder:
    """Sort members into folders. Of two with one name the later counts, as it does when they are unpacked."""
    top: Folder = {}
    for name, member in members:
        parts = _name_parts(name)
        if len(parts) > _MOST_FOLDERS_DEEP:
            raise Unpackable(f"it has a member more than {_MOST_FOLDERS_DEEP} folders deep")
        folder = top
        for part in parts[:-1]:
            inner = folder.get(part)
            if not isinstance(inner, dict):
                inner = folder[part] = {}
            folder = inner
        if parts and not isinstance(folder.get(parts[-1]), dict):
            folder[parts[-1]] = member
    return top


def _zip_members(file: IO[bytes]) -> Iterator[tuple[str, Member]]:
    from fsspec.implementations.zip import ZipFileSystem

    # The file system's own `ls` goes through all the members for each folder, so only its list of them is used.
    for info in ZipFileSystem(file).zip.infolist():
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise Unpackable("it has a password")
        if info.volume:
            raise Unpackable("it is split into parts")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unpackable("it is compressed in another way than with Deflate")
        name = _zip_name(info)
        if not name.endswith("/"):
            stamp = f"{info.file_size}:crc{info.CRC:08x}"
            is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
            yield name, Member(info.file_size, stamp, info.header_offset, info.compress_size, info.CRC, is_deflated)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Return a member's name. macOS writes UTF-8 without saying so, and PowerShell has written backslashes."""
    name = info.filename
    if not (name.isascii() or info.flag_bits & _UTF8_FLAG):
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _tar_members(file: IO[bytes], archive_stamp: str) -> Iterator[tuple[str, Member]]:
    from fsspec.implementations.tar import TarFileSystem

    # The file system searches all the members to list a folder or to open a file, so only its list of them is used.
    filesystem = TarFileSystem(file)
    infos = {"/".join(_name_parts(info.name)): info for info in filesystem.tar.getmembers() if not info.isdir()}
    file.seek(filesystem.tar.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # tarfile takes a damaged header for the end
        raise Unpackable("it is cut short or damaged")

    # Some programs give every member the same time, which then cannot show that one has changed.
    has_times = len({info.mtime for info in infos.values()}) > 1
    for name in infos:
        info = _link_target(name, infos)
        if info is None:
            yield name, _BROKEN_LINK
        elif info.issparse():
            raise Unpackable("it has sparse files")
        else:
            version = info.mtime if has_times else archive_stamp
            yield name, Member(info.size, f"{info.size}:{version}", info.offset_data)


def _link_target(name: str, infos: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    """Return the ordinary file of the archive that `name` is or links to, or None if there is none."""
    for _ in range(_MOST_LINKS_FOLLOWED):
        info = infos.get(name)
        if info is None or info.isreg():
            return info
        if info.issym():
            name = posixpath.normpath(posixpath.join(posixpath.dirname(name), info.linkname))
        else:
            name = "/".join(_name_parts(info.linkname))
    return None
