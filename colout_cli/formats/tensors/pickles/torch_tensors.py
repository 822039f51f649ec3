"""The tensors of torch in a pickle, as views of the file's bytes.

Each maker takes the arguments of the function of torch that it stands for, as parts of our tree.
A storage is a `Tensor` with one axis there, and a dtype is its name.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from colout_cli.formats.causes import Damaged
from colout_cli.formats.tensors.dtypes import STORAGE_CLASSES, held_as
from colout_cli.formats.tensors.pickles.stand_ins import StandIn, name_of, text_of
from colout_cli.formats.tensors.tree import BYTES_PER_TENSOR, Tensor, check_unpacked_size
from colout_cli.ops.arrays import Array

MOST_AXES = 64
_DTYPES_BY_CLASS = {"UntypedStorage": "uint8"} | {k: v for v, k in STORAGE_CLASSES.items()}
_WORKING_BYTES = 32
"""About what each value takes while a tensor is computed, and not only viewed."""
_BITS_PER_VALUE = {"quint4x2": 4, "quint2x4": 2}


def dtype_of_storage(reference: StandIn) -> str:
    kind = name_of(reference.arguments[0])
    if (dtype := _DTYPES_BY_CLASS.get(kind.rpartition(".")[2])) is None:
        raise NotImplementedError(f"a storage of the class {kind}")
    return dtype


def storage_from(reference: StandIn, data: memoryview, is_big_endian: bool) -> Tensor:
    """The storage that a pickle refers to, whose bytes are `data`."""
    _, _, device, count, *legacy = reference.arguments
    dtype = dtype_of_storage(reference)
    held = held_as(dtype).newbyteorder(">" if is_big_endian else "<")
    values = np.frombuffer(data, held, len(data) // held.itemsize)
    if len(values) < count:
        raise Damaged(f"a storage has {len(values):,} of its {count:,} values")
    identity = values.ctypes.data, values.nbytes
    if legacy and (part := legacy[0]):  # Before torch 0.4, a storage could be a part of another.
        values = values[part[1] :][: part[2]]
    return Tensor(values, dtype, values.shape, text_of(device), identity)


def view(storage: Tensor, offset: int, size: list[int], stride: list[int]) -> Tensor:
    values, shape = storage.raw, _shape(size)
    if values.ndim != 1 or not values.flags.c_contiguous or min([offset, *stride]) < 0:
        raise Damaged("a tensor has no proper place in its storage")
    last = offset + sum((length - 1) * step for length, step in zip(shape, stride, strict=True))
    if all(shape) and last >= len(values):
        raise Damaged("a tensor reaches beyond its storage")
    if math.prod(shape) > len(values):  # It is expanded, and costs more than the file shows.
        check_unpacked_size(math.prod(shape) * values.itemsize)
    strides = [step * values.itemsize for step in stride]
    return replace(
        storage, raw=as_strided(values[offset:], shape, strides, writeable=False), shape=shape
    )


def _typed(storage: Tensor, offset: int, size: Any, stride: Any, *rest: Any) -> Tensor:
    return _resolved(view(storage, offset, size, stride), *rest[2:])


def _untyped(storage: Tensor, offset: int, size: Any, stride: Any, *rest: Any) -> Tensor:
    dtype = _dtype(rest[2])
    held = held_as(dtype)
    values = storage.raw[: len(storage.raw) // held.itemsize * held.itemsize].view(held)
    typed = replace(storage, raw=values, dtype=dtype)
    return _resolved(view(typed, offset, size, stride), *rest[3:])


def _resolved(tensor: Tensor, flags: dict[str, bool] | None = None) -> Tensor:
    """Torch saves a negated or conjugated view as the original values and a flag."""
    if not flags:
        return tensor
    check_unpacked_size(tensor.raw.size * _WORKING_BYTES)
    values = tensor.numbers()
    values = np.conjugate(values) if flags.get("conj") else values
    return replace(tensor, raw=np.asarray(-values if flags.get("neg") else values))


def _quantized(
    storage: Tensor, offset: int, size: Any, stride: Any, scheme: Any, *_: Any
) -> Tensor:
    if bits := _BITS_PER_VALUE.get(storage.dtype):
        check_unpacked_size(storage.raw.size * 16 // bits)
        unpacked = storage.raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        storage = replace(storage, raw=unpacked.reshape(-1) % (1 << bits))
    tensor = view(storage, offset, size, stride)
    check_unpacked_size(tensor.raw.size * 16)
    along = [1] * len(tensor.shape)
    if len(scheme) > 3:  # There is a scale for each position along this axis.
        along[scheme[3]] = tensor.shape[scheme[3]]
    scale, zero = (p.raw if isinstance(p, Tensor) else np.array(p, float) for p in scheme[1:3])
    values = np.subtract(tensor.raw, zero.reshape(along), dtype=float) * scale.reshape(along)
    return replace(tensor, raw=np.array(values, np.float32))


def _sparse(layout: str, parts: list[Any]) -> Tensor:
    """Only the values are kept. In the coordinate layout, those at one place are added up."""
    if layout != "torch.sparse_coo":
        _, _, values, size = parts
    else:
        places, values, size, *is_coalesced = parts
        if not any(is_coalesced) and values.raw.size:
            values = _coalesced(places.raw, values)
    if values.raw.size > math.prod(shape := _shape(size)):
        raise Damaged("a sparse tensor has more values than places")
    return replace(values, shape=shape)  # type: ignore[no-any-return]


def _coalesced(places: Array, values: Tensor) -> Tensor:
    if len(places) > MOST_AXES or places.shape[1:] != values.raw.shape[:1]:
        raise Damaged("a sparse tensor does not have one place for each value")
    check_unpacked_size((places.size + values.raw.size) * _WORKING_BYTES)
    distinct, inverse = np.unique(places, axis=1, return_inverse=True)
    numbers = values.numbers()
    sums = np.zeros((distinct.shape[1], *numbers.shape[1:]), numbers.dtype)
    np.add.at(sums, inverse.reshape(-1), numbers)
    return replace(values, raw=sums, storage=None)


def _nested(values: Tensor, *layout: Tensor) -> list[Tensor]:
    sizes, strides, offsets = (each.raw for each in layout)
    if offsets.ndim != 1 or any(a.ndim != 2 or a.shape[1] > MOST_AXES for a in (sizes, strides)):
        raise Damaged("a nested tensor has an impossible shape")
    check_unpacked_size(len(offsets) * BYTES_PER_TENSOR)
    rows = zip(offsets.tolist(), sizes, strides, strict=True)
    return [view(values, at, size.tolist(), stride.tolist()) for at, size, stride in rows]


def _jagged(parts: dict[str, Any]) -> list[Tensor]:
    values, offsets, lengths = parts["values"], parts["offsets"].raw, parts.get("lengths")
    if offsets.ndim != 1 or (lengths and lengths.raw.ndim != 1):
        raise Damaged("a nested tensor has an impossible shape")
    check_unpacked_size(len(offsets) * BYTES_PER_TENSOR)
    spans = zip(offsets, offsets[:-1] + lengths.raw, strict=False) if lengths else pairwise(offsets)
    axis = parts["_ragged_idx"] - 1
    cut = (values.raw.swapaxes(0, axis)[start:stop].swapaxes(0, axis) for start, stop in spans)
    return [replace(values, raw=raw, shape=raw.shape) for raw in cut]


def _without_values(dtype: str, size: Any, *_: Any) -> Tensor:
    return Tensor(np.empty(0), _dtype(dtype), _shape(size), "meta")


def _of_other_device(tensor: Tensor, dtype: str, device: str, *_: Any) -> Tensor:
    return replace(tensor, device=text_of(device))


def _dtype(name: str) -> str:
    return text_of(name).removeprefix("torch.")


def _shape(size: list[int]) -> tuple[int, ...]:
    is_proper = len(size) <= MOST_AXES and all(type(n) is int and 0 <= n < 1 << 63 for n in size)
    if not is_proper or math.prod(size) >= 1 << 63:
        raise Damaged("a tensor has an impossible shape")
    return tuple(size)


MAKERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": view,
    "torch._utils._rebuild_tensor_v2": _typed,
    "torch._utils._rebuild_tensor_v3": _untyped,
    "torch._utils._rebuild_qtensor": _quantized,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_nested_tensor": _nested,
    "torch._utils._rebuild_meta_tensor_no_storage": _without_values,
    "torch._utils._rebuild_device_tensor_from_numpy": _of_other_device,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _of_other_device,
    "torch.nested._internal.nested_tensor._rebuild_njt": _jagged,
}
