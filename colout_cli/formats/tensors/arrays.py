"""`.npy`, `.npz`, safetensors and IDX: a header, then the values. Uncompressed ones are mapped."""

import gzip
import io
import json
import math
import mmap
import struct
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import imagecodecs
import numpy as np
from numpy.lib import format as npy

from colout_cli.formats.tensors.tree import (
    Instance,
    Tensor,
    TensorFile,
    Unopened,
    check_unpacked_size,
)

ZIP_START = b"PK\x03\x04"

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SAFETENSORS_TYPES = {
    **{
        f"{k.upper()}{8 * n}": (np.dtype(f"{k}{n}").name, f"<{k}{n}")
        for k in "iuf"
        for n in (2, 4, 8)
    },
    "BOOL": ("bool", "?"),
    "U8": ("uint8", "u1"),
    "I8": ("int8", "i1"),
    "C64": ("complex64", "<c8"),
    "BF16": ("bfloat16", "<i2"),
    "F8_E4M3": ("float8_e4m3fn", "i1"),
    "F8_E5M2": ("float8_e5m2", "i1"),
}
"""For each code, the dtype and how numpy holds it."""


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 0 < start[3] < 5


def load_idx(path: Path) -> TensorFile:
    with path.open("rb") as file:
        dtype, shape = _idx_header(file)
        values = map_file(path)[file.tell() :]
    return TensorFile("idx", _exactly(values, dtype, shape), holds_descriptor=True)


def load_gzipped_idx(path: Path) -> TensorFile:
    with gzip.open(path) as file:
        if not is_idx(file.peek(4)):
            raise Unopened("it is gzipped, and not IDX", "Unpack it with gunzip first.")
        dtype, shape = _idx_header(file)
        size = math.prod(shape) * dtype.itemsize
        if size > path.stat().st_size * 1032:  # deflate's best ratio
            raise ValueError(f"its header claims {size:,} bytes, more than it can hold")
        check_unpacked_size(size)
        start, packed = file.tell(), path.read_bytes()
        if packed[-4:] == (start + size).to_bytes(8, "little")[:4]:  # all in one gzip member
            values = memoryview(imagecodecs.gzip_decode(packed, out=start + size))[start:]
        else:  # slower, but it takes any gzip file, and says what is wrong with it
            values = memoryview(file.read(size + 1))
    return TensorFile("idx", _exactly(values, dtype, shape), size)


def load_npy(path: Path) -> TensorFile:
    tree = _parse_npy(map_file(path))
    if not isinstance(tree, Tensor):
        raise Unopened("it holds pickled Python objects", "Save it as an array of numbers.")
    return TensorFile("npy", tree, holds_descriptor=True)


def load_npz(path: Path, archive: ZipFile) -> TensorFile:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    packed = sum(member.file_size for member in members if member.compress_type != ZIP_STORED)
    check_unpacked_size(packed)
    whole = map_file(path)
    tree = {
        member.filename.removesuffix(".npy"): _parse_npy(
            stored_bytes(whole, member)
            if member.compress_type == ZIP_STORED
            else memoryview(archive.read(member))
        )
        for member in members
    }
    return TensorFile("npz", tree, packed, holds_descriptor=True)


def load_safetensors(path: Path) -> TensorFile:
    """The library checks the file. Its own loaders would copy it, or map it only up to memory."""
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        names = file.keys()
    whole, tree = map_file(path), {}
    start = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(bytes(whole[8:start]))
    for name in names:
        code, shape, (first, last) = (header[name][k] for k in ("dtype", "shape", "data_offsets"))
        dtype, stored = _SAFETENSORS_TYPES.get(code) or (f"bits ({code})", "u1")
        values = np.frombuffer(whole[start + first : start + last], stored)
        tree[name] = Tensor(
            values.reshape(shape) if code in _SAFETENSORS_TYPES else values, dtype, tuple(shape)
        )
    return TensorFile("safetensors", tree, holds_descriptor=True)


def map_file(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def stored_bytes(whole: memoryview, member: ZipInfo) -> memoryview:
    """Where an uncompressed member lies in its mapped archive: after its local header."""
    start = (
        member.header_offset + 30 + sum(struct.unpack_from("<HH", whole, member.header_offset + 26))
    )
    return whole[start : start + member.file_size]


def _idx_header(file: IO[bytes] | gzip.GzipFile) -> tuple[np.dtype[Any], tuple[int, ...]]:
    code, axes = file.read(4)[2:]
    return np.dtype(_IDX_TYPES[code]), struct.unpack(f">{axes}I", file.read(4 * axes))


def _parse_npy(data: memoryview) -> Tensor | Instance:
    start = io.BytesIO(data[: 1 << 16])
    short = npy.read_magic(start) == (1, 0)
    read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(start)
    if dtype.hasobject:
        return Instance("numpy array of pickled objects")
    return _exactly(data[start.tell() :], dtype, shape, fortran)


def _exactly(
    values: memoryview, dtype: np.dtype[Any], shape: tuple[int, ...], fortran: bool = False
) -> Tensor:
    if (size := math.prod(shape) * dtype.itemsize) != len(values):
        raise ValueError(
            f"its header promises {size:,} bytes of values, and {len(values):,} follow"
        )
    return Tensor.of(np.frombuffer(values, dtype).reshape(shape, order="F" if fortran else "C"))
