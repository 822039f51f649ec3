"""Recognizing a tensor file: by its name in a folder, and by its first bytes once it is open."""

import io
import os
import re
from dataclasses import replace
from typing import BinaryIO
from zipfile import ZipFile

from colout_cli.formats.causes import unknown_format, unsupported
from colout_cli.formats.tensors import arrays
from colout_cli.formats.tensors.mapping import path_on_disk
from colout_cli.formats.tensors.tree import TensorFile, check_unpacked_size
lazy from colout_cli.formats.tensors import pt

_NAMES = re.compile(r".*(\.(pt|pth|npy|npz|safetensors)|[-._]idx\d?(-\w+)?(\.gz)?)", re.I | re.S)
_ENCRYPTED = 1


def has_tensor_name(name: str) -> bool:
    """Whether a file in a folder counts as a tensor file. One named directly can have any name."""
    return _NAMES.fullmatch(name) is not None


def has_pickle_name(name: str) -> bool:
    return name.lower().endswith((".pkl", ".pickle"))


def decode_by_content(file: BinaryIO, name: str) -> TensorFile:
    """A file on a disk is mapped. Any other is held in memory."""
    if path_on_disk(file):
        return _decode(file, name)
    check_unpacked_size(size := file.seek(0, os.SEEK_END))
    content = _decode(file, name)
    held = max(size, content.unpacked_bytes)
    return replace(content, unpacked_bytes=held)


def _decode(file: BinaryIO, name: str) -> TensorFile:
    file.seek(0)
    start = file.read(256)
    file.seek(0)
    if start.startswith(arrays.NPY_START):
        return arrays.decode_npy(file)
    if start.startswith(arrays.ZIP_START):
        return _decode_zip(file, name)
    if arrays.is_safetensors(start):
        return arrays.decode_safetensors(file)
    if start.startswith(b"\x1f\x8b"):
        return arrays.decode_gzipped_idx(file)
    if arrays.is_idx(start):
        return arrays.decode_idx(file)
    if arrays.is_pickle(start):
        return pt.decode_pickles(file)
    cause = "it is neither an image nor a tensor file that colout supports"
    raise unknown_format(file, name, cause, "Convert it to PNG, TIFF or .npy.")


def _decode_zip(file: BinaryIO, name: str) -> TensorFile:
    with ZipFile(file) as archive:
        if any(member.flag_bits & _ENCRYPTED for member in archive.infolist()):
            raise unsupported("a zip archive with a password", "Unpack it first.")
        names = [each for each in archive.namelist() if not each.startswith("__MACOSX")]
        if all(each.endswith(".npy") for each in names):
            return arrays.decode_npz(file, archive)
        if len(names) == 1 and has_tensor_name(names[0]):  # A whole tensor file was zipped.
            member = archive.getinfo(names[0])
            check_unpacked_size(member.file_size)
            return decode_by_content(io.BytesIO(arrays.read_member(archive, member)), name)
        return pt.decode_archive(file, archive)
