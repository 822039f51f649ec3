"""Reading the value of an option, as it is typed in a terminal or written in Python.

Every parser takes the option's name and a value, and returns that value in one standard form.
"""

import os
import re
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple

from colout_cli.errors import UsageError

Side = Literal["end", "start", "center"]
"""Where padding is added, or where an image is cut. With `center`, both ends share it."""

Interpolation = Literal["bilinear", "bicubic", "nearest"]

LARGEST_COUNT = 1 << 31
_LENGTH = r"([1-9]\d{0,8})"
_SIZE = re.compile(rf"{_LENGTH}|{_LENGTH}?[xX×]{_LENGTH}?")


class SizeOption(NamedTuple):
    """A size such as `224x224`, `64x`, `x512` or `256`. A part that is not given is 0."""

    single: int = 0
    """The number, if the size is only one number."""
    height: int = 0
    width: int = 0

    @property
    def both_sides(self) -> tuple[int, int]:
        """The height and the width, where one number stands for a square."""
        return self.single or self.height, self.single or self.width

    def __str__(self) -> str:
        return str(self.single or f"{self.height or ''}x{self.width or ''}")


def parse_size(name: str, value: Any, examples: str = "224x224") -> SizeOption:
    """Read a size from a text, a number, or a pair such as `(224, 224)` or `(64, None)`."""
    if isinstance(value, str):
        text = value
    elif isinstance(_python_scalar(value), Iterable):
        text = "x".join(str(whole_number(name, side)) if side else "" for side in value)
    else:
        text = str(whole_number(name, value))
    match = _SIZE.fullmatch(text)
    if not match or not any(match.groups()):
        raise UsageError(f"{flag(name)} {text} is not a size.", f"Write it like {examples}.")
    return SizeOption(*(int(part or 0) for part in match.groups()))


def any_size(name: str, value: Any) -> str:
    return str(parse_size(name, value, "224x224, 64x, x512 or 256"))


def whole_size(name: str, value: Any) -> str:
    """A size with both sides. One number stands for a square."""
    size = parse_size(name, value)
    if not all(size.both_sides):
        raise UsageError(f"{flag(name)} {size} lacks a side.", "Write it like 224x224.")
    return "{}x{}".format(*size.both_sides)


def size_by_axis(name: str, value: Any) -> str:
    """A height, a width or both. One number is refused, since it names no axis."""
    examples = "64x512, 64x or x512"
    if (size := parse_size(name, value, examples)).single:
        raise UsageError(f"{flag(name)} {size} is not a size.", f"Write it like {examples}.")
    return str(size)


def number_list(name: str, value: Any) -> list[float]:
    """Read numbers from a text with commas, from a sequence, or from one number."""
    values = value.strip("[]() ").split(",") if isinstance(value, str) else _python_scalar(value)
    try:
        return [float(each) for each in (values if isinstance(values, Iterable) else [values])]
    except TypeError, ValueError:
        raise UsageError(
            f"{flag(name)} {value} is not a list of numbers.", "Write it like 0.5,0.5,0.5."
        ) from None


def whole_number(name: str, value: Any, least: int | None = None) -> int:
    """Floats such as 2e4 are accepted, and so are the scalars of numpy and torch."""
    scalar = _python_scalar(value)
    if isinstance(scalar, bool) or not isinstance(scalar, Real) or scalar % 1:
        raise UsageError(f"expected a whole number for {name}=, got {value!r}")
    if least is not None and scalar < least:
        raise UsageError(f"expected at least {least} for {name}=, got {value!r}")
    return int(scalar)  # type: ignore[call-overload, no-any-return]


def count(name: str, value: Any) -> int:
    if not 0 < (result := whole_number(name, value)) < LARGEST_COUNT:
        raise UsageError(f"{flag(name)} must be a whole number from 1 to 2³¹, got {result}.")
    return result


def number(name: str, value: Any) -> float:
    if isinstance(scalar := _python_scalar(value), bool) or not isinstance(scalar, Real):
        raise UsageError(f"expected a number for {name}=, got {value!r}")
    # A numpy float is taken as it prints, since np.float32(0.15) is meant to be 0.15.
    is_numpy_scalar = isinstance(value, Real) and hasattr(value, "dtype")
    return float(str(value) if is_numpy_scalar else scalar)


def share(name: str, value: Any) -> float:
    if not 0 <= (result := number(name, value)) <= 1:
        raise UsageError(f"{flag(name)} must be from 0 to 1, got {result}.")
    return result


def share_range(name: str, value: Any) -> list[float]:
    """The least and the most of a share that is never 0."""
    ends = number_list(name, value)
    if len(ends) != 2 or not 0 < ends[0] <= ends[1] <= 1:
        raise UsageError(
            f"{flag(name)} must be two shares above 0 and up to 1, the smaller first, got {value}.",
            "Write it like 0.08,1.",
        )
    return ends


def switch(name: str, value: Any) -> bool:
    if _python_scalar(value) not in (True, False):
        raise UsageError(f"expected True or False for {name}=, got {value!r}")
    return bool(value)


def path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"expected the path of a file or folder as {name}, got {type(value)}")
    return Path(value)


def text(name: str, value: Any) -> str:
    return str(value)


def dtype_name(name: str, value: Any) -> str:
    """`float16`, for that text, for `np.float16` and for `torch.float16`."""
    return value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")


def flag(name: str) -> str:
    """`--p-row` for `p_row`."""
    return "--" + name.replace("_", "-")


def _python_scalar(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value
