"""An uncompressed zip whose entries are filled in any order, and may be left partly unwritten.

What is not written reads as zeros, and is a hole where the file system has them. The standard
library can neither seek within an entry nor align one, and torch maps entries at 64 bytes.
"""

import struct
import threading
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from isal.isal_zlib import crc32, crc32_combine

from colout_cli.ops.arrays import Array

ALIGNMENT = 64
CHUNK = 1 << 20

# The layouts of the zip format's records. Sizes and places are always in the fields of Zip64.
_COMMON = struct.Struct("<5H3L2H")
_LOCAL_EXTRA = struct.Struct("<2H2Q2sH")
_CENTRAL_EXTRA = struct.Struct("<2H3Q")
_LOCAL_SIZE = 4 + _COMMON.size + _LOCAL_EXTRA.size
_ZIP64_VERSION, _ZIP64_FIELD = 45, 1
_FIRST_DAY_OF_1980 = 0x21
_ONES = 0xFFFFFFFF


@dataclass(eq=False)
class Entry:
    name: bytes
    header: int
    start: int
    size: int
    crc: int
    """It is right at all times, with zeros for the bytes that are not written yet."""


class ZipWriter:
    """Threads may call `write` at once. Each byte may be written only once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self.entries: list[Entry] = []

    def reserve(self, name: str, size: int) -> Entry:
        """A new entry of zeros."""
        start = self._end + _LOCAL_SIZE + len(encoded := name.encode("ascii"))
        start += -start % ALIGNMENT
        self.entries.append(Entry(encoded, self._end, start, size, crc_with_zeros(0, size)))
        return self.entries[-1]

    def add(self, name: str, data: bytes) -> None:
        self.write(self.reserve(name, len(data)), 0, np.frombuffer(data, np.uint8))

    def write(self, entry: Entry, offset: int, values: Array) -> None:
        values = np.ascontiguousarray(values)
        self._count(entry, offset, values)
        with self._lock:
            self._file.seek(entry.start + offset)
            self._file.write(values.data)

    def take_back(self, count: int) -> None:
        """Give up the last entries. Their bytes stay for `move`, until `cut_off` is called."""
        del self.entries[len(self.entries) - count :]

    def move(self, start: int, size: int, entry: Entry, offset: int) -> None:
        """Copy bytes of a former entry into a new one, where they must not lie later than now."""
        for done in range(0, size, CHUNK):
            length, to = min(CHUNK, size - done), offset + done
            values = self._read(start + done, length)
            if np.array_equal(values, self._read(entry.start + to, length)):  # A hole stays one.
                self._count(entry, to, values)
            else:
                self.write(entry, to, values)

    def cut_off(self) -> None:
        self._file.truncate(self._end)

    def finish(self) -> None:
        for entry in self.entries:
            self._file.seek(entry.header)
            self._file.write(_local_header(entry))
        directory = b"".join(map(_central_header, self.entries))
        self._file.seek(self._end)
        self._file.write(directory + _end_records(len(self.entries), self._end, len(directory)))

    @property
    def _end(self) -> int:
        return self.entries[-1].start + self.entries[-1].size if self.entries else 0

    def _count(self, entry: Entry, offset: int, values: Array) -> None:
        """A CRC is linear, so each part changes it by an amount that depends on no other part."""
        after = entry.size - offset - values.nbytes
        assert offset >= 0 and after >= 0, "the values do not fit into their entry"
        change = crc32_combine(crc32(values.data, _ONES) ^ _ONES, 0, after)
        with self._lock:
            entry.crc ^= change

    def _read(self, start: int, size: int) -> Array:
        self._file.seek(start)
        return np.frombuffer(self._file.read(size).ljust(size, b"\0"), np.uint8)


def crc_with_zeros(crc: int, count: int) -> int:
    """The CRC after so many more zeros, in a time that hardly depends on their number."""
    return crc32_combine(crc ^ _ONES, _ONES, count)


def _common_fields(entry: Entry, extra: bytes) -> bytes:
    """The date is fixed, so that equal content gives equal files."""
    flags = method = time = 0
    settings = _ZIP64_VERSION, flags, method, time, _FIRST_DAY_OF_1980
    return _COMMON.pack(*settings, entry.crc, _ONES, _ONES, len(entry.name), len(extra))


def _local_header(entry: Entry) -> bytes:
    spare = entry.start - entry.header - _LOCAL_SIZE - len(entry.name)
    # Torch calls its field of padding `FB` too.
    extra = _LOCAL_EXTRA.pack(_ZIP64_FIELD, 16, entry.size, entry.size, b"FB", spare) + bytes(spare)
    return b"PK\x03\x04" + _common_fields(entry, extra) + entry.name + extra


def _central_header(entry: Entry) -> bytes:
    extra = _CENTRAL_EXTRA.pack(_ZIP64_FIELD, 24, entry.size, entry.size, entry.header)
    start, place = struct.pack("<4sH", b"PK\x01\x02", _ZIP64_VERSION), struct.pack("<10xL", _ONES)
    return start + _common_fields(entry, extra) + place + entry.name + extra


def _end_records(count: int, start: int, size: int) -> bytes:
    """They say where the directory lies: once for Zip64, and once as far as the old fields can."""
    versions, few = (_ZIP64_VERSION, _ZIP64_VERSION), min(count, 0xFFFF)
    return (
        struct.pack("<4sQ2H8x4Q", b"PK\x06\x06", 44, *versions, count, count, size, start)
        + struct.pack("<4s4xQL", b"PK\x06\x07", start + size, 1)
        + struct.pack("<4s4x2H2L2x", b"PK\x05\x06", few, few, min(size, _ONES), min(start, _ONES))
    )
