"""Writing a `.pt` file piece by piece, without torch.

Such a file is a zip with an entry for the bytes of each tensor, and a pickle that describes them.
"""

import io
import math
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from colout_cli.formats.tensors.dtypes import STORAGE_CLASSES, held_as
from colout_cli.formats.tensors.zip_writer import Entry, ZipWriter

_FOLDER = "archive"
_PROTOCOL = 2
"""The only one that `torch.load` takes in full with `weights_only`."""


class Reserved(NamedTuple):
    """A tensor that has its place in the file."""

    entry: Entry
    key: str
    dtype: str
    shape: tuple[int, ...]


class PtWriter:
    def __init__(self, file: BinaryIO) -> None:
        self.archive = ZipWriter(file)

    def reserve(self, dtype: str, shape: Sequence[int]) -> Reserved:
        """A tensor of zeros, whose values `archive.write` can then put in."""
        key, size = str(len(self.archive.entries)), math.prod(shape) * held_as(dtype).itemsize
        return Reserved(
            self.archive.reserve(f"{_FOLDER}/data/{key}", size), key, dtype, tuple(shape)
        )

    def finish(self, content: Mapping[str, Any]) -> None:
        """Each value is an array, a reserved tensor, a list of such, or plain data."""
        items = b"".join(_plain(key) + self._pickled(value) for key, value in content.items())
        whole = pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS + pickle.STOP
        self.archive.add(f"{_FOLDER}/data.pkl", pickle.PROTO + bytes([_PROTOCOL]) + whole)
        self.archive.add(f"{_FOLDER}/byteorder", sys.byteorder.encode())
        self.archive.add(f"{_FOLDER}/version", b"3\n")
        self.archive.finish()

    def _pickled(self, value: Any) -> bytes:
        if isinstance(value, np.ndarray):
            tensor = self.reserve(value.dtype.name, value.shape)
            self.archive.write(tensor.entry, 0, value.reshape(-1))
            return _tensor(tensor)
        if isinstance(value, Reserved):
            return _tensor(value)
        if isinstance(value, list) and not {np.ndarray, Reserved}.isdisjoint(map(type, value)):
            items = b"".join(map(self._pickled, value))
            return pickle.EMPTY_LIST + pickle.MARK + items + pickle.APPENDS
        return _plain(value)


def _tensor(tensor: Reserved) -> bytes:
    """The call that torch itself would write. Python's pickler would import torch to name it."""
    entry, key, dtype, shape = tensor
    strides = tuple(math.prod(max(1, n) for n in shape[at + 1 :]) for at in range(len(shape)))
    if kind := STORAGE_CLASSES.get(dtype):
        function, storage_class, count = "v2", _name("torch", kind), math.prod(shape)
    else:
        function, storage_class, count = "v3", _name("torch.storage", "UntypedStorage"), entry.size
    storage = _tuple(_plain("storage"), storage_class, _plain(key, "cpu", count)) + pickle.BINPERSID
    offset, requires_grad = 0, False
    hooks = _name("collections", "OrderedDict") + _tuple() + pickle.REDUCE
    arguments = [storage, _plain(offset, shape, strides, requires_grad), hooks]
    arguments += [] if kind else [_name("torch", dtype)]
    return _name("torch._utils", f"_rebuild_tensor_{function}") + _tuple(*arguments) + pickle.REDUCE


def _name(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _plain(*values: Any) -> bytes:
    """The instructions that put these values on the unpickler's stack."""
    parts = []
    for value in values:
        pickler = pickle.Pickler(file := io.BytesIO(), _PROTOCOL)
        pickler.fast = True  # Without a memo, the bytes do not depend on which objects are one.
        pickler.dump(value)
        parts.append(file.getvalue()[2:-1])
    return b"".join(parts)
