"""The CRCs of `.pt` and `.npz` files, which mapping such a file does not check."""

import mmap
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import imagecodecs

from colout_cli.errors import some
from colout_cli.formats.tensors.arrays import ZIP_START, map_file, stored_bytes

_SLOTS = 1 << 20
_SOUND_IN_FORKS = memoryview(mmap.mmap(-1, 8 * _SLOTS)).cast("q")
"""Hashes of the files that were found sound. This memory is shared with forked processes, so
that workers, and a DataLoader's new ones in each epoch, do not each read every file whole."""
_VERDICTS: dict[int, str | None] = {}


def checksum_failure(path: Path) -> str | None:
    """What is wrong with the file's CRCs, if anything. An unchanged file is read only once."""
    status = path.stat()
    version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    identity = hash((path.absolute(), version))
    if _SOUND_IN_FORKS[identity % _SLOTS] == identity:
        return None
    if identity not in _VERDICTS:
        _VERDICTS[identity] = _verify(path)
        if _VERDICTS[identity] is None:
            _SOUND_IN_FORKS[identity % _SLOTS] = identity
    return _VERDICTS[identity]


def _verify(path: Path) -> str | None:
    whole = map_file(path)
    if whole[:4] != ZIP_START:
        return None
    with ZipFile(path) as archive:
        failed = [member.filename for member in archive.infolist() if _fails(whole, member)]
    if not failed:
        return None
    return f"the checksum of {some(failed)} is wrong, so some values are damaged"


def _fails(whole: memoryview, member: ZipInfo) -> bool:
    # Unpacking checks a compressed member, and torch writes 0 when its checksums are turned off.
    if member.compress_type != ZIP_STORED or not member.CRC:
        return False
    return imagecodecs.deflate_crc32(stored_bytes(whole, member)) != member.CRC  # type: ignore[arg-type]
