"""The CRCs of `.pt` and `.npz` files, which mapping such a file does not check."""

import mmap
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile, ZipInfo

from cachetools import cached
from isal import isal_zlib

from colout_cli.errors import some
from colout_cli.formats.storage import Storage
from colout_cli.formats.tensors.arrays import ZIP_START, stored_bytes
from colout_cli.formats.tensors.mapping import whole_content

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
            failed = [member.filename for member in archive.infolist() if _fails(whole, member)]
    if not failed:
        return None
    return f"the checksum of {some(failed)} is wrong, so some values are damaged"


def _fails(whole: memoryview, member: ZipInfo) -> bool:
    # Unpacking checks a compressed member, and torch writes 0 when its checksums are turned off.
    if member.compress_type != ZIP_STORED or not member.CRC:
        return False
    return isal_zlib.crc32(stored_bytes(whole, member)) != member.CRC
