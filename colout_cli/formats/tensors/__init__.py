"""Tensor files. The content picks the reader, and no code from a file is ever run."""

import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import impostor, why_unreadable
from colout_cli.formats.tensors import arrays
from colout_cli.formats.tensors.checksums import checksum_failure
from colout_cli.formats.tensors.tree import TensorFile, Unopened, check_unpacked_size, tensors_in
from colout_cli.runtime.machine import usable_memory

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


def load_tensors(path: Path, keep: bool = True) -> TensorFile:
    """The file's content. If it is to `keep`, other callers share it, so it must not be changed."""
    with _explained(path), _LOADING:
        if not keep:
            return _load(path)
        status = path.stat()
        return _CACHE.get((str(path.absolute()), status.st_size, status.st_mtime_ns), path)


def verify_checksums(path: Path) -> None:
    """Raise if a `.pt` or `.npz` has a wrong CRC, which loading it does not notice."""
    with _explained(path):
        if cause := checksum_failure(path):
            raise Unreadable(str(path), cause, _DAMAGE_FIX)


def is_mapped_zip(path: Path) -> bool:
    """Whether it is an uncompressed zip, whose every value `verify_checksums` checks."""
    with path.open("rb") as file, suppress(BadZipFile, ValueError, NotImplementedError):
        if file.read(4) == arrays.ZIP_START:
            with ZipFile(file) as archive:
                return all(member.compress_type == ZIP_STORED for member in archive.infolist())
    return False


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (Unreadable, Warning):  # A caller can have warnings raised, which are no damage.
        raise
    except Unopened as error:
        raise LeftUnopened(str(path), error.problem, error.fix) from None
    except Exception as error:  # readers raise all kinds on damaged input
        raise Unreadable(str(path), why_unreadable(error), _DAMAGE_FIX) from None


def _load(path: Path) -> TensorFile:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"\x93NUMPY"):
        return arrays.load_npy(path)
    if start.startswith(arrays.ZIP_START):
        return _load_zip(path)
    if start[8:9] == b"{" and int.from_bytes(start[:8], "little") < 1 << 32:
        return arrays.load_safetensors(path)
    if start.startswith(b"\x1f\x8b"):
        return arrays.load_gzipped_idx(path)
    if arrays.is_idx(start):
        return arrays.load_idx(path)
    if start.startswith(b"\x80"):
        from colout_cli.formats.tensors import pt

        return pt.load_legacy(path)
    cause = impostor(start) or "it is neither an image nor a tensor file that colout reads"
    raise Unreadable(str(path), cause)


def _load_zip(path: Path) -> TensorFile:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if all(name.endswith(".npy") for name in names):
            return arrays.load_npz(path, archive)
        from colout_cli.formats.tensors import pt

        if len(names) == 1 and has_tensor_name(names[0]):  # a whole .pt in a zip of its own
            check_unpacked_size(archive.getinfo(names[0]).file_size)
            inner = io.BytesIO(archive.read(names[0]))
            return pt.load_archive(inner, ZipFile(inner))
        return pt.load_archive(path, archive)


class _Cache:
    """Recently used files, since a shuffled batch takes a few rows from each of many.

    Each file costs a share of the cache: by its memory, its mapping or its file descriptor.
    """

    MOST_DESCRIPTORS = 12
    MOST_MAPPINGS = 16384
    BYTES_A_TENSOR = 1500

    def __init__(self) -> None:
        self.files: dict[tuple[str, int, int], tuple[TensorFile, float]] = {}
        self.used = 0.0
        self.memory = 0

    def get(self, identity: tuple[str, int, int], path: Path) -> TensorFile:
        if (entry := self.files.pop(identity, None)) is None:
            file = _load(path)
            entry = file, self._share(file)
            self.used += entry[1]
            while self.files and self.used > 1:
                self.used -= self.files.pop(next(iter(self.files)))[1]
        self.files[identity] = entry
        return entry[0]

    def _share(self, file: TensorFile) -> float:
        self.memory = self.memory or usable_memory() // 4 + 1
        held = file.unpacked_bytes + self.BYTES_A_TENSOR * sum(1 for _ in tensors_in(file.tree))
        most = self.MOST_DESCRIPTORS if file.holds_descriptor else self.MOST_MAPPINGS
        return max(held / self.memory, 1 / most)


_CACHE = _Cache()
