"""The bytes of a file, mapped where that is possible."""

import ctypes
import io
import mmap
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_MAP_FIXED = 0x10
"""The flag has this value on Linux, macOS and the BSDs."""


def path_on_disk(file: BinaryIO) -> Path | None:
    """None for a file that lies in memory or in an archive, and thus cannot be mapped."""
    is_on_disk = isinstance(getattr(file, "raw", file), io.FileIO) and not isinstance(
        file.name, int
    )
    return Path(file.name) if is_on_disk else None


def whole_content(file: BinaryIO) -> bytes | mmap.mmap:
    """All the bytes of a file: mapped if it is on a disk, and otherwise read."""
    if path_on_disk(file) and (size := os.fstat(file.fileno()).st_size):
        return _mapped(file.fileno(), size)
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


def _mapped(descriptor: int, size: int) -> mmap.mmap:
    """A read-only mapping that does not keep the file open, so that thousands can be cached.

    Before Python 3.13, `mmap` holds a descriptor for each file. So it gets only a range of
    addresses to look after, and the system puts the file there.
    """
    if sys.platform == "win32":
        return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)
    mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
    address, flags = np.frombuffer(mapping, np.uint8).ctypes.data, mmap.MAP_PRIVATE | _MAP_FIXED
    if _system_mmap()(address, size, mmap.PROT_READ, flags, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapping


@cache
def _system_mmap() -> Any:
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
    function.restype = ctypes.c_void_p
    return function
