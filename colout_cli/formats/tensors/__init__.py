"""Loading and verifying tensor files. No code from a file is ever run."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from cachetools import LRUCache

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import CONVERT_ARRAYS, COPY_AGAIN, explained
from colout_cli.formats.causes import LeftUnopened as LeftUnopened
from colout_cli.formats.storage import DISK, Storage
from colout_cli.formats.tensors import arrays
from colout_cli.formats.tensors.checksums import checksum_failure
from colout_cli.formats.tensors.kinds import decode_by_content
from colout_cli.formats.tensors.tree import BYTES_PER_TENSOR, TensorFile, tensors_in
from colout_cli.runtime.machine import usable_memory

MOST_MAPPINGS = 16384

_LOADING = threading.RLock()
"""One file is opened at a time, so that threads do not each unpack the same one."""
if sys.platform != "win32":  # A fork must not inherit the lock from a thread that it lacks.
    os.register_at_fork(
        before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
    )


def decode_tensors(file: BinaryIO, name: str) -> TensorFile:
    """The content of an open file, which errors call `name`. A file on a disk is mapped."""
    with _explained(name):
        return decode_by_content(file, name)


def load_tensors(path: Path, storage: Storage = DISK, keep: bool = True) -> TensorFile:
    """The content of the file at `path`.

    With `keep`, it is cached, since a shuffled batch takes a few rows from each of many files.
    Other callers then share it, so it must not be changed.
    """
    with _explained(str(path)), _LOADING:
        key = path.absolute(), storage.stamp(path)
        if keep and (content := _RECENT_FILES.get(key)):
            return content
        with storage.open(path) as file:
            content = decode_tensors(file, str(path))
        if keep:
            _RECENT_FILES[key] = content
        return content


def verify_checksums(path: Path, storage: Storage = DISK) -> None:
    """Raise if a `.pt` or `.npz` has a wrong CRC, which loading it does not notice."""
    with _explained(str(path)):
        if cause := checksum_failure(path, storage):
            raise Unreadable(str(path), cause, COPY_AGAIN)


def is_uncompressed_zip(file: BinaryIO) -> bool:
    """In such a file, `verify_checksums` checks every value."""
    with suppress(BadZipFile, ValueError, NotImplementedError):
        if file.read(4) == arrays.ZIP_START:
            with ZipFile(file) as archive:
                return all(member.compress_type == ZIP_STORED for member in archive.infolist())
    return False


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Unreadable, Warning:  # A caller can have warnings raised, which are no damage.
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged input.
        raise explained(error, name, CONVERT_ARRAYS) from None


def _cache_slots(content: TensorFile) -> int:
    """How much of the cache a file takes: by its memory, and at least one for its mapping."""
    held = content.unpacked_bytes + BYTES_PER_TENSOR * sum(1 for _ in tensors_in(content.tree))
    return min(MOST_MAPPINGS, max(1, -(-held * MOST_MAPPINGS // _cache_bytes())))


@cache
def _cache_bytes() -> int:
    return usable_memory() // 4 + 1


_RECENT_FILES: LRUCache[object, TensorFile] = LRUCache(MOST_MAPPINGS, _cache_slots)
