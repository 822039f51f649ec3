"""`.npy`, `.npz`, safetensors and IDX: a header, then the values. Uncompressed ones are mapped."""

import gzip
import io
import json
import math
import re
import struct
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import imagecodecs
import numpy as np
from numpy.lib import format as npy
lazy import safetensors

from colout_cli.formats.causes import Unopened
from colout_cli.formats.tensors.dtypes import held_as
from colout_cli.formats.tensors.mapping import path_on_disk, whole_content
from colout_cli.formats.tensors.tree import (
    Instance,
    Tensor,
    TensorFile,
    check_unpacked_size,
)

NPY_START = b"\x93NUMPY"
ZIP_START = b"PK\x03\x04"
BEST_DEFLATE_RATIO = 1032

_PICKLE = re.compile(rb"\x80[\2-\5]|L\d{24}L\n|\(*([dl]p[01]\n|[]}]q[\0\1]|c[\w.]+\n\w+\n[pq(])")
"""Protocols 0 and 1 have no signature, so they are told by how their usual contents start."""
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SAFETENSORS_TYPES = {
    **{f"{k.upper()}{8 * n}": np.dtype(f"{k}{n}").name for k in "iuf" for n in (2, 4, 8)},
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 0 < start[3] < 5


def is_pickle(start: bytes) -> bool:
    return _PICKLE.match(start) is not None


def is_safetensors(start: bytes) -> bool:
    """Such a file starts with the length of a JSON header, and then that header."""
    return start[8:9] == b"{" and int.from_bytes(start[:8], "little") < 1 << 32


def decode_idx(file: BinaryIO) -> TensorFile:
    dtype, shape = _idx_header(file)
    start = file.tell()
    values = memoryview(whole_content(file))[start:]
    return TensorFile("idx", _exactly(values, dtype, shape))


def decode_gzipped_idx(packed_file: BinaryIO) -> TensorFile:
    packed = whole_content(packed_file)
    packed_file.seek(0)
    with gzip.GzipFile(fileobj=packed_file, mode="rb") as file:
        if not is_idx(file.peek(4)):
            raise Unopened("it is gzipped, and not IDX", "Unpack it with gunzip first.")
        dtype, shape = _idx_header(file)
        size = math.prod(shape) * dtype.itemsize
        if size > len(packed) * BEST_DEFLATE_RATIO:
            raise ValueError(f"its header claims {size:,} bytes, more than it can hold")
        check_unpacked_size(size)
        start = file.tell()
        # A gzip file ends with the length of its last member, which is often the only one.
        if packed[-4:] == (start + size).to_bytes(8, "little")[:4]:
            values = memoryview(imagecodecs.gzip_decode(bytes(packed), out=start + size))[start:]
        else:  # This is slower, but it takes any gzip file, and says what is wrong with it.
            values = memoryview(file.read(size + 1))
    return TensorFile("idx", _exactly(values, dtype, shape), size)


def decode_npy(file: BinaryIO) -> TensorFile:
    """Calling `np.save` again on an open file adds an array. They are named as in a `.npz`."""
    rest, arrays = memoryview(whole_content(file)), []
    while rest:
        array, rest = _parse_npy(rest)
        if not isinstance(array, Tensor):
            raise Unopened("it holds pickled Python objects", "Save it as an array of numbers.")
        arrays.append(array)
    named = {f"arr_{number}": array for number, array in enumerate(arrays)}
    return TensorFile("npy", named if len(arrays) > 1 else arrays[0])


def decode_npz(file: BinaryIO, archive: ZipFile) -> TensorFile:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    packed = sum(member.file_size for member in members if member.compress_type != ZIP_STORED)
    check_unpacked_size(packed)
    whole = memoryview(whole_content(file))
    tree = {
        member.filename.removesuffix(".npy"): _parse_npy(member_bytes(whole, archive, member))[0]
        for member in members
    }
    return TensorFile("npz", tree, packed)


def decode_safetensors(file: BinaryIO) -> TensorFile:
    """The library checks the file. Its own loaders would copy it, or map it only up to memory."""
    whole, tree = memoryview(whole_content(file)), {}
    if path := path_on_disk(file):
        with safetensors.safe_open(path, "numpy") as opened:
            names = opened.keys()
    else:
        entries = safetensors.deserialize(bytes(whole))  # type: ignore[no-untyped-call]
        names = sorted(name for name, _ in entries)
    start = 8 + int.from_bytes(whole[:8], "little")
    header = json.loads(bytes(whole[8:start]))
    for name in names:
        code, shape, (first, last) = (header[name][k] for k in ("dtype", "shape", "data_offsets"))
        dtype = _SAFETENSORS_TYPES.get(code, f"bits ({code})")
        stored = held_as(_SAFETENSORS_TYPES.get(code, "uint8")).newbyteorder("<")
        values = np.frombuffer(whole[start + first : start + last], stored)
        tree[name] = Tensor(
            values.reshape(shape) if code in _SAFETENSORS_TYPES else values, dtype, tuple(shape)
        )
    return TensorFile("safetensors", tree)


def member_bytes(whole: memoryview, archive: ZipFile, member: ZipInfo) -> memoryview:
    """A view of an uncompressed member in the `whole` archive. Any other is unpacked."""
    is_stored = member.compress_type == ZIP_STORED
    return stored_bytes(whole, member) if is_stored else memoryview(read_member(archive, member))


def read_member(archive: ZipFile, member: ZipInfo) -> bytes:
    with archive.open(member) as file:  # Without a size, it would unpack more than is declared.
        return file.read(member.file_size)


def stored_bytes(whole: memoryview, member: ZipInfo) -> memoryview:
    return whole[start_of(whole, member) :][: member.file_size]


def start_of(whole: memoryview, member: ZipInfo) -> int:
    """Where an uncompressed member lies in its mapped archive: after its local header."""
    lengths = struct.unpack_from("<HH", whole, member.header_offset + 26)
    return int(member.header_offset + 30 + sum(lengths))


def _idx_header(file: BinaryIO | gzip.GzipFile) -> tuple[np.dtype[Any], tuple[int, ...]]:
    code, axes = file.read(4)[2:]
    return np.dtype(_IDX_TYPES[code]), struct.unpack(f">{axes}I", file.read(4 * axes))


def _parse_npy(data: memoryview) -> tuple[Tensor | Instance, memoryview]:
    """The first array, and the bytes of any further ones."""
    start = io.BytesIO(data[: 1 << 16])
    short = npy.read_magic(start) == (1, 0)
    read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(start)
    if dtype.hasobject:
        return Instance("numpy array of pickled objects"), data[:0]
    end = start.tell() + math.prod(shape) * dtype.itemsize
    if end < start.tell() or data[end : end + len(NPY_START)] != NPY_START:
        end = len(data)
    return _exactly(data[start.tell() : end], dtype, shape, fortran), data[end:]


def _exactly(
    values: memoryview, dtype: np.dtype[Any], shape: tuple[int, ...], fortran: bool = False
) -> Tensor:
    if (size := math.prod(shape) * dtype.itemsize) != len(values):
        raise ValueError(
            f"its header promises {size:,} bytes of values, and {len(values):,} follow"
        )
    return Tensor.of(np.frombuffer(values, dtype).reshape(shape, order="F" if fortran else "C"))
