"""The torch side of the kernels, for devices and gradients."""

import numpy as np
import torch

from colout_cli.ops.arrays import Array
from colout_cli.ops.colout import cut_planes

WORTH_THREADS = 1 << 20
_NUMPY_DTYPES = {
    getattr(torch, name)
    for name in [
        "bool",
        "uint8",
        "int8",
        "uint16",
        "int16",
        "int32",
        "int64",
        "float16",
        "float32",
        "float64",
    ]
}
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def from_numpy(array: Array, dtype: str | None = None) -> torch.Tensor:
    """The array as a tensor, without a copy. For bfloat16, the array holds the bits as int16."""
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if dtype == "bfloat16" else tensor


def as_tensor(value: object) -> object:
    """An array becomes a tensor, without a copy where that is safe. Other values stay."""
    if not isinstance(value, np.ndarray):
        return value
    return torch.from_numpy(np.require(value, requirements=["C", "W"]))


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor viewed as signed, since few of torch's kernels take wide unsigned types."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def has_numpy_view(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and not tensor.requires_grad and tensor.dtype in _NUMPY_DTYPES


def cut_tensor(images: torch.Tensor, rows: Array, columns: Array) -> torch.Tensor:
    """Keep the same lines of every plane of a `…×H×W` tensor."""
    if has_numpy_view(images) and images.numel() < WORTH_THREADS:
        return torch.from_numpy(cut_planes(images.numpy(), rows, columns))
    return gather_lines(images, *(torch.from_numpy(a).to(images.device) for a in (rows, columns)))


def gather_lines(images: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """Keep lines of `…×H×W` images, in one pass; `rows` and `columns` broadcast over the rest."""
    *front, _, width = images.shape
    planes = as_bits(images).flatten(-2)
    places = (rows[..., None] * width + columns[..., None, :]).flatten(-2).expand(*front, -1)
    # numpy asks for huge pages, which spares a large result most of its page faults.
    out = (
        from_numpy(np.empty(places.shape, planes.numpy().dtype)) if has_numpy_view(planes) else None
    )
    kept = torch.gather(planes, -1, places, out=out).view(*front, rows.shape[-1], columns.shape[-1])
    return kept.view(images.dtype) if images.dtype in _SIGNED else kept
