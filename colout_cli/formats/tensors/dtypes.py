"""Torch's dtypes: how files name them, how numpy holds them, and what their bits mean."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from colout_cli.ops.arrays import Array

STORAGE_CLASSES = {
    "bool": "BoolStorage",
    "uint8": "ByteStorage",
    "int8": "CharStorage",
    "int16": "ShortStorage",
    "int32": "IntStorage",
    "int64": "LongStorage",
    "float16": "HalfStorage",
    "bfloat16": "BFloat16Storage",
    "float32": "FloatStorage",
    "float64": "DoubleStorage",
    "complex64": "ComplexFloatStorage",
    "complex128": "ComplexDoubleStorage",
    "qint8": "QInt8Storage",
    "quint8": "QUInt8Storage",
    "qint32": "QInt32Storage",
    "quint4x2": "QUInt4x2Storage",
    "quint2x4": "QUInt2x4Storage",
}
"""Newer dtypes have no class of their own, and are saved with an `UntypedStorage`."""


class _Float8(NamedTuple):
    mantissa_bits: int
    bias: int
    nan_codes: list[int]


_FLOAT8 = {
    "float8_e4m3fn": _Float8(3, 7, [0x7F, 0xFF]),
    "float8_e4m3fnuz": _Float8(3, 8, [0x80]),
    "float8_e5m2fnuz": _Float8(2, 16, [0x80]),
}
_HALVES = {"complex32": "float16", "bcomplex32": "bfloat16"}
_HELD_AS = {
    **dict.fromkeys([*_FLOAT8, "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn_x2"], "int8"),
    **dict.fromkeys(["bits8", "bits1x8", "bits2x4", "bits4x2", "qint8"], "int8"),
    **dict.fromkeys(["quint8", "quint4x2", "quint2x4"], "uint8"),
    **dict.fromkeys(["bfloat16", "bits16"], "int16"),
    **dict.fromkeys([*_HALVES, "qint32"], "int32"),
}


def held_as(dtype: str) -> np.dtype[Any]:
    """The same type in numpy. Where numpy lacks it, an integer type of its size."""
    if dtype not in (*_HELD_AS, *STORAGE_CLASSES, "uint16", "uint32", "uint64"):
        raise NotImplementedError(f"the dtype {dtype}")
    return np.dtype(_HELD_AS.get(dtype, dtype))


def numbers_of(bits: Array, dtype: str) -> Array:
    """The values of a float type that numpy lacks, as float32 or complex64."""
    if dtype == "bfloat16":  # It is the upper half of a float32.
        return np.asarray(np.left_shift(bits, 16, dtype=np.int32)).view(np.float32)
    if dtype in _HALVES:
        half = _HALVES[dtype]
        pairs = bits[..., None].view(held_as(half))
        floats = numbers_of(pairs, half) if half in _HELD_AS else pairs
        return floats.astype(np.float32, order="C").view(np.complex64)[..., 0]
    return np.asarray(_float8_values(dtype).take(bits.view(np.uint8)))


@cache
def _float8_values(dtype: str) -> Array:
    """What each of the 256 codes stands for."""
    codes = np.arange(256)
    if dtype == "float8_e5m2":  # It is the upper half of a float16.
        return (codes << 8).astype(np.uint16).view(np.float16).astype(np.float32)
    if dtype == "float8_e8m0fnu":  # It is only an exponent.
        return np.where(codes == 255, np.nan, 2.0 ** (codes - 127)).astype(np.float32)
    bits, bias, nan_codes = _FLOAT8[dtype]
    exponent, mantissa = np.divmod(codes % 128, 1 << bits)
    values = ((exponent > 0) + mantissa / (1 << bits)) * 2.0 ** (exponent.clip(1) - bias)
    values[128:] *= -1
    values[nan_codes] = np.nan
    return np.asarray(values, np.float32)
