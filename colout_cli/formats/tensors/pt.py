"""Reading `.pt` files and plain pickles. Torch is not needed for it, and storages are mapped."""

import mmap
from collections.abc import Callable
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, ZipFile

from colout_cli.formats.causes import Unopened
from colout_cli.formats.tensors.arrays import member_bytes
from colout_cli.formats.tensors.dtypes import held_as
from colout_cli.formats.tensors.mapping import whole_content
from colout_cli.formats.tensors.pickles.builder import TreeBuilder
from colout_cli.formats.tensors.pickles.stand_ins import (
    STORAGE,
    Buffer,
    Loaded,
    StandIn,
    load_inert,
    name_of,
    text_of,
)
from colout_cli.formats.tensors.pickles.torch_tensors import dtype_of_storage, storage_from
from colout_cli.formats.tensors.tree import Tensor, TensorFile, check_unpacked_size

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_RESAVE = "If you trust it, open it in Python and save its tensors with a plain torch.save."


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
    whole, contents = memoryview(whole_content(file)), {}

    def content_of(name: str) -> memoryview:
        if name not in contents:
            if (member := members.get(folder + name)) is None:
                raise ValueError(f"it lacks its entry {name}")
            contents[name] = member_bytes(whole, archive, member)
        return contents[name]

    is_big_endian = f"{folder}byteorder" in members and bytes(content_of("byteorder")) == b"big"
    # Torch writes a CRC of 0 when its checksums are turned off, which `zipfile` would refuse.
    pickled = archive.read(index) if members[index].CRC else bytes(content_of("data.pkl"))
    builder = _builder(lambda key: content_of(f"data/{key}"), is_big_endian)
    tree = builder.build(load_inert(pickled).content)
    return TensorFile("pt", tree, packed + builder.unpacked_bytes)


def decode_pickles(file: BinaryIO) -> TensorFile:
    """The format of torch before version 1.6, or what `pickle.dump` wrote, once or repeatedly."""
    data = whole_content(file)
    loaded = [load_inert(data)]
    if loaded[0].content == LEGACY_MAGIC:
        content, storages = _legacy(data, loaded[0].end)
        builder = _builder(storages.__getitem__)
        return TensorFile("legacy pt", builder.build(content.content), builder.unpacked_bytes)
    check_unpacked_size(len(data))
    while loaded[-1].end < len(data):
        loaded.append(load_inert(data, loaded[-1].end))
    builder, contents = _builder(_no_storage), [each.content for each in loaded]
    tree = builder.build(contents if len(contents) > 1 else contents[0])
    return TensorFile("pickle", tree, len(data) + builder.unpacked_bytes)


def _legacy(data: bytes | mmap.mmap, start: int) -> tuple[Loaded, dict[str, memoryview]]:
    """The content, and the bytes of each storage.

    After the magic number come pickles of a version, the system, the content and the storages'
    keys. Then each storage follows, after its number of values.
    """
    content = load_inert(data, load_inert(data, load_inert(data, start).end).end)
    keys, _, at = load_inert(data, content.end)
    dtypes = {text_of(each.arguments[1]): dtype_of_storage(each) for each in content.storages[::-1]}
    storages = {}
    for key in map(text_of, keys):
        count, first = int.from_bytes(data[at : at + 8], "little"), at + 8
        at = first + count * held_as(dtypes[key]).itemsize
        if at > len(data):
            raise ValueError("it ends within a storage")
        storages[key] = memoryview(data)[first:at]
    return content, storages


def _builder(bytes_of: Callable[[str], memoryview], is_big_endian: bool = False) -> TreeBuilder:
    def storage(reference: StandIn) -> Tensor:
        return storage_from(reference, bytes_of(text_of(reference.arguments[1])), is_big_endian)

    opened: dict[int, Tensor] = {}

    def embedded(data: Buffer) -> Any:
        if id(data) not in opened:
            opened[id(data)] = _embedded_storage(bytes(data))
        return opened[id(data)]

    return TreeBuilder(storage, embedded)


def _no_storage(key: str) -> memoryview:
    raise Unopened("it is only the index of a .pt file, without the values", "Use the whole file.")


def _embedded_storage(data: bytes) -> Tensor:
    """`pickle.dump` writes the storage of a tensor as a whole legacy file."""
    content, storages = _legacy(data, load_inert(data).end)
    if name_of(reference := content.content) != STORAGE:
        raise ValueError("its pickle has something else where a storage belongs")
    return storage_from(reference, storages[text_of(reference.arguments[1])], False)
