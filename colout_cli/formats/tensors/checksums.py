"""The CRCs of `.pt` and `.npz` files, which mapping such a file does not check."""

import mmap
from bisect import bisect_left
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from cachetools import cached
from isal.isal_zlib import crc32

from colout_cli.errors import some
from colout_cli.formats.storage import Storage
from colout_cli.formats.tensors.arrays import ZIP_START, start_of
from colout_cli.formats.tensors.mapping import holes_in, whole_content
from colout_cli.formats.tensors.zip_writer import crc_with_zeros

_SLOTS = 1 << 20
_INTACT_IN_FORKS = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("q")
"""Hashes of the files that were found intact. This memory is shared with forked processes, so
that workers, and a DataLoader's new ones in each epoch, do not each read every file whole."""


def checksum_failure(path: Path, storage: Storage) -> str | None:
    """What is wrong with the file's CRCs, if anything. An unchanged file is read only once."""
    version = hash((path.absolute(), storage.stamp(path)))
    if _INTACT_IN_FORKS[version % _SLOTS] == version:
        return None
    if (failure := _verify_once(version, path, storage)) is None:
        _INTACT_IN_FORKS[version % _SLOTS] = version
    return failure


@cached({}, key=lambda version, path, storage: version)
def _verify_once(version: int, path: Path, storage: Storage) -> str | None:
    return _verify(path, storage)


def _verify(path: Path, storage: Storage) -> str | None:
    with storage.open(path) as file:
        whole = memoryview(whole_content(file))
        if whole[:4] != ZIP_START:
            return None
        with ZipFile(file) as archive:
            members, holes = archive.infolist(), holes_in(file)
        failed = [member.filename for member in members if _fails(whole, member, holes)]
    if not failed:
        return None
    return f"the checksum of {some(failed)} is wrong, so some values are damaged"


def _fails(whole: memoryview, member: ZipInfo, holes: list[tuple[int, int]]) -> bool:
    # Unpacking checks a compressed member, and torch writes 0 when its checksums are turned off.
    if member.compress_type != ZIP_STORED or not member.CRC:
        return False
    crc, at = 0, start_of(whole, member)
    end = at + member.file_size
    # Reading a hole would fill memory with zeros, and on tmpfs the disk too.
    for start, stop in holes[bisect_left(holes, (at,)) : bisect_left(holes, (end,))]:
        crc = crc_with_zeros(crc32(whole[at:start], crc), min(stop, end) - start)
        at = stop
    return crc32(whole[at:end], crc) != member.CRC
