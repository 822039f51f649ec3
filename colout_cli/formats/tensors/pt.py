"""Reading `.pt` files and plain pickles. Torch is not needed for it, and storages are mapped."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import BinaryIO
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from colout_cli.formats.causes import Damaged, Unopened
from colout_cli.formats.tensors.arrays import is_pickle, member_bytes, read_member
from colout_cli.formats.tensors.dtypes import held_as
from colout_cli.formats.tensors.mapping import whole_content
from colout_cli.formats.tensors.pickles.builder import TreeBuilder
from colout_cli.formats.tensors.pickles.screening import Data
from colout_cli.formats.tensors.pickles.stand_ins import Buffer, Loaded, Loader, StandIn, text_of
from colout_cli.formats.tensors.pickles.torch_tensors import dtype_of_storage, storage_from
from colout_cli.formats.tensors.tree import Tensor, TensorFile, check_unpacked_size

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_RESAVE = "If you trust it, open it in Python and save its tensors with a plain torch.save."
_WRONG_VALUE = TypeError, ValueError, LookupError, AttributeError, OverflowError, SystemError


@contextmanager
def _interpreting() -> Iterator[None]:
    """A pickle can put any value anywhere. If it is whole, an odd one is no proof of damage."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Damaged, Unopened:
        raise
    except (*_WRONG_VALUE, RecursionError, pickle.UnpicklingError) as error:
        raise Unopened("its pickle has a part that colout cannot interpret", _RESAVE) from error


def decode_archive(file: BinaryIO, archive: ZipFile) -> TensorFile:
    """Torch's zip format, also after a zip tool has packed it anew."""
    members = {m.filename: m for m in archive.infolist() if "__MACOSX" not in m.filename}
    index = next((name for name in members if name.rpartition("/")[2] == "data.pkl"), None)
    if index is None:
        raise Unopened("it is a zip archive, but not one of torch or numpy", "Unpack it first.")
    folder = index.removesuffix("data.pkl")
    if f"{folder}constants.pkl" in members:
        raise Unopened("it is TorchScript, which holds code", _RESAVE)
    packed = sum(m.file_size for m in members.values() if m.compress_type != ZIP_STORED)
    check_unpacked_size(packed + members[index].file_size)
    whole = memoryview(whole_content(file))

    @cache
    def content_of(name: str) -> memoryview:
        if (member := members.get(folder + name)) is None:
            raise Damaged(f"it lacks its entry {name}")
        return member_bytes(whole, archive, member)

    is_big_endian = f"{folder}byteorder" in members and bytes(content_of("byteorder")) == b"big"
    # Torch writes a CRC of 0 when its checksums are turned off, which `zipfile` would refuse.
    member, loader = members[index], Loader()
    pickled = read_member(archive, member) if member.CRC else bytes(content_of("data.pkl"))
    builder = _builder(loader, lambda key: content_of(f"data/{key}"), is_big_endian)
    with _interpreting():
        tree = builder.build(loader.load(pickled).content)
    return TensorFile("pt", tree, packed + len(pickled) + builder.unpacked_bytes)


@_interpreting()
def decode_pickles(file: BinaryIO) -> TensorFile:
    """The format of torch before version 1.6, or what `pickle.dump` wrote, once or repeatedly."""
    data, loader = whole_content(file), Loader()
    first, _, end = loader.load(data)
    if first == LEGACY_MAGIC:
        content, storages = _legacy(loader, data, end)
        builder = _builder(loader, storages.__getitem__)
        tree = builder.build(content.content)
        return TensorFile("legacy pt", tree, content.end + builder.unpacked_bytes)
    check_unpacked_size(len(data))
    contents = [first]
    while (rest := data[end : end + 256]).strip(b"\0\r\n "):
        if not is_pickle(rest):
            raise Unopened("its pickle is followed by data of another kind", _RESAVE)
        more, _, end = loader.load(data, end)
        contents.append(more)
    builder = _builder(loader, _no_storage)
    tree = builder.build(contents if len(contents) > 1 else first)
    return TensorFile("pickle", tree, len(data) + builder.unpacked_bytes)


def _legacy(loader: Loader, data: Data, start: int) -> tuple[Loaded, dict[str, memoryview]]:
    """The content, and the bytes of each storage.

    After the magic number come pickles of a version, the system, the content and the storages'
    keys. Then each storage follows, after its number of values.
    """
    content = loader.load(data, loader.load(data, loader.load(data, start).end).end)
    keys, _, at = loader.load(data, content.end)
    dtypes = {text_of(each.arguments[1]): dtype_of_storage(each) for each in content.storages[::-1]}
    storages = {}
    for key in map(text_of, keys):
        count, first = int.from_bytes(data[at : at + 8], "little"), at + 8
        at = first + count * held_as(dtypes[key]).itemsize
        if at > len(data):
            raise Damaged("it ends within a storage")
        storages[key] = memoryview(data)[first:at]
    return content, storages


def _builder(
    loader: Loader, bytes_of: Callable[[str], memoryview], is_big_endian: bool = False
) -> TreeBuilder:
    def storage(reference: StandIn) -> Tensor:
        return storage_from(reference, bytes_of(text_of(reference.arguments[1])), is_big_endian)

    opened: dict[int, Tensor] = {}

    def embedded(data: Buffer) -> Tensor:
        """`pickle.dump` writes the storage of a tensor as a whole legacy file."""
        if id(data) not in opened:
            whole = bytes(data)
            (own, _, _), storages = _legacy(loader, whole, loader.load(whole).end)
            opened[id(data)] = storage_from(own, storages[text_of(own.arguments[1])], False)
        return opened[id(data)]

    return TreeBuilder(storage, embedded)


def _no_storage(key: str) -> memoryview:
    raise Unopened("it is only the index of a .pt file, without the values", "Use the whole file.")
