"""Read the members of zip and tar files in place. `signreel.storage` calls this for a location like `a.zip/b.mp4`.

Each process lists an archive once. A member is then read as a range of the archive's bytes, so no file stays open, and
threads can read at the same time.
"""

import io
import pickle
import posixpath
import re
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any

import cachetools

from signreel.storage import local, remote
from signreel.storage.archive_index import Folder, Member, Unpackable, read_tree
from signreel.storage.local import MISSING, DirEntry
from signreel.storage.ranges import RangeReader
from signreel.storage.stores import is_local, store_of
from signreel.wording import byte_size

MAX_UNPACKED_BYTES = 4 * 10**9  # a compressed member is unpacked to a temporary file before it is read
# A few bytes can be made to unpack to gigabytes, as no video and no table does.
MAX_UNPACKED_RATIO = 100
ANY_RATIO_BYTES = 50 * 10**6  # a member up to this size may have any ratio

_ARCHIVE_END = re.compile(r"\.(zip|tar)(?=/|$)", re.IGNORECASE)
_ZIP_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the two fields that follow the header
_ZIP_HEADER_SIGNATURE = b"PK\x03\x04"
_USUAL_HEADER_BYTES = 1024  # this is more than nearly any member's header takes
_MOST_BYTES_IN_MEMORY = 32 * 2**20  # a larger member is unpacked to disk
_MOST_ARCHIVES_LISTED = 256
_RECHECK_SECONDS = 10


class MemberTooLarge(Unpackable):
    """A compressed member would unpack past the limits."""


@dataclass(frozen=True)
class Archive:
    """An archive is a zip or tar file, as it was when it had that `entry`."""

    location: str
    entry: DirEntry
    top: Folder = field(compare=False)
    fault: str = ""  # why it cannot be read in place, if it cannot

    def read_range(self, start: int, end: int) -> bytes:
        return store_of(self.location).read_bytes(self.location, start, end)

    def at(self, name: str) -> Folder | Member | None:
        """Return the folder or the member at a path in the archive, if there is one. Raise Unpackable."""
        if self.fault:
            raise Unpackable(f"{self.entry.name} cannot be read in place, since {self.fault}", self.location)
        found: Folder | Member | None = self.top
        for part in posixpath.normpath(name).split("/"):
            if part not in ("", "."):
                found = found.get(part) if isinstance(found, dict) else None
        return found


_listed = cachetools.LRUCache[str, Archive](_MOST_ARCHIVES_LISTED)
_listed_lock = threading.Lock()
_remote_entries: MutableMapping[str, DirEntry | None] = cachetools.TTLCache(_MOST_ARCHIVES_LISTED, ttl=_RECHECK_SECONDS)
_remote_entries_lock = threading.Lock()


def _list(location: str, entry: DirEntry) -> Archive:
    store = store_of(location)
    raw = RangeReader(location, lambda start, end: store.read_bytes(location, start, end), entry.size)
    try:
        with io.BufferedReader(raw, store.READ_AHEAD_BYTES) as file:
            return Archive(location, entry, read_tree(file, entry.name, entry.stamp))
    except Unpackable as error:
        return Archive(location, entry, {}, str(error.strerror))


def may_be_involved(location: str) -> bool:
    """Say, without asking the storage, whether `location` could be or lie in an archive."""
    return bool(_ARCHIVE_END.search(location))


def split(location: str) -> tuple[str, DirEntry, str] | None:
    """Return the location and entry of the archive that `location` is or lies in, and the path within that archive.

    An object store is asked about an archive only every few seconds and not for each member.
    """
    for match in _ARCHIVE_END.finditer(location):
        archive_location = location[: match.end()]
        entry = local.find(archive_location) if is_local(location) else _remote_entry(archive_location)
        if entry and not entry.is_folder:
            return archive_location, entry, location[match.end() + 1 :]
    return None


@cachetools.cached(_remote_entries, key=str, lock=_remote_entries_lock)
def _remote_entry(url: str) -> DirEntry | None:
    return remote.find(url)


def forget_entries(location: str) -> None:
    """Forget what an object store has said of any archive that `location` is or lies in."""
    with _remote_entries_lock:
        for match in _ARCHIVE_END.finditer(location):
            _remote_entries.pop(location[: match.end()], None)


def around(location: str) -> tuple[Archive, str] | None:
    """Return the archive that `location` is or lies in, and the path within it. It is listed anew if it has changed."""
    parts = split(location)
    if parts is None:
        return None
    archive_location, entry, name = parts
    with _listed_lock:
        if archive_location not in _listed or _listed[archive_location].entry != entry:
            _listed[archive_location] = _list(archive_location, entry)
        return _listed[archive_location], name


def pickled_listings(root: str) -> bytes:
    """Return what this process has listed of the archives around or below the folder `root`, for `adopt_listings`."""
    with _listed_lock:
        nearby = [archive for location, archive in _listed.items() if _are_nested(location, root)]
    return pickle.dumps(nearby) if nearby else b""


def _are_nested(first: str, second: str) -> bool:
    return f"{first}/".startswith(f"{second}/") or second.startswith(f"{first}/")


def adopt_listings(pickled: bytes) -> None:
    """Take over the listings that this process's parent made, since a tar file's takes a read for each member."""
    with _listed_lock:
        _listed.update({archive.location: archive for archive in (pickle.loads(pickled) if pickled else ())})


def holding(location: str) -> tuple[Archive, str] | None:
    """Return the archive that holds `location` and the path within it, or None if it lies in no archive."""
    return around(location) if may_be_involved(posixpath.dirname(location)) else None


def _entry(name: str, found: Folder | Member) -> DirEntry:
    if isinstance(found, Member):
        return DirEntry(name, is_folder=False, size=found.size, stamp=found.stamp)
    return DirEntry.of_folder(name)


def find(archive: Archive, name: str) -> DirEntry | None:
    """Return the entry of the member or the folder at `name`, or None if there is neither."""
    found = archive.at(name)
    entry = None if found is None else _entry(posixpath.basename(name), found)
    return entry if entry and entry.stamp != MISSING else None


def entries(archive: Archive, name: str) -> list[DirEntry]:
    """Return what the folder at `name` holds, in no order."""
    folder = archive.at(name)
    return [_entry(*inner) for inner in folder.items()] if isinstance(folder, dict) else []


def _member(archive: Archive, name: str) -> Member:
    """Return the member at `name`. Raise OSError if there is none, or if it may not be unpacked."""
    location = f"{archive.location}/{name}"
    member = archive.at(name)
    if not isinstance(member, Member) or member.stamp == MISSING:
        raise FileNotFoundError(location)
    limit = min(max(member.packed_size * MAX_UNPACKED_RATIO, ANY_RATIO_BYTES), MAX_UNPACKED_BYTES)
    if member.is_deflated and member.size > limit:
        sizes = f"from {byte_size(member.packed_size)} to {byte_size(member.size)}"
        raise MemberTooLarge(f"it unpacks {sizes}, past the limit of {byte_size(limit)}; unpack the archive", location)
    return member


def _past_header(archive: Archive, member: Member, buffer_bytes: int) -> IO[bytes]:
    """Open a zip file at the start of a member's packed content."""
    whole = RangeReader(archive.location, archive.read_range, archive.entry.size)
    file = io.BufferedReader(whole, buffer_bytes)
    file.seek(member.offset)
    signature, *lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
    if signature != _ZIP_HEADER_SIGNATURE:
        raise zipfile.BadZipFile("its header is missing")
    if file.seek(sum(lengths), io.SEEK_CUR) + member.packed_size > archive.entry.size:
        raise EOFError
    return file


def _unpacking(archive: Archive, member: Member) -> IO[bytes]:
    """Open a zip file's member for one pass, which stops at its stated size and ends with a check of its CRC."""
    info = zipfile.ZipInfo("the member")
    info.compress_type = zipfile.ZIP_DEFLATED if member.is_deflated else zipfile.ZIP_STORED
    info.compress_size = member.packed_size
    info.file_size = member.size
    info.CRC = member.crc or 0
    buffer_bytes = min(member.packed_size + _USUAL_HEADER_BYTES, _MOST_BYTES_IN_MEMORY)
    return zipfile.ZipExtFile(_past_header(archive, member, buffer_bytes), "r", info)  # type: ignore[return-value]


@contextmanager
def _reporting_damage(location: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, struct.error) as error:
        cause = str(error) or "it is cut short"
        raise Unpackable(f"it is damaged in the archive ({cause})", location) from error


class _UnpackedMember:
    """Holds a compressed member in memory or in a file with no name, since a decoder has to seek in it."""

    def __init__(self, archive: Archive, member: Member) -> None:
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        shutil.copyfileobj(_unpacking(archive, member), self._file)
        if self._file.tell() != member.size:
            raise EOFError

    def __del__(self) -> None:
        self._file.close()

    def read_range(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


_unpacked = lru_cache(maxsize=2)(_UnpackedMember)  # a video is opened several times, and once for each of its spans


def open_file(archive: Archive, name: str, read_ahead: bool) -> Any:
    """Open a member to read and seek in. With `read_ahead`, small reads share one request."""
    member = _member(archive, name)
    location = f"{archive.location}/{name}"
    with _reporting_damage(location):
        if member.is_deflated:
            file = RangeReader(location, _unpacked(archive, member).read_range, member.size)
        elif member.crc is None:
            file = RangeReader(location, archive.read_range, member.size, member.offset)
        else:
            offset = _past_header(archive, member, _ZIP_HEADER.size).tell()
            file = RangeReader(location, archive.read_range, member.packed_size, offset)
    return io.BufferedReader(file, store_of(location).READ_AHEAD_BYTES) if read_ahead else file


def read_bytes(archive: Archive, name: str) -> bytes:
    """Return a member's whole content."""
    member = _member(archive, name)
    if member.crc is None:
        return open_file(archive, name, read_ahead=False).read()
    with _reporting_damage(f"{archive.location}/{name}"):
        return _unpacking(archive, member).read(member.size)
