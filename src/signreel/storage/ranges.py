"""Present a stretch of bytes as a file, where the bytes can only be fetched range by range."""

import io
import os
from collections.abc import Callable
from typing import Any

ReadRange = Callable[[int, int], bytes]  # it is given an offset to start at, and one to stop before


class RangeReader(io.RawIOBase):
    """Reads the `size` bytes from `offset` on, with one call of `read_range` for each read. `name` is its location."""

    def __init__(self, name: str, read_range: ReadRange, size: int, offset: int = 0) -> None:
        self.name = name  # FFmpeg takes the extension as a hint of the format
        self._read_range = read_range
        self._size = size
        self._offset = offset
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def readall(self) -> bytes:
        return self._take(self._size)

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _take(self, most_bytes: int) -> bytes:
        """Return the next bytes, and move past them."""
        wanted_bytes = min(most_bytes, self._size - self._position)
        if wanted_bytes <= 0:
            return b""
        start = self._offset + self._position
        content = self._read_range(start, start + wanted_bytes)
        if len(content) != wanted_bytes:
            raise OSError(f"{self.name}: asked for {wanted_bytes} bytes, and got {len(content)}")
        self._position += wanted_bytes
        return content
