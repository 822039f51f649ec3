"""The content of a tensor file, whatever its format: dicts and lists with tensors as leaves."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from colout_cli.errors import in_bytes
from colout_cli.formats.causes import Unopened
from colout_cli.formats.tensors.dtypes import numbers_of
from colout_cli.ops.arrays import Array
from colout_cli.runtime.machine import usable_memory

BYTES_PER_TENSOR = 1500
"""About what Python needs to describe one tensor."""
LONG_LIST = 100
ALWAYS_FITS = 1 << 20
"""So few bytes are not worth asking the system about."""


@dataclass(frozen=True, slots=True)
class Tensor:
    raw: Array
    """The values as stored, often mapped. For a dtype that numpy lacks, their bits."""
    dtype: str
    shape: tuple[int, ...]
    """It differs from the shape of `raw` if the tensor is sparse or has no data."""
    device: str | None = None
    """Where it was when it was saved."""
    storage: tuple[int, int] | None = None
    """The identity and bytes of the storage that it is a view of."""

    @classmethod
    def of(cls, array: Array) -> Tensor:
        if array.dtype.char == "g":  # Torch has no long double.
            array = array.astype(np.float64)
        return cls(array, array.dtype.name, array.shape)

    @property
    def is_numeric(self) -> bool:
        """Whether it holds plain numbers, and not text, dates or several values in each byte."""
        return self.raw.dtype.kind in "biufc" and not self.dtype.startswith(("float4", "bits"))

    @property
    def is_real(self) -> bool:
        """Whether every element is there, and is a real number."""
        return self.is_numeric and self.raw.shape == self.shape and "complex" not in self.dtype

    def numbers(self, part: Array | None = None) -> Array:
        """`raw`, or a part cut from it, as native numbers."""
        part = self.raw if part is None else part
        part = part if part.dtype.isnative else part.astype(part.dtype.newbyteorder("="))
        holds_bits = part.dtype.kind == "i" and ("float" in self.dtype or "complex" in self.dtype)
        return numbers_of(part, self.dtype) if holds_bits else part


class Instance(dict[str, Any]):
    """The content of a pickled object, whose class we know only by its name."""

    def __init__(self, class_name: str, content: dict[str, Any] | None = None) -> None:
        super().__init__(content or {})
        self.class_name = class_name


class TextList(list[str]):
    """A long list that holds only texts. Files with equal ones share it, as for their classes."""

    _in_use: ClassVar[WeakValueDictionary[object, TextList]] = WeakValueDictionary()

    @classmethod
    def shared(cls, items: Collection[Any]) -> TextList | None:
        """None if the items are no such list."""
        if not isinstance(items, list) or len(items) < LONG_LIST or type(items[0]) is not str:
            return None
        key = len(items), items[0]
        if (known := cls._in_use.get(key)) == items:
            return known
        if set(map(type, items)) != {str}:
            return None
        made = cls._in_use[key] = cls(items)
        return made


@dataclass(frozen=True)
class TensorFile:
    format: str
    tree: Any
    unpacked_bytes: int = 0
    """What lies in memory rather than in a mapping."""


def children(node: Any, name: str = "", kind: Any = object) -> Iterator[tuple[str, Any]]:
    """The nodes of a `kind` right below `node`, with the full names that `--tensor` takes."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(child, kind):
                yield f"{name}.{key}" if name else str(key), child


def walk(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """`node` and every container and tensor below it."""
    yield name, node
    if isinstance(node, TextList):
        return  # Lists of keys and texts can have millions of entries.
    for child_name, child in children(node, name, dict | list | Tensor):
        yield from walk(child, child_name)


def node_at(node: Any, name: str) -> Any:
    """The node with this full name, or None."""
    if not name:
        return node
    if isinstance(node, dict) and name in node:
        return node[name]
    first, _, rest = name.partition(".")
    if isinstance(node, list):
        return (
            node_at(node[int(first)], rest)
            if first.isdecimal() and int(first) < len(node)
            else None
        )
    for dot in re.finditer(r"\.", name) if isinstance(node, dict) else ():  # A key can hold dots.
        key, rest = name[: dot.start()], name[dot.end() :]
        if key in node and (found := node_at(node[key], rest)) is not None:
            return found
    return None


def part_at(tree: Any, name: str) -> Any:
    """As `node_at`; the start of dotted keys, such as `encoder` of `encoder.weight`, works too."""
    if (node := node_at(tree, name)) is not None:
        return node
    start = f"{name}."
    return {k.removeprefix(start): t for k, t in tensors_in(tree) if k.startswith(start)} or None


def tensors_in(node: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    return ((path, leaf) for path, leaf in walk(node, name) if isinstance(leaf, Tensor))


def are_equal(one: Any, other: Any) -> bool:
    """Whether two trees hold the same values. NaN equals NaN."""
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        is_float = one.raw.dtype.kind == "f"
        return one.dtype == other.dtype and np.array_equal(one.raw, other.raw, equal_nan=is_float)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(are_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(are_equal, one, other, strict=True))
    return type(one) is type(other) and bool(one == other)


def check_unpacked_size(size: int) -> None:
    if size > ALWAYS_FITS and size > (limit := usable_memory() // 2):
        raise Unopened(
            f"it unpacks to {in_bytes(size)}, over the limit of half the usable memory "
            f"({in_bytes(limit)})",
            "Save it uncompressed, as .npy or with torch.save: such files are mapped at any size.",
        )


def integers_of_shape(node: Any, *shape: int) -> Array:
    """The values of an int64 tensor that must have this shape. Anything else raises ValueError."""
    if not isinstance(node, Tensor) or node.dtype != "int64" or node.raw.shape != shape:
        raise ValueError
    return node.raw
