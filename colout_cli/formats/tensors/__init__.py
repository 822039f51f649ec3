"""Tensor files. The content picks the decoder, and no code from a file is ever run."""

import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from cachetools import LRUCache

from colout_cli.errors import Unreadable
from colout_cli.formats.atomic import writing
from colout_cli.formats.causes import why_unreadable, wrong_kind_of_file
from colout_cli.formats.storage import DISK, Storage
from colout_cli.formats.tensors import arrays
from colout_cli.formats.tensors.checksums import checksum_failure
from colout_cli.formats.tensors.tree import TensorFile, Unopened, check_unpacked_size, tensors_in
from colout_cli.runtime.machine import usable_memory

MOST_DESCRIPTORS = 12
MOST_MAPPINGS = 16384
BYTES_A_TENSOR = 1500
"""About what Python needs to describe one tensor."""

_NAMES = re.compile(r".*(\.(pt|pth|npy|npz|safetensors)|[-._]idx\d?(-\w+)?(\.gz)?)", re.I | re.S)
_DAMAGE_FIX = "Copy it again, or run the command that made it again."
_LOADING = threading.RLock()
"""One file is opened at a time, as the cache and torch's list of allowed classes are shared."""
if sys.platform != "win32":  # A fork must not inherit the lock from a thread that it lacks.
    os.register_at_fork(
        before=_LOADING.acquire, after_in_parent=_LOADING.release, after_in_child=_LOADING.release
    )


class LeftUnopened(Unreadable):
    """A file that is not known to be damaged, but that we do not open."""


def has_tensor_name(name: str) -> bool:
    """Whether a file in a folder counts as a tensor file. One named directly can have any name."""
    return _NAMES.fullmatch(name) is not None


def decode_tensors(file: BinaryIO, name: str) -> TensorFile:
    """The content of an open file, which errors call `name`. A file on a disk is mapped."""
    with _explained(name), _LOADING:
        if arrays.path_on_disk(file):
            return _decode(file, name)
        check_unpacked_size(size := file.seek(0, os.SEEK_END))
        content = _decode(file, name)
        held = max(size, content.unpacked_bytes)
        return replace(content, unpacked_bytes=held, holds_descriptor=False)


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


def save_tensors(content: dict[str, object], path: Path) -> None:
    import torch

    # Torch gets an open file, since it would write the name of a path into the bytes.
    with writing(path) as file:
        torch.save(content, file)


def verify_checksums(path: Path, storage: Storage = DISK) -> None:
    """Raise if a `.pt` or `.npz` has a wrong CRC, which loading it does not notice."""
    with _explained(str(path)):
        if cause := checksum_failure(path, storage):
            raise Unreadable(str(path), cause, _DAMAGE_FIX)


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
    except (Unreadable, Warning):  # A caller can have warnings raised, which are no damage.
        raise
    except Unopened as error:
        raise LeftUnopened(name, error.problem, error.fix) from None
    except Exception as error:  # Decoders raise all kinds of errors on damaged input.
        raise Unreadable(name, why_unreadable(error), _DAMAGE_FIX) from None


def _decode(file: BinaryIO, name: str) -> TensorFile:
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


def _cache_slots(content: TensorFile) -> int:
    """How much of the cache a file takes: by its memory, its mapping or its file descriptor."""
    held = content.unpacked_bytes + BYTES_A_TENSOR * sum(1 for _ in tensors_in(content.tree))
    least = MOST_MAPPINGS // MOST_DESCRIPTORS if content.holds_descriptor else 1
    return min(MOST_MAPPINGS, max(least, -(-held * MOST_MAPPINGS // _cache_bytes())))


@cache
def _cache_bytes() -> int:
    return usable_memory() // 4 + 1


_RECENT_FILES: LRUCache[object, TensorFile] = LRUCache(MOST_MAPPINGS, _cache_slots)
