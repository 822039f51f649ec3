"""The bytes of a file, mapped where that is possible."""

import io
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def path_on_disk(file: BinaryIO) -> Path | None:
    """None for a file that lies in memory or in an archive, and thus cannot be mapped."""
    is_on_disk = isinstance(getattr(file, "raw", file), io.FileIO) and not isinstance(
        file.name, int
    )
    return Path(file.name) if is_on_disk else None


def whole_content(file: BinaryIO) -> bytes | mmap.mmap:
    """All the bytes of a file: mapped if it is on a disk, and otherwise read."""
    if path_on_disk(file) and (size := os.fstat(file.fileno()).st_size):
        # The mapping does not keep the file open, so that thousands can be cached.
        return mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, trackfd=False)
    file.seek(0)
    return file.read()


def holes_in(file: BinaryIO) -> list[tuple[int, int]]:
    """The start and end of each range that the file system knows to be zeros."""
    if not path_on_disk(file) or sys.platform == "win32":
        return []
    status, holes, at = os.fstat(file.fileno()), [], 0
    if status.st_blocks * 512 >= status.st_size:
        return []
    descriptor = file.fileno()
    before = os.lseek(descriptor, 0, os.SEEK_CUR)
    with suppress(OSError):  # Seeking fails where no more data follows, or if it cannot tell.
        while (start := os.lseek(descriptor, at, os.SEEK_HOLE)) < status.st_size:
            at = os.lseek(descriptor, start, os.SEEK_DATA)
            holes.append((start, at))
    os.lseek(descriptor, before, os.SEEK_SET)
    return holes
