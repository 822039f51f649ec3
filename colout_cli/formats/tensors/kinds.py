"""Recognizing a tensor file: by its name in a folder, and by its first bytes once it is open."""

import io
import re
from typing import BinaryIO
from zipfile import ZipFile

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import wrong_kind_of_file
from colout_cli.formats.tensors import arrays
from colout_cli.formats.tensors.tree import TensorFile, check_unpacked_size

_NAMES = re.compile(r".*(\.(pt|pth|npy|npz|safetensors)|[-._]idx\d?(-\w+)?(\.gz)?)", re.I | re.S)


def has_tensor_name(name: str) -> bool:
    """Whether a file in a folder counts as a tensor file. One named directly can have any name."""
    return _NAMES.fullmatch(name) is not None


def decode_by_content(file: BinaryIO, name: str) -> TensorFile:
    file.seek(0)
    start = file.read(64)
    file.seek(0)
    if start.startswith(b"\x93NUMPY"):
        return arrays.decode_npy(file)
    if start.startswith(arrays.ZIP_START):
        return _decode_zip(file)
    if arrays.is_safetensors(start):
        return arrays.decode_safetensors(file)
    if start.startswith(b"\x1f\x8b"):
        return arrays.decode_gzipped_idx(file)
    if arrays.is_idx(start):
        return arrays.decode_idx(file)
    if start.startswith(b"\x80"):
        from colout_cli.formats.tensors import pt

        return pt.decode_legacy(file)
    cause = (
        wrong_kind_of_file(start) or "it is neither an image nor a tensor file that colout reads"
    )
    raise Unreadable(name, cause)


def _decode_zip(file: BinaryIO) -> TensorFile:
    with ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if all(name.endswith(".npy") for name in names):
            return arrays.decode_npz(file, archive)
        from colout_cli.formats.tensors import pt

        if len(names) == 1 and has_tensor_name(names[0]):  # A whole .pt was zipped.
            check_unpacked_size(archive.getinfo(names[0]).file_size)
            inner = io.BytesIO(archive.read(names[0]))
            return pt.decode_archive(inner, ZipFile(inner))
        return pt.decode_archive(file, archive)
