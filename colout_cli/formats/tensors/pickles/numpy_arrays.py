"""The arrays and scalars of numpy in a pickle, made from their bytes without numpy's own hooks."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from colout_cli.formats.tensors.pickles.stand_ins import Buffer, StandIn, name_of, text_of
from colout_cli.formats.tensors.tree import Tensor

_MAKER = re.compile(r"numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)")
_TYPE_CODE = re.compile(r"[biufcSUVMm]\d{1,9}")


def is_array(node: StandIn) -> bool:
    return _MAKER.fullmatch(node.name) is not None


def array_from(node: StandIn, bytes_of: Callable[[Any], Buffer]) -> Any:
    """A `Tensor`, a plain value for a scalar, or the list that an array of objects holds."""
    maker, axes = node.name.rpartition(".")[2], []
    shape: Any
    if maker == "scalar":
        (kind, data), shape, is_fortran = node.arguments, (), False
    elif maker == "_frombuffer":  # Protocol 5 uses it.
        data, kind, shape, order, *axes = node.arguments
        is_fortran = order == "F"
    else:
        shape, kind, is_fortran, data = node.state[-4:]
    if isinstance(data, list):
        return data
    dtype = _dtype(kind)
    if maker == "scalar" and not dtype.itemsize:
        return ""
    array = np.frombuffer(bytes_of(data), dtype).reshape(shape, order="F" if is_fortran else "C")
    return (
        array.item()
        if maker == "scalar"
        else Tensor.of(array.transpose(*axes) if any(axes) else array)
    )


def _dtype(kind: Any) -> np.dtype[Any]:
    if name_of(kind) != "numpy.dtype" or not _TYPE_CODE.fullmatch(text_of(kind.arguments[0])):
        raise NotImplementedError("an array of an unusual type")
    code, is_big = text_of(kind.arguments[0]), text_of(kind.state[1]) == ">"
    return np.dtype(("<", ">")[is_big] + code)
